"""Whether brightness tells the classes apart, and whether it does so the same way in the test hospital."""

import numpy as np
import pandas as pd

from tdlib.analyse import intervals
from tdlib.analyse.intervals import Interval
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

    def gap(split: str, draws: pd.DataFrame | None = None) -> np.ndarray:
        slides = colours[colours.split == split].groupby(["group", "label"])[["total", "n"]].sum()
        total, n = (
            slides[name].unstack(fill_value=0).reindex(columns=[0, 1], fill_value=0) for name in slides
        )
        weights = np.ones((1, len(n))) if draws is None else draws[n.index].to_numpy()
        with np.errstate(invalid="ignore"):
            return (weights @ total.to_numpy()) / (weights @ n.to_numpy()) @ [1, -1]

    estimate = float(gap("test")[0] * np.sign(gap("train")[0]))
    draws = intervals.bootstrap_draws(colours.group[colours.split == "test"])
    if draws.shape[1] < LEAST_SLIDES or np.isnan(estimate):
        return Interval(estimate)
    return intervals.t_interval(estimate, [intervals.bootstrap_spread(gap("test", draws), draws.shape[1])])
