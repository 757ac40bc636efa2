"""A study's `claims.csv`, tables, figures and `report.html`, from its records."""

import base64
import io
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from filelock import FileLock
from matplotlib.figure import Figure
from PIL import Image

from tdlib.analyse import claims
from tdlib.analyse.collect import collect, load
from tdlib.analyse.gather import adopt, combine
from tdlib.analyse.scores import Scores
from tdlib.errors import Damaged, InputError, match_name
from tdlib.files import replacing, write_table, write_text
from tdlib.folder import StudyFolder
from tdlib.own import review
from tdlib.own.advice import Advice, advise
from tdlib.report import figures, quoted, tables
from tdlib.report.answer import answer
from tdlib.report.style import figure, find_fonts
from tdlib.table import Table

_PHOTOGRAPHS = ("gao-figure-1", "gao-figure-2", "mistakes")


class Picture(NamedTuple):
    caption: str
    source: str
    """A data URL."""
    width: int


class Report(NamedTuple):
    path: Path
    """The page."""
    results: pd.DataFrame
    claims: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    """Each table as it is printed, under the name of its file."""
    summary: str
    """For a terminal."""


def write_report(
    folders: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    reference: str = "erm",
    images: bool = True,
) -> Report:
    """Report on studies' folders, or on folders of runs that `train` made.

    Differences are taken from the method `reference`. The report goes to `out`; or else into the one folder
    given; or for several, to `outputs/combined`.
    """
    paths = [Path(each).expanduser() for each in ([folders] if isinstance(folders, str | Path) else folders)]
    studies = [StudyFolder(path) for path in {path.resolve(): path for path in paths}.values()]
    target = Path(out or (paths[0] if len(studies) == 1 else "outputs/combined")).expanduser()
    if (target / "study.json").exists() and [target.resolve()] != [each.path.resolve() for each in studies]:
        raise InputError(f"{target} is a study's own folder, whose report would be lost. Give another --out.")
    for study in studies:
        adopt(study)
        collect(study)
    return draw_report(studies, target, reference, images)


def draw_report(
    studies: Sequence[StudyFolder], out: Path | None = None, reference: str = "erm", images: bool = True
) -> Report:
    path = out or studies[0].path
    loaded = [(study, scores) for study in studies for scores in load(study)]
    every = [scores for _, scores in loaded]
    if len(studies) > 1:
        every = combine([(study.path.resolve().name, scores) for study, scores in loaded])
    if reference != "erm":
        reference = match_name("reference", reference, {row.method: 0 for each in every for row in each.rows})
        every = [replace(each, compared_with=reference) for each in every]
    homes = {run: study for study, scores in loaded for run in scores.runs.run}
    runs = pd.concat(study.read_record("runs") for study in studies)
    results = pd.concat(
        study.read_record("results").assign(study=study.path.resolve().name) for study in studies
    )

    path.mkdir(parents=True, exist_ok=True)
    with FileLock(path / ".report.lock"):
        judged = pd.concat([claims.judge(each) for each in every] or [pd.DataFrame(columns=claims.COLUMNS)])
        write_table(path / "claims.csv", judged)
        if not (path / "study.json").exists():
            write_table(path / "results.csv", results)
        parts = {by: [tables.breakdown(each, by) for each in every] for by in ("domain", "class", "region")}
        writers = [_Section(path, homes, each, images) for each in every]
        sections = [each.build({by: parts[by][place] for by in parts}) for place, each in enumerate(writers)]
        for by in parts if every else ():
            write_table(
                path / "tables" / f"by_{by}.csv", pd.concat(parts[by]).loc[lambda t, by=by: t[by] != ""]
            )
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("tdlib.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        abouts = [study.about for study in studies]
        machines = runs[runs.finished].reindex(columns=["device", "precision", "versions"]).drop_duplicates()
        page = pages.get_template("page.html").render(
            title="; ".join(about["title"] for about in abouts),
            abouts=[about["about"] for about in abouts if about["about"]],
            claims=claims.readable(judged).to_dict("records"),
            sections=sections,
            unfinished=runs.run[~runs.finished].tolist(),
            finished=runs.run[runs.finished].nunique(),
            machines=machines.values,
        )
        write_text(path / "report.html", page)
    written = {name: table for each in writers for name, table in each.written.items()}
    return Report(path / "report.html", results, judged, written, _summary(sections, judged, path))


class _Section:
    """One dataset's part of the report. Each table and figure is also saved by itself."""

    def __init__(self, out: Path, homes: dict[str, StudyFolder], scores: Scores, images: bool) -> None:
        """`homes` gives the study that holds each run."""
        self.out, self.homes, self.scores, self.images = out, homes, scores, images
        self.written: dict[str, pd.DataFrame] = {}

    def build(self, parts: dict[str, pd.DataFrame]) -> dict[str, Any]:
        scores, advice = self.scores, advise(self.scores)
        find_fonts([*scores.classes, *scores.census.domain.unique(), *(row.title for row in scores.rows)])
        for name in () if self.images else _PHOTOGRAPHS:
            for kind in ("png", "pdf"):
                self._path("figures", name, kind).unlink(missing_ok=True)
        compared = list(dict.fromkeys(row for row in (advice.row, scores.targeted, scores.reference) if row))
        shown = [by for by in parts if (parts[by][by] != "").any()]
        details = [self._table(tables.breakdown_table(scores, parts[by], by, compared)) for by in shown]
        caption = f"What {advice.row.title} takes each class for on OOD test, over all seeds."
        return {
            "scores": scores,
            "advice": advice,
            "answer": answer(scores),
            "final": review.sentences(scores) if scores.final else [],
            "review": self._review() if scores.final else [],
            "checks": list(map(self._table, tables.check_tables(scores))),
            "quoted": "" if scores.own_images else quoted.BESIDE.get(scores.kind, ""),
            "table": self._table(tables.score_table(scores)),
            "gains": self._figure(
                "gains",
                "Each method on unseen domains. Colours mark families of methods.",
                figures.gains(scores),
            ),
            "details": [
                *details,
                self._figure("confusion", caption, figures.confusion(scores, advice.row)),
                *self._photographs(advice),
            ],
            "papers": [
                *self._plots(),
                *map(self._table, () if scores.own_images else tables.paper_tables(scores)),
            ],
        }

    def _review(self) -> list[Picture | Table]:
        caption = "Accuracy on OOD test, if only the surest labels are taken without review."
        plot = self._figure("review", caption, review.accuracy_against_share(self.scores))
        return [
            plot,
            *(self._table(make(self.scores)) for make in (review.review_table, review.pooling_table)),
        ]

    def _plots(self) -> Iterator[Picture]:
        scores = self.scores
        if scores.id_split:
            caption = "After Figure 3 of Gao et al.: ID against OOD scores, with standard errors over seeds. "
            caption += (
                "A method above the dashed line holds up better at new domains than its ID score predicts."
            )
            yield self._figure("gao-figure-3", caption, figures.id_against_ood(scores))
        if len(scores.colours):
            caption = "After Figure 4 of Gao et al.: each class's brightness in each hospital."
            yield self._figure("gao-figure-4", caption, figures.brightness(scores.colours, scores.classes))
        if "irie-figure-1" in scores.traits.figures:
            plot = figures.labels_per_camera(scores.census.groupby("domain").label.nunique())
            yield self._figure(
                "irie-figure-1", "After Figure 1 of Irie et al.: how many labels a camera sees.", plot
            )
        if erm := scores.main("erm"):
            yield self._figure("curves", "ERM along training.", figures.validation_against_test(scores, erm))

    def _photographs(self, advice: Advice) -> Iterator[Picture | Table]:
        scores, folder = self.scores, self.homes[advice.run]
        row = scores.targeted or next((row for row in scores.rows if row != scores.reference), scores.rows[0])
        first = scores.picks(row).run.iloc[0]
        wanted = [
            (
                folder.picture_path(f"{scores.runs.dataset.iloc[0]}-domains"),
                "After Figure 1 of Gao et al.: images from several domains.",
            ),
            (
                self.homes[first].run(first).examples_path,
                f"After Figure 2 of Gao et al.: training images, above two draws of {row.title}.",
            ),
            (
                folder.picture_path(f"{advice.run}-{advice.step}-mistakes"),
                f"The most confident mistakes of {advice.row.title} on OOD test.",
            ),
        ]
        for name, (path, caption) in zip(_PHOTOGRAPHS, wanted, strict=True):
            if self.images and path.exists():
                try:
                    pixels = np.asarray(Image.open(path))
                except (OSError, SyntaxError) as error:
                    warn = f"Cannot read {path} ({error}). Delete it, or report with --no-images."
                    raise Damaged(warn) from None
                picture = figure(pixels.shape[1] / 120, pixels.shape[0] / 120)
                picture.figimage(pixels, resize=True)
                yield self._figure(name, caption, picture)
        if self.images and (run := folder.run(advice.run)).finished:
            cells = [
                [
                    str(n),
                    each.image,
                    scores.classes[each.label],
                    scores.classes[each.prediction],
                    f"{each.confidence:.2f}",
                ]
                for n, each in enumerate(run.mistakes(advice.step).itertuples(), 1)
            ]
            yield Table(
                "mistakes", f"Made by {advice.run}.", ["", "Image", "Label", "Taken for", "Confidence"], cells
            )

    def _table(self, table: Table) -> Table:
        write_text(self._path("tables", table.name, "md"), table.markdown())
        write_text(self._path("tables", table.name, "tex"), table.latex())
        self.written[f"{self.scores.name}-{table.name}"] = pd.DataFrame(table.cells, columns=table.header)
        return table

    def _figure(self, name: str, caption: str, plot: Figure) -> Picture:
        photograph = name in _PHOTOGRAPHS
        if not photograph:
            plot.suptitle(f"{self.scores.name} ({self.scores.evidence})")
        for kind, metadata in {"pdf": {"CreationDate": None}, "png": {"Software": None}}.items():
            with replacing(path := self._path("figures", name, kind)) as partial:
                plot.savefig(partial, dpi=plot.dpi if photograph else 150, metadata=metadata)
            plot.set_layout_engine("none")  # It is laid out now, and doing so again is slow.
        packed, image = io.BytesIO(), Image.open(path).convert("RGB")
        image.save(packed, "webp", quality=80, method=2)
        return Picture(
            caption,
            "data:image/webp;base64," + base64.b64encode(packed.getvalue()).decode(),
            round(100 * plot.get_figwidth()),
        )

    def _path(self, within: str, name: str, kind: str) -> Path:
        return self.out / within / f"{self.scores.name}-{name}.{kind}"


def _summary(sections: list[dict[str, Any]], judged: pd.DataFrame, path: Path) -> str:
    blocks = []
    for section in sections:
        blocks.append(f"{textwrap.fill(section['table'].caption, 100)}\n{section['table'].text()}")
        if section["scores"].own_images:
            blocks.append(textwrap.fill(" ".join(section["advice"].sentences + section["final"]), 100))
            model = path if section["final"] else path / "runs" / section["advice"].run
            blocks.append(f"To label new images: tdlib predict {quote(str(model))} IMAGES --out labels.csv")
        else:
            blocks.append(textwrap.fill(" ".join(section["answer"]), 100))
    shown = claims.readable(judged[judged.verdict != "not run"])[["claim", "dataset", "ours", "verdict"]]
    if len(shown) and not all(section["scores"].own_images for section in sections):
        blocks.append(
            Table(
                "", "", ["Claim", "Dataset", "Ours [95% interval]", "Verdict"], shown.values.tolist()
            ).text()
        )
    return "\n\n".join([*blocks, f"Report: {path / 'report.html'}"])
