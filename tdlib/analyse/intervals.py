"""95% intervals, and the verdict that one gives."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEAST_SEEDS = 3
LEAST_DOMAINS = 10
DRAWS = 2000


class Interval(NamedTuple):
    estimate: float
    low: float = np.nan
    high: float = np.nan
    from_seeds: float = np.nan
    """The share of its variance that comes from the seeds, which more seeds would shrink."""

    @property
    def bounds(self) -> tuple[float, float, float]:
        return self.estimate, self.low, self.high

    def verdict(self, below: float | None = None, above: float = 0) -> str:
        """On the claim that the true value is above `above`, or with `below`, that it is below that."""
        holds, fails = (
            (self.low > above, self.high < above) if below is None else (self.high < below, self.low > below)
        )
        exact = self.low == self.high
        return "supported" if holds else "contradicted" if fails or exact else "inconclusive"

    def text(self, pattern: str = "+.1f", scale: float = 100) -> str:
        estimate, low, high = (format(scale * value, pattern).replace("-", "−") for value in self.bounds)
        if np.isnan(self.estimate):
            return ""
        return estimate if np.isnan(self.low) or self.low == self.high else f"{estimate} [{low}, {high}]"


class Spread(NamedTuple):
    """One source of an estimate's variance, with its degrees of freedom."""

    variance: float
    freedom: float


def t_interval(estimate: float, spreads: Iterable[Spread]) -> Interval:
    """The variances add, and their degrees of freedom combine as Welch and Satterthwaite give."""
    variance, freedom = np.array(list(spreads)).T
    if not variance.sum() > 1e-20:
        return Interval(estimate)
    half = stdtrit(variance.sum() ** 2 / (variance**2 / freedom).sum(), 0.975) * np.sqrt(variance.sum())
    return Interval(estimate, float(estimate - half), float(estimate + half))


def over_seeds(values: ArrayLike, others: Sequence[Spread] = ()) -> Interval:
    """The mean of a value for each seed. Under three seeds it has no interval."""
    each = np.asarray(values, float)
    if len(each) < LEAST_SEEDS:
        return Interval(float(each.mean()) if len(each) else np.nan)
    spreads = [Spread(each.var(ddof=1) / len(each), len(each) - 1), *others]
    share = spreads[0].variance / (sum(spread.variance for spread in spreads) or np.nan)
    return t_interval(float(each.mean()), spreads)._replace(from_seeds=share)


def bootstrap_draws(names: Iterable[str]) -> pd.DataFrame:
    """A row for each resampling: how many times it counts each name."""
    columns = sorted(set(names))
    chances = np.full(len(columns), 1 / len(columns))
    return pd.DataFrame(np.random.default_rng(0).multinomial(len(columns), chances, DRAWS), columns=columns)


def bootstrap_spread(estimates: ArrayLike, units: int) -> Spread:
    """The bootstrap's variance is short by the factor (n − 1) / n, which this undoes."""
    return Spread(float(np.nanvar(np.asarray(estimates))) * units / (units - 1), units - 1)
