"""The folder that a report goes to. A file that someone has changed stays, and the new one goes beside it."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jinja2
import pandas as pd
from PIL import Image

from tdlib.errors import Damaged
from tdlib.folder import StudyFolder
from tdlib.report.section import Plot
from tdlib.table import Table


class Photograph(NamedTuple):
    """A sheet of the dataset's images, which a study or a run has saved."""

    name: str
    caption: str
    path: Path


class Picture(NamedTuple):
    """A figure as the page holds it."""

    name: str
    caption: str
    source: str
    """A data URL."""
    width: int


class Subject(Protocol):
    """A dataset, or a study's scores on one."""

    @property
    def name(self) -> str: ...
    @property
    def evidence(self) -> str: ...


def render(package: str, template: str, **values: Any) -> str:
    """A template that lies in this package. It may import `layout.html`."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(each, ".") for each in (package, "tdlib.report")])
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.get_template(template).render(values)


class Output:
    def __init__(self, path: Path) -> None:
        self.path, self.ledger = path, StudyFolder(path).ledger
        self.tables: dict[str, pd.DataFrame] = {}

    def write(self, name: str, content: bytes | str | pd.DataFrame) -> Path:
        return self.ledger.write(self.path / name, content, "beside")

    def save(self, scores: Subject, item: Table | Plot | Photograph) -> Table | Picture:
        """Save a table or a figure by itself, and return what the page shows of it."""
        name = f"{scores.name}-{item.name}"
        if isinstance(item, Table):
            self.write(f"tables/{name}.md", item.markdown())
            self.write(f"tables/{name}.tex", item.latex())
            self.tables[name] = pd.DataFrame(item.cells, columns=item.header)
            return item
        png, pdf, webp = io.BytesIO(), io.BytesIO(), io.BytesIO()
        if isinstance(item, Plot):
            item.figure.suptitle(f"{scores.name} ({scores.evidence})")
            item.figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
            item.figure.set_layout_engine("none")  # It is laid out now, and doing so again is slow.
            item.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            image, dpi = Image.open(png).convert("RGB"), 150
        else:
            image, dpi = _open(item.path), 120
            image.save(png, "png", compress_level=1)
            image.save(pdf, "pdf", resolution=dpi, quality=95, creationDate=None, modDate=None)
        self.write(f"figures/{name}.png", png.getvalue())
        self.write(f"figures/{name}.pdf", pdf.getvalue())
        image.save(webp, "webp", quality=80, method=2)
        source = "data:image/webp;base64," + base64.b64encode(webp.getvalue()).decode()
        return Picture(item.name, item.caption, source, round(100 * image.width / dpi))

    def withdraw(self, scores: Subject, item: Photograph) -> None:
        for kind in ("png", "pdf"):
            self.ledger.remove(self.path / "figures" / f"{scores.name}-{item.name}.{kind}")


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path).convert("RGB")
    except (OSError, SyntaxError) as error:
        raise Damaged(f"Cannot read {path} ({error}). Delete it, or report with --no-images.") from None
