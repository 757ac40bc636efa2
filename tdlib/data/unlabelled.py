"""Giving a dataset the images without labels that Noisy Student and SwAV learn from."""

import hashlib
from dataclasses import replace
from functools import lru_cache

import pandas as pd

from tdlib.data import store
from tdlib.data.dataset import Dataset, Unlabelled


@lru_cache(16)
def with_unlabelled(dataset: Dataset, half: int = 0) -> Dataset:
    """The dataset with its `unlabelled` opened. That is a dataset of its own, which holds no label.

    One that `transductive` gives up one `half`, 0 or 1, of its test groups, and then scores only the other.
    Two runs therefore score every test image between them, and neither has seen an image that it scores.
    """
    table = dataset.table
    if dataset.read_unlabelled:
        found = dataset.read_unlabelled()
    else:
        hidden = dataset.groups.isin(_test_groups(dataset)[half::2]) & (table.split == "test")
        found = Unlabelled(table[hidden], dataset.read_image, dataset.content)
        table = table.assign(split=table.split.mask(hidden, "unused"), label=table.label.mask(hidden, -1))
    rows = found.table[["image", "domain"]].assign(label=-1, split="train").reset_index(drop=True)
    unlabelled = Dataset(
        **{
            fact: getattr(dataset, fact) for fact in ("name", "kind", "evidence", "metric", "classes", "size")
        },
        table=rows,
        read_image=found.read_image,
        content=found.content,
        has_eval_splits=False,
    )
    unlabelled = store.attach(unlabelled, dataset.store) if dataset.store else unlabelled
    return replace(dataset, table=table, unlabelled=unlabelled)


def _test_groups(dataset: Dataset) -> pd.Series:
    """Domain after domain, so that each half has some of each. Within one, hashes shuffle them."""
    test = dataset.table.assign(group=dataset.groups).loc[dataset.rows("test")].drop_duplicates("group")
    order = [hashlib.sha256(name.encode()).hexdigest() for name in test.group]
    return test.assign(order=order).sort_values(["domain", "order"]).group
