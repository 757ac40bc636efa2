"""Whether brightness tells the classes apart, and whether it does so the same way in the test hospital."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib.analyse.domains import bootstrap, bootstrap_spread
from tdlib.analyse.intervals import Interval, t_interval

BINS = 64
"""In a study's histograms of brightness."""
LEAST_SLIDES = 3


def flip(colours: pd.DataFrame) -> Interval:
    """Class 0's mean brightness minus class 1's in `test`, times the sign of the same gap in training."""
    sums = colours.groupby(["split", "group", "label"])[["total", "n"]].sum()
    train, test = (sums.query(f"split == '{split}'").unstack(fill_value=0) for split in ("train", "test"))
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
