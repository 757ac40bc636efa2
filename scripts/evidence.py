"""Rewrite what the README and docs/evidence.md take from the published studies' tables, and draw the figure.

Each block stands between `<!-- its name -->` and `<!-- end -->`.
"""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.analyse import claims
from tdlib.analyse.intervals import Interval
from tdlib.files import read_table
from tdlib.folder import StudyFolder
from tdlib.methods import METHODS, REFERENCE, baselines
from tdlib.report import style

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "outputs" / "published"
PAGES = [ROOT / "README.md", ROOT / "docs" / "evidence.md"]
HEADLINE = {
    "real-cells": ("Stain jitter, 12 hospitals", "stain_jitter", "stain-jitter-best"),
    "real-cameras-probe": ("Copy-Paste, 115 cameras, frozen", "copy_paste_same_y", "copy-paste-best"),
    "real-cameras": ("Copy-Paste, 115 cameras, fine-tuned", "copy_paste_same_y", "copy-paste-best"),
}
"""Each study's name in a table, its targeted augmentation, and its main claim."""
REAL = [*HEADLINE, "real-hospitals"]


def judged(study: str) -> pd.DataFrame:
    return claims.readable(read_table(PUBLISHED / study / "claims.csv")).assign(study=study)


def gain(study: str, method: str, against: str = REFERENCE) -> Any:
    """The row of `differences.csv` for a method's first variant, on OOD test."""
    table = read_table(PUBLISHED / study / "tables" / "differences.csv")
    return table[(table.method == method) & (table.against == against) & (table.split == "test")].iloc[0]


def _text(row: Any) -> str:
    return Interval(row.estimate, row.low, row.high).text()


def _link(study: str) -> str:
    return f"[`{study}`](../outputs/published/{study}/report.html)"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def headline() -> str:
    rows = []
    for study, (name, method, claim) in HEADLINE.items():
        over_erm, best = gain(study, method), judged(study).set_index("claim").loc[claim]
        over_control = gain(study, method, str(METHODS[method].control))
        cells = [_text(over_erm), over_erm.beside, _text(over_control), best.ours]
        rows.append([name, *cells, f"**{best.verdict}**, for {best.scope}"])
    header = ["Real sample", "Minus ERM", "Place by place", "Minus its control"]
    return _markdown([*header, "Smallest lead over a baseline", "Beats every baseline?"], rows)


def all_claims() -> str:
    found = pd.concat(map(judged, REAL)).query("verdict != 'not run'")
    rows = []
    for name, claim in claims.CLAIMS.items():
        about = [f"`{name}`: {claim.statement}", claim.published]
        results = [
            [f"{_link(row.study)}: {row.dataset}", row.ours, f"**{row.verdict}**", row.scope]
            for row in found[found.claim == name].itertuples()
        ] or [["", "", "not run", ""]]
        rows += [about + results[0], *(["", "", *result] for result in results[1:])]
    return _markdown(["Claim", "The paper (quoted)", "Real sample", "Ours", "Verdict", "Scope"], rows)


def studies() -> str:
    rows = []
    for path in sorted(PUBLISHED.glob("*/study.json")):
        folder, name = StudyFolder(path.parent), path.parent.name
        runs = folder.read_record("runs")
        evidence = {facts["evidence"] for facts in folder.about["datasets"].values()}
        steps = " to ".join(f"{count:,.0f}" for count in sorted({runs.steps.min(), runs.steps.max()}))
        facts = [", ".join(sorted(each)) for each in (evidence, set(runs.device), set(runs.precision))]
        rows.append([_link(name), facts[0], str(len(runs)), str(len(folder.trials)), steps, *facts[1:]])
    return _markdown(["Study", "Evidence", "Runs", "Trials", "Steps", "Device", "Precision"], rows)


def block(name: str) -> str:
    """`headline`, `claims`, `studies`, or a table of a study's report as `STUDY DATASET TABLE`."""
    if made := {"headline": headline, "claims": all_claims, "studies": studies}.get(name):
        return made()
    study, dataset, table = name.split()
    saved = (PUBLISHED / study / "tables" / f"{dataset}-{table}.md").read_text(encoding="utf-8")
    return saved.partition("\n\n")[0]


def rewritten(page: Path) -> str:
    pattern = re.compile(r"(<!-- ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(
        lambda found: f"{found[1]}\n{block(found[2])}\n\n{found[3]}", page.read_text(encoding="utf-8")
    )


def draw(path: Path) -> None:
    plot = style.figure(10, 3.4)
    for axes, (study, (name, ours, _)) in zip(plot.subplots(1, len(HEADLINE)), HEADLINE.items(), strict=True):
        about = StudyFolder(PUBLISHED / study).about
        (facts,), run = about["datasets"].values(), {row["method"] for row in about["runs"]}
        beyond = [method for method in METHODS if METHODS[method].family == "beyond" and method != ours]
        wanted = [ours, str(METHODS[ours].control), *baselines(facts["kind"]), *beyond]
        shown = [method for method in wanted if method in run and method != REFERENCE]
        for place, method in enumerate(shown):
            row, colour = gain(study, method), style.RED if method == ours else style.GREY
            axes.plot([100 * row.low, 100 * row.high], [place, place], color=colour)
            axes.plot(100 * row.estimate, place, "o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        titles = [METHODS[method].title.partition(" (")[0] for method in shown]
        axes.set_yticks(range(len(shown)), [titles[0], f"{titles[1]}\n(control)", *titles[2:]], size=9)
        axes.set(title=name.partition(", ")[2], ylim=(len(shown) - 0.5, -0.5))
    label = "Gain over plain training at held-out places, in points, with 95% intervals (real samples)"
    plot.supxlabel(label, size=10)
    plot.savefig(path, dpi=150, metadata={"Software": None})


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(rewritten(each), encoding="utf-8")
    draw(ROOT / "docs" / "headline.png")
