"""From rows to augmented batches on the device."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from tdlib.augment.base import Augmentation, Rows, send
from tdlib.data.dataset import Dataset
from tdlib.methods import METHODS
from tdlib.settings import Settings

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class Batch(NamedTuple):
    images: Tensor
    """uint8, of shape (N, 3, H, W)."""
    targets: Tensor
    """A probability for each class, of shape (N, classes)."""
    domains: Tensor
    parts: list[int]
    """The sizes of the sampler's parts, in order."""


def make_augmentation(settings: Settings, dataset: Dataset) -> Augmentation | None:
    method = METHODS[settings.method]
    if not method.augmentation:
        return None
    kind = resolve_name(f"tdlib.augment.{method.augmentation}")
    offered = {**settings.model_dump(), "dataset": dataset, **method.arguments}
    return kind(**{name: offered[name] for name in inspect.signature(kind).parameters})


class Batches:
    def __init__(self, settings: Settings, dataset: Dataset, device: torch.device) -> None:
        self.settings, self.dataset, self.device = settings, dataset, device
        self.augmentation = make_augmentation(settings, dataset)
        self.labels, self.workers = dataset.table.label.to_numpy(), max(settings.workers, 1)

    def plain(self, rows: Rows) -> Tensor:
        return send(self.dataset.images(rows, self.workers), self.device)

    def for_training(self, parts: list[Rows], step: int) -> Batch:
        rows = np.concatenate(parts)
        one_hot = self.labels[rows, None] == np.arange(len(self.dataset.classes))
        images, targets = self.plain(rows), send(one_hot.astype(np.float32), self.device)
        if self.augmentation:
            rng = np.random.default_rng([self.settings.seed, 3, step])
            images, targets = self.augmentation.with_targets(images, targets, rows, rng)
        domains = send(self.dataset.training_domains[rows], self.device)
        return Batch(images, targets, domains, [len(part) for part in parts])

    def for_scoring(self, rows: Rows) -> Iterator[Tensor]:
        def read(some: Rows) -> Tensor:
            if self.augmentation and METHODS[self.settings.method].at_evaluation:
                return self.augmentation(self.plain(some), some, np.random.default_rng(0))
            return self.plain(some)

        size = max(self.settings.batch_size, 2**19 // (self.dataset.size[0] * self.dataset.size[1]))
        return self.ahead(read, (rows[start : start + size] for start in range(0, len(rows), size)))

    def ahead(self, make: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> Iterator[_Result]:
        """`map`, kept two results ahead by a thread. MPS allows only one thread."""
        if self.device.type == "mps" or not self.settings.workers:
            yield from map(make, jobs)
            return
        with ThreadPoolExecutor(1) as pool:
            waiting: deque[Future[_Result]] = deque()
            for job in jobs:
                waiting.append(pool.submit(make, job))
                if len(waiting) > 2:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
