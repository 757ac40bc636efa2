"""Whether brightness tells the classes apart, and whether it does so the same way in the test hospital."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib.analyse.domains import bootstrap, bootstrap_spread
from tdlib.analyse.intervals import Interval, t_interval
from tdlib.data.dataset import Dataset

BINS = 64
MOST_IMAGES = 20_000
LEAST_SLIDES = 3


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


def flip(colours: pd.DataFrame) -> Interval:
    """Class 0's mean brightness minus class 1's in `test`, times the sign of the same gap in training."""
    train, test = (
        colours[colours.split == split]
        .groupby(["group", "label"])[["total", "n"]]
        .sum()
        .unstack(fill_value=0)
        for split in ("train", "test")
    )
    if min(train.n.shape[1], test.n.shape[1]) < 2:
        return Interval(np.nan)

    def gap(slides: pd.DataFrame, weights: NDArray) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore"):  # A resampling may lack a class.
            return (weights @ slides.total.to_numpy()) / (weights @ slides.n.to_numpy()) @ [1, -1]

    estimate = float(gap(test, np.ones(len(test))) * np.sign(gap(train, np.ones(len(train)))))
    if len(test) < LEAST_SLIDES:
        return Interval(estimate)
    gaps = gap(test, bootstrap(np.zeros(len(test))))
    return t_interval(estimate, [bootstrap_spread(gaps, test.n.sum(axis=1))])
