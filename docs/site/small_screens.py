"""Keeps tables and figures readable where there is little room."""

import re
from pathlib import PurePosixPath

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.osutil import relative_uri

_PHONE = 45
"""The characters in a line of a table on a phone."""
_SENTENCE = 30
"""A cell with more characters than this reads badly in a narrow column."""


def _keep_intervals_whole(app: Sphinx, page: nodes.document, name: str) -> None:
    for cell in page.findall(nodes.entry):
        for text in list(cell.findall(nodes.Text)):
            if not isinstance(text.parent, nodes.literal):
                whole = re.sub(r"(\[[−+]?[\d.]+,) ", "\\1\N{NO-BREAK SPACE}", text)
                text.parent.replace(text, nodes.Text(whole))


def _keep_printed_columns(app: Sphinx, page: nodes.document, name: str) -> None:
    """On a phone, code and printed sentences wrap. A printed table scrolls instead."""
    for block in page.findall(nodes.literal_block):
        is_text = block.get("language") in ("default", "none", "text", "myst-ansi")
        if is_text and len(re.findall(r"\S  +[^\s#].*", block.astext())) > 1:
            block["classes"].append("columns")


def _enlarge_on_click(app: Sphinx, page: nodes.document, name: str) -> None:
    for image in list(page.findall(nodes.image)):
        if image["uri"] in app.env.images and not isinstance(image.parent, nodes.reference):
            copy = PurePosixPath(app.builder.imagedir, app.env.images[image["uri"]][1])
            link = nodes.reference(refuri=relative_uri(name, str(copy)), internal=True)
            image.parent.replace(image, link)
            link += image
            image.setdefault("alt", "The figure that this cell draws")


def _stack_wide_tables(app: Sphinx, page: nodes.document, name: str) -> None:
    """On a phone, `site.css` puts such a table's cells one below another, each beside its heading."""
    for table in page.findall(nodes.table):
        header, *rows = (row.children for row in table.findall(nodes.row))
        columns = [[cell.astext() for cell in column] for column in zip(header, *rows, strict=True)]
        words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
        wordy = sum(max(map(len, column)) > _SENTENCE for column in columns)
        if sum(words) + 2 * len(words) + 12 * wordy <= _PHONE:
            continue
        table["classes"].append("stacked")
        for row in rows:
            for heading, cell in zip(header, row, strict=True):
                if not cell.astext():
                    cell["classes"].append("blank")
                elif len(header) > 2 and heading.astext():
                    cell.insert(0, nodes.inline(text=heading.astext(), classes=["heading"]))


def setup(app: Sphinx) -> None:
    for change in (_keep_intervals_whole, _keep_printed_columns, _enlarge_on_click, _stack_wide_tables):
        app.connect("doctree-resolved", change)
