"""Holding out whole domains for the OOD splits, and whole groups for the ID splits."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tdlib.data.dataset import Dataset
from tdlib.errors import InputError

FOLDS = 3


def usual_folds(domains: int) -> int:
    """The domains take turns, so that each is tested once."""
    return min(domains, FOLDS)


def assign_splits(table: pd.DataFrame, folds: int, fold: int, seed: int) -> pd.Series:
    """A split for each row. Over all the folds, each domain is in `test` once.

    With one fold, a fifth of the images is `test`. Of the domains that are left, if there are three or more,
    a fifth is `val`. Of their groups, if there are five or more, a tenth each is `id_val` and `id_test`.
    """
    labelled = table[table.label >= 0]
    domains = labelled.domain.nunique()
    if domains < 2:
        raise InputError(
            "All images come from one domain. Whether a method helps at a new one can only be measured "
            "on one that training never saw, so two are needed, and five or more are better."
        )
    if folds > domains:
        raise InputError(f"{folds} folds need {folds} domains, and there are {domains}.")
    rng = np.random.default_rng(seed)
    split = pd.Series("train", index=table.index)
    split[table.domain.isin(_parts(labelled.domain, folds if folds > 1 else 5, rng)[fold])] = "test"
    if len(left := labelled.domain[split == "train"]) and left.nunique() >= 3:
        split[table.domain.isin(min(_parts(left, 5, rng), key=lambda part: left.isin(part).sum()))] = "val"

    groups = _inseparable(table)
    if (left := groups[(split == "train") & (table.label >= 0)]).nunique() >= 5:
        id_val, id_test = sorted(_parts(left, 10, rng), key=lambda part: left.isin(part).sum())[:2]
        split[groups.isin(id_val) & (split == "train")] = "id_val"
        split[groups.isin(id_test) & (split == "train")] = "id_test"
    return split.where(table.label >= 0, np.where(split == "train", "background", "unused"))


def resplit(dataset: Dataset, folds: int | None = None, fold: int = 0, seed: int | None = None) -> Dataset:
    """One fold of a dataset. With no number of folds and no seed, one that has its own splits keeps them."""
    if fold >= (folds or dataset.folds):
        raise InputError(f"There is no fold {fold}: {dataset.name} has {folds or dataset.folds}, from 0.")
    if folds is None and seed is None and fold == 0:
        return dataset
    fixed = dataset.fixed_folds.get(folds) if seed is None else None
    folds = folds or dataset.folds
    splits = fixed[fold] if fixed else assign_splits(dataset.table, folds, fold, seed or 0)
    return replace(dataset, table=dataset.table.assign(split=splits), folds=folds)


def all_for_training(dataset: Dataset) -> Dataset:
    table = dataset.table.assign(split=np.where(dataset.table.label >= 0, "train", "background"))
    return replace(dataset, table=table, has_eval_splits=False)


def _inseparable(table: pd.DataFrame) -> pd.Series:
    """Each row's group, or else its image. Those that share a picture count as one."""
    groups = table.group.fillna(table.image) if "group" in table else table.image
    if "picture" not in table:
        return groups
    group, picture = pd.factorize(groups)[0], pd.factorize(table.picture)[0] + len(table)
    links = coo_array((np.ones(len(table)), (group, picture)), shape=(2 * len(table),) * 2)
    return pd.Series(connected_components(links, directed=False)[1][group], index=table.index)


def _parts(names: pd.Series, parts: int, rng: np.random.Generator) -> list[list[str]]:
    """Deal the names out in a random order, each to the part that has the fewest images so far."""
    sizes = names.value_counts().sort_index()
    dealt: list[list[str]] = [[] for _ in range(min(parts, len(sizes)))]
    totals = [0] * len(dealt)
    for name, size in sizes.iloc[rng.permutation(len(sizes))].items():
        smallest = totals.index(min(totals))
        dealt[smallest].append(name)
        totals[smallest] += size
    return dealt
