"""The rows that a diagnosis looks at, and which of them are held out when. No test row is among them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib.data.dataset import Dataset
from tdlib.errors import InputError

MOST = {("train", "id_val"): 7000, ("val",): 3000}
PARTS, LEAST_IMAGES = 3, 30
Mask = NDArray[np.bool_]


def sample(dataset: Dataset) -> pd.DataFrame:
    """`row, label, domain, region, group, part, turn`, in a random order.

    `part` cuts each domain into thirds, in whole groups. `turn` says when the row's domain is held out, and
    is -1 for never. A `val` split that was given is the only turn. Where there is none, or it was only drawn,
    all of the domains take turns, which tells more.
    """
    whole = dataset.table.assign(row=dataset.table.index, group=dataset.groups)
    if "group" not in dataset.table and "picture" in whole:
        whole["group"] = whole.picture
    sides = [whole[whole.split.isin(each)].sample(frac=1, random_state=0)[:n] for each, n in MOST.items()]
    if not len(dataset.rows("train")):
        raise InputError("There are no training images to diagnose.")
    table = pd.concat(sides).sample(frac=1, random_state=0, ignore_index=True)
    table["label"], table["group"] = pd.factorize(table.label)[0], pd.factorize(table.group)[0]
    if dataset.metric != "worst_region_accuracy":
        table["region"] = "all"
    groups = table.drop_duplicates("group").sort_values("domain", kind="stable").group
    table["part"] = pd.Index(groups).get_indexer(table.group) % PARTS
    if dataset.folds == 1 and (table.split == "val").any():
        table["turn"] = np.where(table.split == "val", 0, -1)
    else:
        domains = table.domain.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
        table["turn"] = domains.get_indexer(table.domain) % PARTS if len(domains) > 1 else -1
    return table[["row", "label", "domain", "region", "group", "part", "turn"]]


def turns(table: pd.DataFrame) -> list[int]:
    """With one domain, there is one turn, in which nothing is held out."""
    return list(range(max(table.turn.max(), 0) + 1))


def fits(table: pd.DataFrame, turn: int | None = None) -> Iterator[tuple[Mask, pd.DataFrame]]:
    """For each part, the rows to fit on, and those to score: that part's, and the turn's own as `held_out`.

    A row that is not held out is scored only if the fit saw its domain, since it would be OOD otherwise.
    """
    table = table.assign(held_out=table.turn == turn)
    for part in range(PARTS):
        fitted = ~table.held_out & (table.part != part)
        scored = table.held_out | (~fitted & table.domain.isin(table.domain[fitted]))
        if table.label[fitted].nunique() > 1 and scored.any():
            yield fitted.to_numpy(), table[scored].assign(part=part)
