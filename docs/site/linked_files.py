"""Makes a link to a file of the repository open in the browser, where Sphinx would offer a download.

The published studies are copied whole, so that their reports' own links work. Any other file is text, and
gets a page.
"""

import html
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from pygments.lexers import find_lexer_class_for_filename
from sphinx.application import Sphinx

_PUBLISHED = Path("outputs/published")
_SHOWN_BY_BROWSERS = {".html", ".pdf", ".png", ".jpg", ".svg"}
_LINK = re.compile(r"]\(([\w./-]+)(#[\w-]+)?\)")
_texts: set[Path] = set()


def _relink(app: Sphinx, name: str, source: list[str]) -> None:
    """This reads the source, since MyST drops a link's anchor when it parses one to a file."""

    def opened(link: re.Match[str]) -> str:
        target, anchor = link[1], link[2] or ""
        path = Path(app.env.relfn2path(target, name)[0])
        if not (app.srcdir / path).is_file() or app.env.path2doc(path) in app.env.found_docs:
            return link[0]  # Sphinx resolves it, or says that it is broken.
        if path.suffix not in _SHOWN_BY_BROWSERS:
            _texts.add(path)
            return f"]({target}.html){{.external}}"
        return f"]({target}{anchor}){{.external}}" if path.is_relative_to(_PUBLISHED) else link[0]

    source[0] = _LINK.sub(opened, source[0])


def _pages_of_text(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    for path in sorted(_texts):
        lexer = find_lexer_class_for_filename(path.name)
        text = (app.srcdir / path).read_text(encoding="utf-8")
        block = app.builder.highlighter.highlight_block(text, lexer.aliases[0] if lexer else "text")
        title = html.escape(path.as_posix())
        yield path.as_posix(), {"title": title, "body": f"<h1>{title}</h1>{block}"}, "page.html"


def _copy_published(app: Sphinx) -> None:
    shutil.copytree(app.srcdir / _PUBLISHED, app.outdir / _PUBLISHED, dirs_exist_ok=True)


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _copy_published)
    app.connect("source-read", _relink)
    app.connect("html-collect-pages", _pages_of_text)
