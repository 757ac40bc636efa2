"""Which rows make up each step's batch. That depends on the seed and the step alone."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from tdlib.data.dataset import Dataset, Rows
from tdlib.settings import Settings
from tdlib.train.schedule import Schedule

Sampler = Callable[[int], list[Rows]]
"""From a step to its batch, in parts. A sampler that goes by domain gives a part for each."""


def shuffled(dataset: Dataset, settings: Settings, schedule: Schedule) -> Sampler:
    train = dataset.rows("train")

    @lru_cache(2)
    def order(epoch: int) -> Rows:
        permuted = np.random.default_rng([settings.seed, 0, epoch]).permutation(train)
        return np.resize(permuted, (schedule.per_epoch, settings.batch_size))

    return lambda step: [order((step - 1) // schedule.per_epoch)[(step - 1) % schedule.per_epoch]]


def by_domain(dataset: Dataset, settings: Settings, schedule: Schedule) -> Sampler:
    """Distinct domains, chosen uniformly, share the batch equally."""
    domains = _rows_of_each_domain(dataset)
    count = min(settings.hparam("domains_per_batch"), len(domains))
    sizes = [len(part) for part in np.array_split(range(settings.batch_size), count)]

    def sample(step: int) -> list[Rows]:
        rng = np.random.default_rng([settings.seed, 1, step])
        chosen = rng.choice(len(domains), count, replace=False)
        return [_draw(domains[domain], size, rng) for domain, size in zip(chosen, sizes, strict=True)]

    return sample


def balanced(dataset: Dataset, settings: Settings, schedule: Schedule) -> Sampler:
    """Rows drawn with replacement, each weighted by one over its domain's size, so domains count equally."""
    if settings.domains_per_batch:
        return by_domain(dataset, settings, schedule)
    domains = _rows_of_each_domain(dataset)

    def sample(step: int) -> list[Rows]:
        rng = np.random.default_rng([settings.seed, 1, step])
        drawn, sizes = np.unique(rng.integers(len(domains), size=settings.batch_size), return_counts=True)
        return [rng.choice(domains[domain], size) for domain, size in zip(drawn, sizes, strict=True)]

    return sample


def domain_by_domain(dataset: Dataset, settings: Settings, schedule: Schedule) -> Sampler:
    """Shuffled in the warm-up. After it a batch is from one domain, and an inner loop's domains differ."""
    domains, warm = _rows_of_each_domain(dataset), shuffled(dataset, settings, schedule)

    def sample(step: int) -> list[Rows]:
        if step <= schedule.warmup:
            return warm(step)
        loop, place = divmod(step - schedule.warmup - 1, settings.hparam("inner_steps"))
        domain = np.random.default_rng([settings.seed, 2, loop]).permutation(len(domains))[
            place % len(domains)
        ]
        return [_draw(domains[domain], settings.batch_size, np.random.default_rng([settings.seed, 1, step]))]

    return sample


def _rows_of_each_domain(dataset: Dataset) -> list[Rows]:
    train = pd.Series(dataset.rows("train"))
    return [rows.to_numpy() for _, rows in train.groupby(dataset.training_domains[train])]


def _draw(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    return rng.choice(rows, size, replace=len(rows) < size)
