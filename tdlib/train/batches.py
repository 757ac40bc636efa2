"""From rows to augmented batches on the device."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Dataset, Rows
from tdlib.methods import METHODS
from tdlib.settings import Settings
from tdlib.tensors import send

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class Batch(NamedTuple):
    images: Tensor
    """uint8, of shape (N, 3, H, W); or under `probe` their features."""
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

    def one_hot(self, rows: Rows) -> NDArray[np.float32]:
        return (self.labels[rows, None] == np.arange(len(self.dataset.classes))).astype(np.float32)

    def targets(self, rows: Rows) -> Tensor:
        return send(self.one_hot(rows), self.device)

    def augmented(self, rows: Rows, step: int) -> tuple[Tensor, Tensor]:
        if not self.augmentation:
            return self.plain(rows), self.targets(rows)
        rng = np.random.default_rng([self.settings.seed, 3, step])
        return self.augmentation.with_targets(self.plain(rows), self.targets(rows), rows, rng)

    def as_scored(self, rows: Rows) -> Tensor:
        if self.augmentation and METHODS[self.settings.method].at_evaluation:
            return self.augmentation(self.plain(rows), rows, np.random.default_rng(0))
        return self.plain(rows)

    def inputs(self, rows: Rows, step: int) -> tuple[Tensor, Tensor]:
        """What the model trains on, and the targets."""
        return self.augmented(rows, step)

    def for_training(self, parts: list[Rows], step: int) -> Batch:
        rows = np.concatenate(parts)
        domains = send(self.dataset.training_domains[rows], self.device)
        return Batch(*self.inputs(rows, step), domains, [len(part) for part in parts])

    def for_scoring(self, rows: Rows) -> Iterator[Tensor]:
        size = max(self.settings.batch_size, 2**19 // (self.dataset.size[0] * self.dataset.size[1]))
        return self.ahead(self.as_scored, (rows[start : start + size] for start in range(0, len(rows), size)))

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
