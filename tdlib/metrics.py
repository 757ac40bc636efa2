"""The metrics, as WILDS defines them.

All but AUROC are computed from counts of (domain, region, label, prediction), so that a bootstrap over
domains is a product of matrices.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

TITLES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "worst_region_accuracy": "worst-region accuracy",
    "auroc": "AUROC",
}
SKIPPED_REGIONS = ("Other", "")


def accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    return score("accuracy", _counts(y_true, y_pred))


def macro_f1(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean F1 of the classes that `y_true` holds. A class that is only predicted is left out."""
    return score("macro_f1", _counts(y_true, y_pred))


def worst_region_accuracy(y_true: ArrayLike, y_pred: ArrayLike, regions: ArrayLike) -> float:
    """The lowest accuracy of any region but "Other"."""
    return score("worst_region_accuracy", _counts(y_true, y_pred).assign(region=np.asarray(regions)))


def auroc(y_true: ArrayLike, probabilities: ArrayLike) -> float:
    """The chance that an image of a class outranks one of another, averaged over the classes present.

    It looks at the order of each column of `probabilities` alone, so a shifted threshold does not lower it.
    """
    true, areas = np.asarray(y_true), []
    for label in np.unique(true):
        ranks = pd.Series(np.asarray(probabilities)[:, label]).rank().to_numpy()[true == label]
        others = len(true) - len(ranks)
        areas.append((ranks.mean() - (len(ranks) + 1) / 2) / others if others else np.nan)
    return float(np.mean(areas))


def score(metric: str, counts: pd.DataFrame) -> float:
    """`counts` has `label`, `prediction` and `n`, and for the worst region `region`."""
    return float(resampled(metric, counts.assign(domain=0), pd.DataFrame({0: [1]}))[0])


def resampled(metric: str, counts: pd.DataFrame, draws: pd.DataFrame) -> NDArray[np.float64]:
    """The metric for each row of `draws`, which says how many times to count each domain."""
    domain, right = draws.columns.get_indexer(counts.domain), (counts.label == counts.prediction).to_numpy()

    def totals(key: pd.Series, categories: pd.Index, only: NDArray | bool = True) -> NDArray[np.float64]:
        category, table = categories.get_indexer(key), np.zeros((draws.shape[1], len(categories) + 1))
        np.add.at(table, (domain, category), counts.n.to_numpy() * only)  # Other keys go to the last column.
        return draws.to_numpy() @ table[:, :-1]

    if metric == "worst_region_accuracy":
        regions = pd.Index(counts.region[~counts.region.isin(SKIPPED_REGIONS)].unique())
        size, hits = totals(counts.region, regions), totals(counts.region, regions, right)
        by_region = np.where(size > 0, hits / size.clip(1), np.nan)
        return np.fmin.reduce(by_region, axis=1, initial=np.nan)
    classes = pd.Index(counts.label.unique())
    size, hits = totals(counts.label, classes), totals(counts.label, classes, right)
    if metric == "accuracy":
        return hits.sum(axis=1) / size.sum(axis=1).clip(1)
    f1 = 2 * hits / (size + totals(counts.prediction, classes)).clip(1)
    return f1.sum(axis=1) / (size > 0).sum(axis=1).clip(1)


def _counts(y_true: ArrayLike, y_pred: ArrayLike) -> pd.DataFrame:
    true, predicted = np.asarray(y_true), np.asarray(y_pred)
    if true.ndim != 1 or true.shape != predicted.shape or not len(true):
        raise ValueError(
            f"Expected two lists of labels of one length, got {true.shape} and {predicted.shape}."
        )
    return pd.DataFrame({"label": true, "prediction": predicted, "n": 1})
