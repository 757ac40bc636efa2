"""Split Crop's gain on the real cameras by who drew the box: people, or one of two detectors.

    python scripts/box_source.py FOLDER [--data DIR]

A study's records do not say which frame a prediction is for. So `count` adds to `box_source.csv.gz` in the
study's folder while the runs' folders are still there, and the gains are taken from that.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from studies import markdown

from tdlib.analyse.intervals import Interval
from tdlib.data.sources import source
from tdlib.files import read_table, write_table
from tdlib.folder import StudyFolder
from tdlib.report.records import load

DATASET, COUNTS = "cct-night", "box_source.csv.gz"
CELL = ["box_source", "split", "domain", "region", "label", "prediction"]
SOURCES = {"any": "Anyone", "gt": "People", "megadetector": "MegaDetector", "yolov8": "YOLOv8"}


def count(folder: StudyFolder, data: Path | None) -> None:
    """The test predictions of ERM's and Crop's runs, by the source of the frame's box."""
    runs = folder.finished() if folder.about_if_any else []
    runs = [(row, run) for row, run in runs if row.dataset == DATASET and row.method in ("erm", "crop")]
    if not runs or not (locate := source(DATASET).locate):
        return
    manifest = pd.read_csv(locate(data) / "manifest.csv")
    drawn_by = manifest.box_source.set_axis(manifest.filename.str.replace("\\", "/"))
    tables = [read_table(folder.path / COUNTS)] if (folder.path / COUNTS).exists() else []
    for row, run in runs:
        tested = run.predictions(step := run.selected_steps[run.rule(row.select)]).query("split == 'test'")
        cells = tested.assign(box_source=tested.image.map(drawn_by)).groupby(CELL).size()
        tables.append(cells.reset_index(name="n").assign(run=row.run, step=step))
    write_table(folder.path / COUNTS, pd.concat(tables).drop_duplicates())


def gains(folder: StudyFolder) -> pd.DataFrame:
    """Each variant of Crop minus each of ERM, in macro-F1, on all frames and on those of each source."""
    scores = next(each for each in load(folder) if each.dataset == DATASET)
    crops, frames = ([each for each in scores.variants if each.method == name] for name in ("crop", "erm"))
    runs = scores.runs[scores.runs.method.isin(["erm", "crop"])]
    both = replace(scores, runs=runs, results=scores.results[scores.results.run.isin(runs.run)])
    rows, every = [], read_table(folder.path / COUNTS)
    for name, counts in [("any", every), *every.groupby("box_source")]:
        part = replace(both, confusion=counts)
        for crop, frame in ((crop, frame) for crop in crops for frame in frames):
            gain = part.difference(crop, frame)
            size = round(part.domains("test").sizes.sum())
            rows.append((name, size, crop.title, frame.title, *gain.bounds, gain.scope))
    columns = ["box_source", "frames", "method", "minus", "estimate", "low", "high", "scope"]
    return pd.DataFrame(rows, columns=columns)


def table(folder: StudyFolder) -> str:
    """For docs/evidence.md."""
    found = gains(folder)
    rows = [
        [
            SOURCES[name],
            f"{frames:,}",
            *(Interval(*row).text() for row in part[["estimate", "low", "high"]].values),
        ]
        for (name, frames), part in found.groupby(["box_source", "frames"], sort=False)
    ]
    pairs = dict.fromkeys(f"({row.method}) minus ({row.minus})" for row in found.itertuples())
    said = (
        "Crop's gain in points of macro-F1, by who drew the box: people, or one of two detectors. "
        "Each boxed different frames, so the rows differ in more than their boxes. "
        "A small image has half the usual width and height, and an enlarged one has twice."
    )
    return f"{said}\n\n{markdown(['Boxes by', 'Frames', *pairs], rows)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    count(StudyFolder(given.folder), given.data)
    print(table(StudyFolder(given.folder)))
