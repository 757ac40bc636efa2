"""Effective robustness: how far a method lies above the line that relates ID and OOD scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri

from tdlib.analyse.domains import Difference
from tdlib.analyse.intervals import Spread
from tdlib.analyse.scores import Scores, Variant
from tdlib.methods import ON_THE_LINE

_ALL, _WHOLE = slice(None), slice(1)
"""Columns of `Resampled.values`."""


def probit(scores: ArrayLike) -> NDArray[np.float64]:
    return ndtri(np.clip(np.asarray(scores, float), 1e-4, 1 - 1e-4))


class Line(NamedTuple):
    """probit(OOD) = intercept + slope × probit(ID). With arrays, a line for each resampling."""

    intercept: float | NDArray[np.float64]
    slope: float | NDArray[np.float64]
    fitted_to: tuple[Variant, ...] = ()
    """Empty for a line that the user gave."""

    def __call__(self, id_scores: ArrayLike) -> NDArray[np.float64]:
        return ndtr(self.intercept + self.slope * probit(id_scores))


def fit_line(scores: Scores) -> Line | None:
    """The user's line, or least squares on the runs of ERM and the standard augmentations."""
    if not scores.id_split:
        return None
    if scores.line:
        return Line(scores.line["intercept"], scores.line["slope"])
    variants = tuple(filter(None, map(scores.main, ON_THE_LINE)))
    if len(variants) < 2:
        return None
    inside, outside = (_runs(scores, variants, split)[:, 0] for split in (scores.id_split, "test"))
    if len(inside) < 3 or np.ptp(inside) < 1e-12:
        return None
    return _least_squares(inside, outside)._replace(fitted_to=variants)


def height(scores: Scores, line: Line, variant: Variant) -> Difference:
    """The OOD score minus the line's at the same ID score. Seeds, fit and both splits' domains vary."""
    id_split = scores.id_split
    assert id_split

    def heights(id_columns: slice, test_columns: slice) -> NDArray[np.float64]:
        """With the line fitted again in each resampling."""

        def both(*each: Variant) -> tuple[NDArray, NDArray]:
            return _runs(scores, each, id_split)[:, id_columns], _runs(scores, each, "test")[:, test_columns]

        inside, outside = both(variant)
        return outside - (_least_squares(*both(*line.fitted_to)) if line.fitted_to else line)(inside)

    seeds = scores.shared_seeds(variant)
    on_test = replace(scores.resampled(variant, "test", seeds), values=heights(_WHOLE, _ALL))
    on_id = replace(scores.resampled(variant, id_split, seeds), values=heights(_ALL, _WHOLE))
    others = scores.domains(id_split).spreads(on_id) + _fit_spreads(scores, id_split, line, variant)
    return scores.domains("test").difference(on_test, others)


def _runs(scores: Scores, variants: tuple[Variant, ...], split: str) -> NDArray:
    """A row for each seed of each variant."""
    return np.vstack([scores.resampled(each, split, scores.shared_seeds(each)).values for each in variants])


def _least_squares(inside: NDArray, outside: NDArray) -> Line:
    x, y = probit(inside), probit(outside)
    slope = ((x - x.mean(axis=0)) * y).mean(axis=0) / x.var(axis=0).clip(1e-12)
    return Line(y.mean(axis=0) - slope * x.mean(axis=0), slope)


def _fit_spreads(scores: Scores, id_split: str, line: Line, variant: Variant) -> list[Spread]:
    """The variance of a fitted line at the variant's ID scores, by the delta method."""
    if not line.fitted_to:
        return []
    x, y = (probit(_runs(scores, line.fitted_to, split)[:, 0]) for split in (id_split, "test"))
    residual = np.square(y - line.intercept - line.slope * x).sum() / (len(x) - 2)
    at = probit(scores.by_seed(variant, id_split))
    density = np.exp(-np.square(line.intercept + line.slope * at) / 2) / np.sqrt(2 * np.pi)
    leverage = density.mean() ** 2 / len(x) + (density * (at - x.mean())).mean() ** 2 / (len(x) * x.var())
    return [Spread(residual * leverage, len(x) - 2)]
