"""The domain is the unit: how a score depends on which domains were tested. See `docs/evidence.md`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tdlib import metrics
from tdlib.analyse.intervals import LEAST_DOMAINS, Interval, Spread, over_seeds, points

DRAWS = 2000
_TIE = 1e-12
NEW_DOMAINS, THESE_DOMAINS = "new domains", "these domains"


def bootstrap(strata: ArrayLike) -> NDArray[np.int64]:
    """How often each resampling (rows) counts each unit (columns). Units are drawn within their stratum."""
    rng, strata = np.random.default_rng(0), np.asarray(strata)
    draws = np.zeros((DRAWS, len(strata)), int)
    for within in (strata == each for each in np.unique(strata)):
        draws[:, within] = rng.multinomial(within.sum(), np.full(within.sum(), 1 / within.sum()), DRAWS)
    return draws


def bootstrap_spread(estimates: ArrayLike, weights: ArrayLike, strata: int = 1) -> Spread:
    """The variance of a bootstrap's estimates, over units that count as much as `weights` say.

    A bootstrap's variance is short by one unit in each stratum, which the factor undoes. It is only as sure
    as the heavy units are many: twelve hospitals of which two hold most images tell about as much as three.
    """
    units = np.size(weights)
    variance = np.nanvar(np.asarray(estimates)) * units / max(units - strata, 1)
    return Spread(float(variance), max(effective_number(weights) - 1, 1))


def effective_number(weights: ArrayLike) -> float:
    """How many equal units give a mean as steady as these unequal ones do (Kish's formula)."""
    return float(np.sum(weights) ** 2 / np.sum(np.square(weights)))


@dataclass
class Resampled:
    """A score, or a difference of two, with a row for each seed.

    Its columns are over the `whole` split; at each domain `alone`; `without` each; and in each of the
    bootstrap's `draws`.
    """

    values: NDArray[np.float64]
    rests_on: float
    """The least effective number of domains in a region that is some seed's worst."""

    def __post_init__(self) -> None:
        self.whole, self.draws = self.values[:, 0], self.values[:, -DRAWS:]
        self.alone, self.without = np.hsplit(self.values[:, 1:-DRAWS], 2)

    def __sub__(self, other: "Resampled") -> "Resampled":
        return Resampled(self.values - other.values, min(self.rests_on, other.rests_on))


@dataclass(frozen=True, kw_only=True)
class Difference(Interval):
    """One score minus another, with what each domain has to do with it."""

    scope: str
    by_domain: pd.Series
    """The difference at each domain by itself."""
    without: pd.Series
    """The difference with each domain left out."""
    noun: str = "domain"

    @property
    def ahead(self) -> int:
        """The number of domains at which it is positive."""
        return int((self.by_domain > _TIE).sum())

    def beside(self) -> str:
        """Where it is positive, and what is left without the one domain that helps it most."""
        if len(self.by_domain) < 2:
            return ""
        count, ties = len(self.by_domain), (self.by_domain.abs() <= _TIE).sum()
        helper = str(self.without.idxmin())
        return (
            f"positive at {self.ahead} of {count}{f', and zero at {ties}' if ties else ''}; "
            f"{points(self.without.min())} without {f'{self.noun} ' * helper.isdigit()}{helper}"
        )

    def in_full(self) -> str:
        return self.text() + (f" ({self.beside()})" if self.beside() else "")


class Domains:
    """One split's domains, from its counts of `domain, region, label, prediction, n`. One is a `noun`."""

    def __init__(self, metric: str, counts: pd.DataFrame, noun: str = "domain") -> None:
        self.metric, self.noun, self.by_region = metric, noun, metric == "worst_region_accuracy"
        self.sizes = counts.groupby("domain").n.sum()
        self.scope = NEW_DOMAINS if len(self.sizes) >= LEAST_DOMAINS else THESE_DOMAINS

        # Every class counts equally in macro-F1, so a domain weighs as much as its share of each class.
        shares = counts.n / counts.groupby("label").n.transform("sum").clip(lower=1e-9)
        self._weights = shares.groupby(counts.domain).sum() if metric == "macro_f1" else self.sizes
        regions = counts.groupby("domain").region
        nested = self.by_region and regions.nunique().max() == 1
        self.title = "accuracy" if nested else metrics.TITLES[metric]
        """What the metric is called at a single domain."""
        self._strata = regions.first().to_numpy() if nested else np.zeros(len(self.sizes))
        one = np.eye(len(self.sizes))
        rows = [np.ones(len(one)), one, 1 - one, bootstrap(self._strata)]
        self._counted = pd.DataFrame(np.vstack(rows), columns=self.sizes.index)

    def resample(self, seeds: Sequence[pd.DataFrame]) -> Resampled:
        """From each seed's counts."""
        scores = np.array([metrics.resampled(self.metric, counts, self._counted) for counts in seeds])
        return Resampled(scores, min(map(_domains_in_worst_region, seeds)) if self.by_region else np.inf)

    def spreads(self, found: Resampled) -> list[Spread]:
        """What the luck of the domains adds to the variance of the mean over seeds: under ten, nothing."""
        if self.scope != NEW_DOMAINS:
            return []
        spread = bootstrap_spread(found.draws.mean(axis=0), self._weights, len(set(self._strata)))
        if not self.by_region:
            return [spread]
        # A region of one country is the same in every resampling, and one of three barely varies. So the
        # worst region's domains are taken to differ at least as much as all of the domains do.
        alone = found.alone.mean(axis=0)
        between = float(np.cov(alone[~np.isnan(alone)], aweights=self.sizes[~np.isnan(alone)]))
        return [spread._replace(variance=max(spread.variance, between / found.rests_on))]

    def difference(
        self, gap: Resampled, others: Sequence[Spread] = (), seeds_alone: bool = False
    ) -> Difference:
        """`others` are further sources of variance. With `seeds_alone`, the domains are taken as fixed."""
        interval = over_seeds(gap.whole, [*others, *([] if seeds_alone else self.spreads(gap))])
        return Difference(
            **vars(interval),
            scope=THESE_DOMAINS if seeds_alone else self.scope,
            by_domain=pd.Series(gap.alone.mean(axis=0), self.sizes.index).dropna(),
            without=pd.Series(gap.without.mean(axis=0), self.sizes.index),
            noun=self.noun,
        )


def _domains_in_worst_region(counts: pd.DataFrame) -> float:
    counts = counts[~counts.region.isin(metrics.SKIPPED_REGIONS)]
    right = counts.n * (counts.label == counts.prediction)
    worst = (right.groupby(counts.region).sum() / counts.groupby("region").n.sum()).idxmin()
    return effective_number(counts[counts.region == worst].groupby("domain").n.sum())
