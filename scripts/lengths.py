"""Validation scores by the length of training, which `training_length.py` records, for docs/evidence.md."""

from pathlib import Path

import pandas as pd
from studies import markdown, title

from tdlib.course.evidence import PUBLISHED
from tdlib.report import style

LENGTHS, SEEDS = PUBLISHED / "lengths", 3
STUDIES = {
    "real-cells": ("Cells", "steps", "macro-F1"),
    "real-cameras": ("Cameras", "epochs", "macro-F1"),
    "real-land": ("Satellite images", "epochs", "worst-region accuracy"),
}
UNPRETRAINED = {"real-cells": "random", "real-cameras": "ImageNet's"}
"""The features that SwAV starts from."""


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean and the deviation in percent, at each length that all methods and seeds have finished."""
    scores = (100 * runs.set_index(["length", "method"]).val).groupby(["length", "method"])
    table = scores.agg(["mean", "std", "size"]).unstack()
    return table[(table["size"] >= SEEDS).all(axis=1)]


def enough(table: pd.DataFrame) -> int | None:
    """The shortest length whose doubling moves no mean by more than the larger of its two deviations."""
    for length in table.index[(2 * table.index).isin(table.index)]:
        pair = table.loc[[length, 2 * length]]
        if (pair["mean"].diff().iloc[1].abs() <= pair["std"].max()).all():
            return int(length)
    return None


def curves() -> dict[str, pd.DataFrame]:
    paths = {study: LENGTHS / f"{study}.csv" for study in STUDIES}
    tables = {study: summary(pd.read_csv(path)) for study, path in paths.items() if path.exists()}
    return {study: table for study, table in tables.items() if len(table) > 1}


def lengths() -> str:
    blocks = []
    for study, table in curves().items():
        (images, unit, metric), methods = STUDIES[study], table["mean"].columns
        rows = [
            [
                f"{length:,}",
                f"{row['size'].min():.0f}",
                *(f"{row['mean', each]:.1f} ({row['std', each]:.1f})" for each in methods),
            ]
            for length, row in table.iterrows()
        ]
        length = enough(table)
        said = f"{length:,} {unit} are enough." if length else "No length is yet shown to be enough."
        header = [unit.capitalize(), "Seeds", *map(title, methods)]
        blocks += [f"**{images}** (real sample, {metric}). {said}", markdown(header, rows)]
    return "\n\n".join(blocks)


def pretraining() -> str:
    """What `swav_probe.py` records. The row for 0 steps has no loss."""
    rows = []
    for study, start in UNPRETRAINED.items():
        for row in pd.read_csv(LENGTHS / f"{study}-swav.csv").sort_values("steps").itertuples():
            trained = [f"{row.steps:,}", f"{row.loss:.3f}", f"{row.chance:.3f}"]
            stage = trained if row.steps else [f"None: {start} features", "", ""]
            rows.append([STUDIES[study][0], *stage, f"{100 * row.val:.1f}"])
    return markdown(["Images", "Steps of pretraining", "Loss", "Loss at chance", "Probe, macro-F1"], rows)


def draw(path: Path) -> None:
    found = curves()
    plot = style.figure(5.6, 0.5 + 2 * len(found))
    for axes, (study, table) in zip(
        plot.subplots(len(found), squeeze=False)[:, 0], found.items(), strict=True
    ):
        images, unit, metric = STUDIES[study]
        for place, method in enumerate(table["mean"].columns):
            (colour, marker), spread = style.look(method), table["std", method]
            apart = table.index * 1.04 ** (place - 0.5)  # So that no error bar hides another.
            axes.errorbar(
                apart, table["mean", method], spread, color=colour, marker=marker, label=title(method)
            )
        axes.set_xscale("log")
        axes.margins(x=0.08)
        axes.set_xticks(table.index, [f"{length:,}" for length in table.index])
        axes.set_xticks([], minor=True)
        axes.set(xlabel=unit.capitalize(), ylabel="OOD validation, %")
        axes.set_title(f"{images}: {metric} (real sample)", loc="left", size=10, weight="bold")
    plot.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    plot.savefig(path, dpi=110, metadata={"Software": None})
