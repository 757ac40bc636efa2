"""Giving a dataset the images without labels that Noisy Student and SwAV learn from."""

import hashlib
from dataclasses import replace

import pandas as pd

from tdlib.data.dataset import Dataset, Unlabelled


def with_unlabelled(dataset: Dataset, half: int = 0) -> Dataset:
    """The dataset with its `unlabelled` opened. That is a dataset of its own, which holds no label.

    A `transductive` one gives up one `half`, 0 or 1, of its test groups, and then scores only the other.
    Two runs therefore score every test image between them, and neither has seen an image that it scores.
    """
    if dataset.unlabelled:
        return dataset
    table = dataset.table
    if dataset.read_unlabelled:
        found = dataset.read_unlabelled()
    else:
        hidden = dataset.groups.isin(_test_groups(dataset)[half::2]) & (table.split == "test")
        found = Unlabelled(table[hidden], dataset.read_image, dataset.content)
        table = table.assign(split=table.split.mask(hidden, "unused"), label=table.label.mask(hidden, -1))
    rows = found.table[["image", "domain"]].assign(label=-1, split="train").reset_index(drop=True)
    facts = dataset.name, dataset.kind, dataset.evidence, dataset.metric, dataset.classes, dataset.size
    unlabelled = Dataset(*facts, rows, found.read_image, found.content, has_eval_splits=False)
    return replace(dataset, table=table, unlabelled=unlabelled)


def _test_groups(dataset: Dataset) -> pd.Series:
    """Domain after domain, so that each half has some of each. Within one, hashes shuffle them."""
    test = dataset.table.assign(group=dataset.groups).loc[dataset.rows("test")].drop_duplicates("group")
    order = [hashlib.sha256(name.encode()).hexdigest() for name in test.group]
    return test.assign(order=order).sort_values(["domain", "order"]).group
