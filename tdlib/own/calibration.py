"""From a model's outputs at held-out domains to confidences, and to the images that need a second look."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, ndtri, softmax, stdtrit

TARGET = 0.9
"""The accuracy that unreviewed labels are to have, unless the user sets another."""
_SURE = 0.975
_THRESHOLDS = np.append(np.linspace(0, 0.99, 100), [0.995, 0.999])
_PARTS = 5


def pool(logits: NDArray, groups: ArrayLike) -> NDArray:
    """Each image gets its group's mean probabilities, as logits. A blank group is the image alone."""
    names = pd.Series(groups).fillna("").to_numpy()
    chances = softmax(logits, axis=1)
    pooled = pd.DataFrame(chances).groupby(names).transform("mean").to_numpy()
    return np.log(np.where((names == "")[:, None], chances, pooled).clip(1e-30))


def fit_temperature(logits: NDArray, labels: NDArray) -> float:
    """The number to divide logits by that makes the true labels likeliest."""

    def loss(power: float) -> float:
        return -log_softmax(logits / np.exp(power), axis=1)[np.arange(len(labels)), labels].mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))


def _bins(confidence: ArrayLike) -> NDArray:
    return np.searchsorted(_THRESHOLDS, confidence, side="right") - 1


def _assured(held_out: pd.DataFrame) -> NDArray:
    """For each threshold, the low end of the 95% interval of the accuracy above it.

    `held_out` has `domain`, `confidence`, `right` and `seed`. An image counts once, however many seeds
    scored it. Of two intervals the lower counts: Wilson's over images, and Student's over domains.
    """
    domains = pd.factorize(held_out.domain)[0]
    tables = np.zeros((2, len(_THRESHOLDS), domains.max() + 1))
    for table, weights in zip(tables, (1, held_out.right.to_numpy(float)), strict=True):
        np.add.at(table, (_bins(held_out.confidence), domains), weights / held_out.seed.nunique())
    sizes, hits = tables[:, ::-1].cumsum(axis=1)[:, ::-1]
    n, used, z = sizes.sum(axis=1).clip(1e-9), (sizes > 0).sum(axis=1), ndtri(_SURE)
    share = (hits.sum(axis=1) / n).clip(0, 1)
    wilson = (share + z**2 / 2 / n - z * np.sqrt((share * (1 - share) + z**2 / 4 / n) / n)) / (1 + z**2 / n)
    freedom = (used - 1).clip(1)
    spread = np.sqrt(((hits - share[:, None] * sizes) ** 2).sum(axis=1) * used / freedom) / n
    return np.minimum(wilson, share - stdtrit(freedom, _SURE) * spread)


def threshold(held_out: pd.DataFrame, target: float) -> float:
    """The lowest confidence above which the accuracy's whole interval clears the target; or else infinity."""
    return float(_THRESHOLDS[_assured(held_out) >= target].min(initial=np.inf))


def cross_check(held_out: pd.DataFrame, confidences: Callable[[NDArray], ArrayLike]) -> NDArray:
    """The highest target at which each label goes unreviewed, by a threshold that other domains set.

    `confidences` gives every row's, from a temperature that is fitted on the rows it is given alone.
    """
    parts, cleared = pd.factorize(held_out.domain, sort=True)[0] % _PARTS, np.zeros(len(held_out))
    for part in np.unique(parts) if parts.any() else ():
        others = parts != part
        table = held_out.assign(confidence=confidences(others))
        cleared[~others] = np.maximum.accumulate(_assured(table[others]))[_bins(table.confidence[~others])]
    return cleared


class Policy(NamedTuple):
    """Leave a label unreviewed if its confidence is at least `threshold`."""

    target: float
    proposed: float
    """The threshold that the held-out domains give, before it is checked."""
    share: float
    """Of the held-out images, the share that reaches it."""
    checked: float
    """The accuracy of unreviewed labels, at domains that set neither their threshold nor its temperature."""
    checked_share: float

    @property
    def met(self) -> bool:
        return bool(np.isfinite(self.proposed) and self.checked >= self.target)

    @property
    def threshold(self) -> float:
        return self.proposed if self.met else np.inf

    def text(self, domains: str) -> str:
        goal, right = f"{100 * self.target:g}% accuracy", f"{self.checked:.1%} of the unreviewed labels"
        found = f"At {domains} that did not set their threshold, {right} were right"
        if self.met:
            rule = f"For {goal}, labels with a confidence under {self.threshold:g} need review."
            rule = rule if self.threshold else f"For {goal}, every confidence is high enough."
            return f"{rule} That leaves about {self.share:.0%} unreviewed. {found}, so the target was met."
        found += f". That falls short of {goal}"
        if np.isnan(self.checked):
            found = f"There are too few {domains} to check a threshold for {goal} on others"
        if np.isinf(self.proposed):
            found = f"No confidence is high enough for {goal}"
        return f"{found}, so every label needs review."


def policy(held_out: pd.DataFrame, target: float = TARGET) -> Policy:
    """The rows that are `final` set the threshold, and those with a `cleared` target check the setting."""
    setting, checking = held_out[held_out.final], held_out.dropna(subset="cleared")
    least, kept = threshold(setting, target), checking.cleared >= target
    share = (setting.confidence >= least).mean()
    return Policy(target, least, share, checking.right[kept].mean(), kept.mean())


def accuracy_by_share(held_out: pd.DataFrame) -> pd.Series:
    """The accuracy of the surest images, for each share of them from 2% up."""
    right = held_out.sort_values("confidence", ascending=False, kind="stable").right.to_numpy(float)
    counts = np.unique(np.ceil(np.linspace(0.02, 1, 99) * len(right)).astype(int).clip(1, len(right)))
    return pd.Series(right.cumsum()[counts - 1] / counts, counts / len(right))
