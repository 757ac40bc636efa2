"""A report, from studies' records: `claims.csv`, the tables and figures, `report.html` and `runs.html`."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock

from tdlib.analyse import claims
from tdlib.analyse.combine import combine
from tdlib.analyse.scores import Scores, Variant
from tdlib.errors import InputError, match_name
from tdlib.extensions import extension
from tdlib.folder import StudyFolder
from tdlib.methods import REFERENCE
from tdlib.report import contents, records, runs_page, tables
from tdlib.report.answer import answer, headline, scope
from tdlib.report.loose_runs import new_index, save_index
from tdlib.report.output import Output, Photograph, render
from tdlib.report.records import Records
from tdlib.report.section import Section
from tdlib.report.style import find_fonts
from tdlib.table import Table


class Report(NamedTuple):
    path: Path
    """The page."""
    results: pd.DataFrame
    claims: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    """Each table as it is printed, under the name of its file."""
    summary: str
    """For a terminal."""


class _Part(NamedTuple):
    """One dataset's part of the page."""

    scores: Scores
    section: Section | None
    answers: list[tuple[Variant, str, list[str]]]
    """Each subject, with its headline and its sentences. An extension's section gives its own answer."""
    scope: str
    groups: dict[str, list]
    """Tables and pictures, under their headings. The very first is the table of scores."""
    anchors: dict[str, str]
    """By its title, where each variant is on the page of runs."""
    withheld: bool
    """Whether it was published without the pictures of its images."""


def write_report(
    folders: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    reference: str = REFERENCE,
    images: bool = True,
) -> Report:
    """Report on studies' folders, or on folders of runs that notebooks or `train` made.

    Differences are taken from the method `reference`. The report goes to `out`; or else into the one folder
    given; or for several, to `outputs/combined`. Nothing is written anywhere else.
    """
    paths = [Path(each).expanduser() for each in ([folders] if isinstance(folders, str | Path) else folders)]
    studies = [StudyFolder(path) for path in {path.resolve(): path for path in paths}.values()]
    target = Path(out or (paths[0] if len(studies) == 1 else "outputs/combined")).expanduser()
    in_place = [target.resolve()] == [study.path.resolve() for study in studies]
    if not in_place and ((target / "study.json").exists() or any(target.glob("*/run.json"))):
        raise InputError(f"{target} is a study's own folder, whose report would be lost. Give another --out.")
    output = Output(target)
    if not (target / "study.json").exists():
        main_files = (target / name for name in ("results.csv", "claims.csv", "report.html"))
        output.ledger.check(path for path in main_files if not output.ledger.wrote(path))

    if not in_place:
        found = [new_index(study) or records.read(study, records.updated(study)) for study in studies]
        report = _draw(found, output, reference, images)
        output.write("results.csv", report.results)
        return report
    if index := new_index(studies[0]):
        save_index(index)
    else:
        records.collect(studies[0])
    return _draw([records.read(studies[0])], output, reference, images)


def draw_report(studies: Sequence[StudyFolder]) -> Report:
    """The report of studies whose records are up to date, in the first one's folder."""
    return _draw(list(map(records.read, studies)), Output(studies[0].path), REFERENCE, images=True)


def _draw(studies: Sequence[Records], output: Output, reference: str, images: bool) -> Report:
    named = [(study.name, scores) for study in studies for scores in study.scores()]
    every = combine(named) if len(studies) > 1 else [scores for _, scores in named]
    if reference != REFERENCE:
        methods = dict.fromkeys(variant.method for scores in every for variant in scores.variants)
        every = [replace(each, compared_with=match_name("reference", reference, methods)) for each in every]
    homes = {run: study for study in studies for run in study.tables["runs"].run}
    runs = pd.concat(study.tables["runs"] for study in studies).drop_duplicates("run")
    judged = claims.judge(*every)

    output.path.mkdir(parents=True, exist_ok=True)
    with FileLock(output.path / ".report.lock"):
        output.write("claims.csv", judged)
        if every:
            output.write("tables/differences.csv", pd.concat(map(tables.differences, every)))
            for by in contents.BREAKDOWNS:
                output.write(f"tables/by_{by}.csv", pd.concat(tables.breakdown(each, by) for each in every))
        parts = [_part(scores, homes, output, images) for scores in every]
        title = "; ".join(study.about["title"] for study in studies)
        behind = [(scores, list(runs_page.methods(scores, homes, output.path))) for scores in every]
        runs_path = output.write("runs.html", render(__package__, "runs.html", title=title, datasets=behind))
        page = render(
            __package__,
            "page.html",
            title=title,
            studies=[study.about for study in studies],
            claims=claims.readable(judged).to_dict("records"),
            parts=parts,
            runs=runs_path.name,
            unfinished=runs.run[~runs.finished].tolist(),
            finished=runs.finished.sum(),
            machines=runs[["device", "precision", "versions"]].dropna().drop_duplicates().values,
        )
        path = output.write("report.html", page)
    results = pd.concat(study.tables["results"].assign(study=study.name) for study in studies)
    return Report(path, results, judged, output.tables, _summary(parts, judged, path))


def _part(scores: Scores, homes: dict[str, Records], output: Output, images: bool) -> _Part:
    find_fonts([*scores.classes, *scores.census.domain.unique(), *(each.title for each in scores.variants)])
    run, step = scores.best_run(scores.chosen)
    study = homes[run]
    extended = extension(scores.dataset, refit=scores.dataset in study.about.get("final", {}))
    section = extended.section(study.folder, scores) if extended and not study.about.get("adopted") else None
    papers = not extension(scores.dataset)

    groups: dict[str, list] = {}
    for heading, items in contents.groups(scores, section, papers, homes).items():
        for item in items:
            if isinstance(item, Photograph) and not images:
                output.withdraw(scores, item)
            elif not isinstance(item, Photograph) or item.path.exists():
                groups.setdefault(heading, []).append(output.save(scores, item))
    if (
        images
        and (made := study.folder.run(run)).finished
        and (key := contents.mistakes(scores, made, step)).cells
    ):
        groups[contents.DETAILS].append(key)
    subjects = (scores.subjects or scores.variants[:1]) if papers or not section else []
    answers = [(each, headline(scores, each), answer(scores, each)) for each in subjects]
    anchors = {each.title: runs_page.anchor(scores, each) for each in scores.leading + scores.variants}
    withheld = "published" in study.about and scores.evidence != "simulated"
    return _Part(scores, section, answers, scope(scores, papers), groups, anchors, withheld)


def _summary(parts: list[_Part], judged: pd.DataFrame, page: Path) -> str:
    blocks = []
    for part in parts:
        table = part.groups[contents.SCORES][0]
        blocks.append(f"{textwrap.fill(table.caption, 100)}\n{table.text()}")
        blocks += [textwrap.fill(" ".join(sentences), 100) for _, _, sentences in part.answers]
        blocks.append(part.section.summary if part.section else "")
    verdicts = claims.readable(judged[judged.verdict != "not run"])
    if len(verdicts) and any(part.answers for part in parts):
        header = ["Claim", "Dataset", "Ours [95% interval]", "Verdict", "Scope"]
        cells = verdicts[["claim", "dataset", "ours", "verdict", "scope"]].values.tolist()
        blocks.append(Table("", "", header, cells).text())
    return "\n\n".join([*filter(None, blocks), f"Report: {page}"])
