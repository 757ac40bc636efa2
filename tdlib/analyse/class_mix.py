"""How much of a gain comes from predicting some classes more often, and not from telling them apart better.

A confusion matrix is fixed by its true totals, its predicted totals and its odds ratios. Scaling its rows and
columns changes the totals and keeps the odds ratios, much as moving a classifier's thresholds does.
"""

import numpy as np
import pandas as pd

from tdlib.analyse.domains import Resampled
from tdlib.analyse.scores import Scores, Variant

_ROUNDS = 200
_UNSEEN = 1e-4
"""Added to every count, so that a class which was never predicted can be."""


def remixed(counts: pd.DataFrame, like: pd.DataFrame, each_domain: bool) -> pd.DataFrame:
    """`counts`, scaled to predict each class as often as `like` does: in all, or at each domain.

    This is iterative proportional fitting.
    """
    both = pd.concat([counts, like], keys=[0, 1], names=["side"]).reset_index("side")
    table = both.groupby(["domain", "region", "label", "side", "prediction"]).n.sum()
    table = table.unstack(["side", "prediction"], fill_value=0)
    classes = np.unique(both.prediction)
    cells, wanted = (table[side].reindex(columns=classes, fill_value=0).to_numpy(float) for side in (0, 1))
    pool = pd.factorize(table.index.get_level_values("domain"))[0] * each_domain
    firsts = np.unique(pool, return_index=True)[1]  # Each pool's rows are adjacent.
    true, predicted = cells.sum(axis=1, keepdims=True), np.add.reduceat(wanted, firsts)
    cells = cells + _UNSEEN
    for _ in range(_ROUNDS):
        cells *= (predicted / np.add.reduceat(cells, firsts).clip(1e-300))[pool]
        cells *= true / cells.sum(axis=1, keepdims=True).clip(1e-300)
    fitted = pd.DataFrame(cells, table.index, pd.Index(classes, name="prediction"))
    return fitted.stack().rename("n").reset_index()


def gain_from_mix(scores: Scores, one: Variant, other: Variant, each_domain: bool) -> tuple[float, pd.Series]:
    """The part of `one` minus `other` on `test` that the predicted mix explains: in all, and by domain.

    It is the mean of what `other` gains by taking `one`'s mix, and what `one` loses by taking `other`'s.
    """
    domains, seeds = scores.domains("test"), scores.shared_seeds(one, other)

    def gain(taker: Variant, giver: Variant) -> Resampled:
        counts, like = scores.counts(taker, "test"), scores.counts(giver, "test")
        mixed = domains.resample([remixed(counts[seed], like[seed], each_domain) for seed in seeds])
        return mixed - scores.resampled(taker, "test", seeds)

    twice = gain(other, one) - gain(one, other)
    return float(twice.whole.mean() / 2), pd.Series(twice.alone.mean(axis=0) / 2, domains.sizes.index)
