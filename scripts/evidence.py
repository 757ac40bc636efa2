"""Rewrite the tables and the figure that the README and docs/evidence.md take from the published records.

Each table stands between `<!-- its name -->` and `<!-- end -->`.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from tdlib.analyse import claims
from tdlib.analyse.collect import load
from tdlib.analyse.scores import Row, Scores
from tdlib.folder import StudyFolder
from tdlib.report import style, tables

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "outputs" / "published"
PAGES = [ROOT / "README.md", ROOT / "docs" / "evidence.md"]
HEADLINE = {
    "real-cells": "Stain jitter, 12 hospitals",
    "real-cameras-probe": "Copy-Paste, 117 cameras, frozen backbone",
    "real-cameras": "Copy-Paste, 117 cameras, fine-tuned",
}
JUDGED = [*HEADLINE, "real-hospitals", "simulated"]


@cache
def scores_of(study: str) -> list[Scores]:
    return load(StudyFolder(PUBLISHED / study))


@cache
def judged(study: str) -> pd.DataFrame:
    return pd.concat(map(claims.judge, scores_of(study)), ignore_index=True)


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _rivals(scores: Scores) -> tuple[Row, Row, Row, Row]:
    """The targeted augmentation, ERM, the best baseline and the control."""
    ours, erm = scores.targeted, scores.main("erm")
    best = scores.best([row for name in claims.baselines(scores) if (row := scores.main(name))])
    control = ours and scores.control(ours)
    assert ours and erm and best and control
    return ours, erm, best, control


def headline() -> str:
    rows = []
    for study, name in HEADLINE.items():
        (scores,) = scores_of(study)
        ours, *others = _rivals(scores)
        gaps = [scores.difference(ours, other) for other in others]
        score = f"{100 * scores.by_seed(ours).mean():.1f}"
        rows.append([name, score, *(gap.text() for gap in gaps), f"**{gaps[1].verdict()}**"])
    header = [
        "Real sample",
        "Score",
        "Minus ERM",
        "Minus the best baseline",
        "Minus its control",
        "Beats the best baseline?",
    ]
    return _markdown(header, rows)


def all_claims() -> str:
    found = pd.concat(judged(study).assign(study=study) for study in JUDGED)
    found = claims.readable(found[found.verdict != "not run"])
    blocks = []
    for name, claim in claims.CLAIMS.items():
        rows = [
            [f"{row.evidence}: `{row.study}`, `{row.dataset}`", row.ours, row.verdict, row.note]
            for row in found[found.claim == name].itertuples()
        ]
        table = _markdown(["Evidence", "Ours [95% interval]", "Verdict", "Note"], rows)
        blocks.append(
            f"**{claim.statement}** (`{name}`) Quoted from the paper: {claim.published}.\n\n{table}"
        )
    return "\n\n".join(blocks)


def block(name: str) -> str:
    """`headline`, `claims`, or a table of a study's report as `STUDY DATASET TABLE`."""
    if name in ("headline", "claims"):
        return headline() if name == "headline" else all_claims()
    study, dataset, table = name.split()
    (scores,) = (each for each in scores_of(study) if each.name == dataset)
    made = [tables.score_table(scores)] if table == "scores" else tables.check_tables(scores)
    return next(each for each in made if each.name == table).markdown().partition("\n\n")[0]


def rewritten(page: Path) -> str:
    pattern = re.compile(r"(<!-- ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(
        lambda found: f"{found[1]}\n{block(found[2])}\n\n{found[3]}", page.read_text(encoding="utf-8")
    )


def draw(path: Path) -> None:
    plot = style.figure(9.5, 2.9)
    for axes, (study, name) in zip(plot.subplots(1, 3), HEADLINE.items(), strict=True):
        (scores,) = scores_of(study)
        ours, erm, best, control = _rivals(scores)
        shown = {
            name.partition(",")[0]: ours,
            "Best baseline": best,
            f"Control: {control.title.lower()}": control,
        }
        shown |= {"Crop to the animal": crop} if (crop := scores.main("crop")) else {}
        for place, row in enumerate(shown.values()):
            estimate, low, high = 100 * np.array(scores.difference(row, erm).bounds)
            colour = style.RED if row == ours else style.GREY
            axes.plot([low, high], [place, place], color=colour)
            axes.plot(estimate, place, "o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(shown)), [style.short(each).replace(": ", ":\n") for each in shown])
        axes.set(title=name.partition(", ")[2].replace(", ", ",\n"), ylim=(len(shown) - 0.5, -0.5))
    plot.supxlabel(
        "Gain over plain training at unseen places, in points of macro-F1, with 95% intervals (real samples)",
        size=10,
    )
    plot.savefig(path, dpi=150, metadata={"Software": None})


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(rewritten(each), encoding="utf-8")
    draw(ROOT / "docs" / "headline.png")
