"""The site's front page and its sidebar, which follows the README's table of the manual."""

import re
import shutil
from pathlib import Path

import nbformat
from sphinx.application import Sphinx

_TREE = "\n```{toctree}\n:hidden:\n:caption: %s\n%s\n```\n"


def _entry(notebook: Path) -> str:
    """A notebook's title is its subject, a colon and a question. The sidebar has room for the subject."""
    title = nbformat.read(notebook, 4).cells[0].source.splitlines()[0].removeprefix("# ")
    return f"{title.partition(':')[0]} <notebooks/{notebook.stem}>"


def _add_sidebar(app: Sphinx, name: str, source: list[str]) -> None:
    if name == app.config.root_doc:
        table = source[0].partition("\n## The manual")[2]
        pages = re.findall(r"^\| \[.*?]\((docs/.*?)\.md\)", table, re.MULTILINE)
        source[0] += _TREE % ("The manual", "\n".join(pages))
        notebooks = sorted(app.srcdir.glob("notebooks/*.ipynb"))
        source[0] += _TREE % ("The course", "\n".join(map(_entry, notebooks)))
        source[0] += _TREE % ("Upgrading", "CHANGELOG")


def _add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copyfile(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_sidebar)
    app.connect("build-finished", _add_index)
