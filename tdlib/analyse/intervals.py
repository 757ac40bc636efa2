"""95% intervals, and the verdict that one gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

LEAST_SEEDS = 3
LEAST_DOMAINS = 10


def points(value: float, pattern: str = "+.1f", scale: float = 100) -> str:
    """A fraction as text, in points unless another format is given."""
    return "" if np.isnan(value) else format(scale * value, pattern).replace("-", "−")


@dataclass(frozen=True)
class Interval:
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
        estimate, low, high = (points(value, pattern, scale) for value in self.bounds)
        return f"{estimate} [{low}, {high}]" if self.low < self.high else estimate


class Spread(NamedTuple):
    """One source of an estimate's variance, with its degrees of freedom."""

    variance: float
    freedom: float


def t_interval(estimate: float, spreads: Sequence[Spread]) -> Interval:
    """The variances add, and their degrees of freedom combine as Welch and Satterthwaite give."""
    total = sum(each.variance for each in spreads)
    if not total > 1e-20:
        return Interval(float(estimate))
    freedom = total**2 / sum(each.variance**2 / each.freedom for each in spreads)
    half = stdtrit(freedom, 0.975) * np.sqrt(total)
    return Interval(float(estimate), float(estimate - half), float(estimate + half))


def seed_spread(values: NDArray[np.float64]) -> Spread:
    return Spread(values.var(ddof=1) / len(values), len(values) - 1)


def over_seeds(values: ArrayLike, others: Sequence[Spread] = ()) -> Interval:
    """The mean of a value for each seed. Under three seeds it has no interval."""
    each = np.asarray(values, float)
    if len(each) < LEAST_SEEDS:
        return Interval(float(each.mean()) if len(each) else np.nan)
    spreads = [seed_spread(each), *others]
    share = spreads[0].variance / (sum(spread.variance for spread in spreads) or np.nan)
    return replace(t_interval(each.mean(), spreads), from_seeds=float(share))
