"""What a study records of its datasets, so that the report needs no data: counts, colours and pictures."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tdlib.analyse.colours import BINS
from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.folder import StudyFolder
from tdlib.report.records import load
from tdlib.report.style import sheet, short
from tdlib.study.plan import Plan, Task

MOST_IMAGES = 20_000


def record_datasets(plan: Plan, runs: Sequence[Task]) -> dict[str, dict[str, Any]]:
    """Record each fold of each dataset that the runs are on, and return the datasets' facts."""
    folder, folds = plan.folder, dict[tuple[str, int], Dataset]()
    for task in runs:
        dataset = plan.fold(task.settings)
        folds.setdefault((task.config.dataset, task.settings.fold % dataset.folds), dataset)
    listing = pd.concat(
        dataset.table.reindex(columns=["image", "domain", "group", "split", "label"])
        .astype({"group": object})
        .fillna({"group": ""})
        .assign(dataset=name, fold=fold)
        .assign(**{"class": np.array([*dataset.classes, ""], object)[dataset.table.label]})
        for (name, fold), dataset in folds.items()
    )
    folder.write_record("splits", listing[["dataset", "fold", "image", "class", "domain", "group", "split"]])
    census = listing[listing.label >= 0].groupby(["dataset", "fold", "split", "domain", "label"]).size()
    folder.write_record("census", census.rename("n").reset_index())

    firsts = [store.attach(dataset, folder.store_path) for (_, fold), dataset in folds.items() if fold == 0]
    if stained := [dataset for dataset in firsts if "stain" in dataset.has]:
        folder.write_record("colours", pd.concat(map(brightness_table, stained)))
    for dataset in firsts:
        save_picture(domain_sheet(dataset), folder, f"{dataset.name}-domains")
    return {name: dataset.facts for (name, _), dataset in folds.items()}


def brightness_table(dataset: Dataset) -> pd.DataFrame:
    """A histogram of the images' mean brightness, from 0 to 1, for each slide and label."""
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset.table))[:MOST_IMAGES])
    pieces = np.array_split(rows, len(rows) // 256 + 1)
    means = np.concatenate([dataset.images(some, 4).mean(axis=(1, 2, 3)) / 255 for some in pieces])
    table = dataset.table.loc[rows].reindex(columns=["split", "domain", "group", "label"])
    table = table.assign(dataset=dataset.name, bin=(means * BINS).astype(int).clip(max=BINS - 1), mean=means)
    table["group"] = table.group.astype(object).fillna(table.domain)
    cells = table.groupby(["dataset", "split", "domain", "group", "label", "bin"])["mean"]
    return cells.agg(n="size", total="sum").round(5).reset_index()


def domain_sheet(dataset: Dataset, each: int = 4) -> Figure:
    """Figure 1 of Gao et al.: images from the largest domains of each split."""
    rows, names = [], []
    for split, most in (("train", 3), ("val", 1), ("test", 2)):
        part = dataset.table[dataset.table.split == split].sample(frac=1, random_state=0)
        for domain in part.domain.value_counts(sort=False).nlargest(most).index:
            rows.append(np.resize(part.index[part.domain == domain][:each], each))
            names.append(f"{short(domain, 18)} ({split})")
    return sheet(np.stack([dataset.images(some) for some in rows]), names)


def record_mistakes(plan: Plan, runs: Sequence[Task]) -> None:
    """For each dataset, the test images that the run which validation chooses gets most wrong."""
    for scores in load(plan.folder):
        name, step = scores.best_run(scores.chosen)
        task = next(task for task in runs if task.name == name)
        if task.run.finished and len(images := task.run.mistakes(step).image):
            dataset = plan.fold(task.settings)
            rows = dataset.table.reset_index().drop_duplicates("image").set_index("image")["index"][images]
            numbers = [str(number + 1) for number in range(len(rows))]
            save_picture(
                sheet(dataset.images(rows)[None], columns=numbers), plan.folder, f"{name}-{step}-mistakes"
            )


def save_picture(picture: Figure, folder: StudyFolder, name: str) -> None:
    picture.savefig(file := io.BytesIO(), format="png", dpi=120)
    folder.ledger.write(folder.picture_path(name), file.getvalue(), "aside")
