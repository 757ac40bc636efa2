"""How well some measures tell the domain, or the label, of images that they were not fitted on.

The unit is skill: how much more often a pair of images is put in the right order than in the wrong one, which
is 2 × AUROC − 1. It is 0 for chance, 1 for a perfect rule, and below 0 for one that has turned round.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib.diagnose.features import Measures
from tdlib.diagnose.sample import LEAST_IMAGES, fits, turns

_LEAST_OF_A_CLASS, _DRAWN_OF_A_CLASS = 8, 200
_LEAST_SHORTCUT, _ERRORS = 0.2, 2.5


def skills_within(table: pd.DataFrame, measures: Measures, told: str, within: str) -> pd.Series:
    """At telling the domain among images of one label, or the reverse. So neither passes for the other."""
    if not (parts := list(fits(table))) or len(table) < LEAST_IMAGES:
        return pd.Series(np.nan, list(measures))
    targets, strata = pd.get_dummies(table[told], dtype=float).values, pd.factorize(table[within])[0]
    scored = pd.concat(rows for _, rows in parts)

    def centred(values: NDArray) -> NDArray:
        return values - (_sums(values, strata) / np.bincount(strata)[:, None])[strata]

    def skill(values: NDArray) -> float:
        x, y = centred(values), centred(targets)
        scores = [_ridge(x, y, fitted, rows.index) for fitted, rows in parts]
        apart = scored.part.values * len(table) + strata[scored.index]  # Each fit has a scale of its own.
        return _skill(np.concatenate(scores), targets[scored.index], pd.factorize(apart)[0])

    return pd.Series({name: skill(values) for name, values in measures.items()}, dtype=float)


def label_skills(table: pd.DataFrame, measures: Measures) -> pd.DataFrame:
    """Of a rule that is fitted on the training domains: in `training`, and in `validation`.

    Both are scored on equal numbers of the same classes, so that a change of mix is no `shortcut`. That is a
    measure which loses over half of its skill, and more than a useless rule would by chance.
    """
    targets, found, errors = pd.get_dummies(table.label, dtype=float).values, [], []
    for fitted, rows in (fit for turn in turns(table) for fit in fits(table, turn)) if measures else ():
        counts = rows.groupby(["label", "held_out"]).group.agg(["size", "nunique"]).unstack()
        if len(counts := counts[(counts["size"] >= _LEAST_OF_A_CLASS).all(axis=1)]) < 2:
            continue
        errors.append(2 / len(counts) * np.sqrt(np.sum(1 / counts["nunique"].values) / 3))
        classes = rows[rows.label.isin(counts.index)].groupby(["held_out", "label"])
        drawn = classes.sample(_DRAWN_OF_A_CLASS, replace=True, random_state=0)
        for held_out, some in drawn.groupby("held_out").groups.items():
            for name, values in measures.items():
                skill = _skill(_ridge(values, targets, fitted, some), targets[some], np.zeros(len(some), int))
                found.append({"name": name, "validation" if held_out else "training": skill})
    every = pd.DataFrame(found, columns=["name", "training", "validation"])
    skills = every.groupby("name").mean().reindex(list(measures)).astype(float)
    least = np.maximum(skills.training / 2, _ERRORS * np.mean(errors or 0))
    return skills.assign(
        shortcut=(skills.training >= _LEAST_SHORTCUT) & (skills.training - skills.validation > least)
    )


def bent(values: NDArray) -> NDArray:
    """With a bend at each quartile, so that a linear rule can pick out middling values too."""
    return np.hstack([values, *(np.abs(values - knot) for knot in np.quantile(values, [0.25, 0.5, 0.75], 0))])


def _ridge(values: NDArray, targets: NDArray, fitted: NDArray, scored: pd.Index) -> NDArray:
    """A ridge regression's outputs. Its penalty grows with the number of measures."""
    x = values[fitted].astype(float)
    centre, scale = x.mean(axis=0), x.std(axis=0) + 1e-6
    x = (x - centre) / scale
    weights = np.linalg.solve(x.T @ x + 0.1 * x.shape[1] * np.eye(x.shape[1]), x.T @ targets[fitted])
    return ((values[scored] - centre) / scale @ weights).round(9)


def _skill(scores: NDArray, targets: NDArray, strata: NDArray) -> float:
    """Each column's own images against the others of their stratum, pooled as van Elteren's test does."""
    ranks = pd.DataFrame(scores).groupby(strata).rank().values
    own, size = _sums(targets, strata), np.bincount(strata)[:, None]
    pairs = (own * (size - own) / (size + 1)).sum()
    return float((2 * _sums(ranks * targets, strata) / (size + 1) - own).sum() / pairs) if pairs else np.nan


def _sums(values: NDArray, strata: NDArray) -> NDArray:
    np.add.at(sums := np.zeros((strata.max() + 1, values.shape[1])), strata, values)
    return sums
