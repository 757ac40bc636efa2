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
    """The OOD score minus the line's at the same ID score. The seeds, the fit and the domains all vary."""
    assert scores.id_split
    inside, outside = scores.by_seed(row, scores.id_split), scores.by_seed(row)
    at, spreads = _design(inside), []
    if fit.rows:
        gradient = (np.exp(-((at @ fit.coefficients) ** 2) / 2) / np.sqrt(2 * np.pi)) @ at / len(at)
        covariance = fit.residual * np.linalg.inv(fit.design.T @ fit.design)
        spreads.append(Spread(gradient @ covariance @ gradient, len(fit.design) - 2))
    if (draws := scores.domain_draws("test")) is not None:
        redrawn = [
            scores.resampled(each, "test", list(scores.by_seed(each).index)) for each in [row, *fit.rows]
        ]
        lines = (
            np.linalg.pinv(fit.design) @ probit(np.vstack(redrawn[1:]))
            if fit.rows
            else fit.coefficients[:, None]
        )
        spreads.append(
            intervals.bootstrap_spread((redrawn[0] - ndtr(at @ lines)).mean(axis=0), draws.shape[1])
        )
    return intervals.over_seeds(outside - fit(inside), spreads)


def _design(id_scores: ArrayLike) -> NDArray[np.float64]:
    return np.vander(probit(id_scores), 2, increasing=True)
