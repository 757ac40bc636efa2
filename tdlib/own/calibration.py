"""From a model's outputs at held-out domains to confidences, and to the images that need a second look."""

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


def threshold(held_out: pd.DataFrame, target: float) -> float:
    """The lowest confidence above which the accuracy's 95% interval clears the target; or else infinity.

    `held_out` has `domain`, `confidence`, `right` and `seed`. An image counts once, however many seeds
    scored it. Two intervals must clear it: Wilson's over images, and Student's over domains.
    """
    bins = np.searchsorted(_THRESHOLDS, held_out.confidence, side="right") - 1
    domains = pd.factorize(held_out.domain)[0]
    tables = np.zeros((2, len(_THRESHOLDS), domains.max() + 1))
    for table, weights in zip(tables, (1, held_out.right.to_numpy(float)), strict=True):
        np.add.at(table, (bins, domains), weights / held_out.seed.nunique())
    sizes, hits = tables[:, ::-1].cumsum(axis=1)[:, ::-1]
    n, used, z = sizes.sum(axis=1).clip(1e-9), (sizes > 0).sum(axis=1), ndtri(_SURE)
    share = (hits.sum(axis=1) / n).clip(0, 1)
    wilson = (share + z**2 / 2 / n - z * np.sqrt((share * (1 - share) + z**2 / 4 / n) / n)) / (1 + z**2 / n)
    freedom = (used - 1).clip(1)
    spread = np.sqrt(((hits - share[:, None] * sizes) ** 2).sum(axis=1) * used / freedom) / n
    enough = np.minimum(wilson, share - stdtrit(freedom, _SURE) * spread) >= target
    return float(_THRESHOLDS[enough.argmax()]) if enough.any() else np.inf


class Policy(NamedTuple):
    """Leave a label unreviewed if its confidence is at least `threshold`."""

    target: float
    threshold: float
    share: float
    """Of the held-out images, the share that this leaves unreviewed."""
    checked: float
    """The accuracy of unreviewed labels, where each domain's threshold was set on other domains alone."""
    checked_share: float

    @property
    def met(self) -> bool:
        return bool(np.isfinite(self.threshold) and self.checked >= self.target)

    def text(self, places: str) -> str:
        goal = f"{100 * self.target:g}% accuracy"
        if np.isinf(self.threshold):
            return f"No confidence is high enough for {goal} at new {places}, so every label needs review."
        opening = (
            f"For {goal}, labels with a confidence under {self.threshold:g} need review. That leaves about "
            f"{self.share:.0%} unreviewed."
        )
        if np.isnan(self.checked):
            return f"{opening} There are too few {places} to check this on others, so it may not hold."
        return (
            f"{opening} At {places} that did not set their threshold, {self.checked:.1%} of the unreviewed "
            f"labels were right, so the target {'was met' if self.met else 'was NOT met, and may not hold'}."
        )


def policy(held_out: pd.DataFrame, target: float = TARGET) -> Policy:
    least = threshold(held_out, target)
    parts = pd.factorize(held_out.domain, sort=True)[0] % _PARTS
    kept = np.zeros(len(held_out), bool)
    for part in np.unique(parts) if parts.any() else ():
        own = parts == part
        kept[own] = held_out.confidence[own] >= threshold(held_out[~own], target)
    return Policy(
        target, least, (held_out.confidence >= least).mean(), held_out.right[kept].mean(), kept.mean()
    )


def accuracy_by_share(held_out: pd.DataFrame) -> pd.Series:
    """The accuracy of the surest images, for each share of them from 2% up."""
    right = held_out.sort_values("confidence", ascending=False, kind="stable").right.to_numpy(float)
    counts = np.unique(np.ceil(np.linspace(0.02, 1, 99) * len(right)).astype(int).clip(1, len(right)))
    return pd.Series(right.cumsum()[counts - 1] / counts, counts / len(right))
