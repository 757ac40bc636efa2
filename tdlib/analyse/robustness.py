"""Effective robustness: how far a method lies above the line that relates ID and OOD scores."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri

from tdlib.analyse import intervals
from tdlib.analyse.intervals import Interval, Spread
from tdlib.analyse.scores import Row, Scores

ON_THE_LINE = ("erm", "randaugment", "cutout", "mixup", "cutmix")


def probit(scores: ArrayLike) -> NDArray[np.float64]:
    return ndtri(np.clip(np.asarray(scores, float), 1e-4, 1 - 1e-4))


class Fit(NamedTuple):
    """probit(OOD) = intercept + slope × probit(ID). A line that the user gave has no rows."""

    coefficients: NDArray
    rows: list[Row]
    design: NDArray[np.float64] = np.empty((0, 2))
    residual: float = 0

    def __call__(self, id_scores: ArrayLike) -> NDArray[np.float64]:
        return ndtr(_design(id_scores) @ self.coefficients)


def fit_line(scores: Scores) -> Fit | None:
    """The study's own line, or least squares on the runs of ERM and the standard augmentations."""
    if not scores.id_split:
        return None
    if scores.line:
        return Fit(np.array([scores.line["intercept"], scores.line["slope"]]), [])
    rows = [row for method in ON_THE_LINE if (row := scores.main(method))]
    if len(rows) < 2:
        return None
    inside, outside = (
        pd.concat(scores.by_seed(row, split) for row in rows) for split in (scores.id_split, "test")
    )
    coefficients, squares, rank, _ = np.linalg.lstsq(design := _design(inside), probit(outside))
    if rank < 2 or len(inside) < 3:
        return None
    return Fit(coefficients, rows, design, squares[0] / (len(inside) - 2))


def height(scores: Scores, fit: Fit, row: Row) -> Interval:
    """The OOD score minus the line's at the same ID score. Seeds, fit and both splits' domains vary."""
    assert scores.id_split
    inside, outside = scores.by_seed(row, scores.id_split), scores.by_seed(row)
    at, spreads = _design(inside), []
    if fit.rows:
        gradient = (np.exp(-((at @ fit.coefficients) ** 2) / 2) / np.sqrt(2 * np.pi)) @ at / len(at)
        covariance = fit.residual * np.linalg.inv(fit.design.T @ fit.design)
        spreads.append(Spread(gradient @ covariance @ gradient, len(fit.design) - 2))
    if (draws := scores.domain_draws("test")) is not None:
        spreads.append(intervals.bootstrap_spread(_redrawn_heights(scores, fit, row, "test"), draws.shape[1]))
    if (draws := scores.domain_draws(scores.id_split)) is not None:
        heights = _redrawn_heights(scores, fit, row, scores.id_split)
        spreads.append(intervals.bootstrap_spread(heights, draws.shape[1]))
    return intervals.over_seeds(outside - fit(inside), spreads)


def _redrawn_heights(scores: Scores, fit: Fit, row: Row, redrawn: str) -> NDArray[np.float64]:
    """The mean height in each resampling of one split's domains, with the line fitted again each time."""

    def table(rows: list[Row], split: str) -> NDArray[np.float64]:
        each = [scores.by_seed(one, split) for one in rows]
        if split != redrawn:
            return np.concatenate(each)[:, None]
        return np.vstack(
            [scores.resampled(one, split, list(at.index)) for one, at in zip(rows, each, strict=True)]
        )

    assert scores.id_split
    intercept, slope = fit.coefficients
    if fit.rows:
        x, y = probit(table(fit.rows, scores.id_split)), probit(table(fit.rows, "test"))
        slope = ((x - x.mean(axis=0)) * y).mean(axis=0) / x.var(axis=0).clip(1e-12)
        intercept = y.mean(axis=0) - slope * x.mean(axis=0)
    on_the_line = ndtr(intercept + slope * probit(table([row], scores.id_split)))
    return (table([row], "test") - on_the_line).mean(axis=0)


def _design(id_scores: ArrayLike) -> NDArray[np.float64]:
    return np.vander(probit(id_scores), 2, increasing=True)
