"""From rows to augmented batches on the device."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from tdlib.augment.build import make_augmentation
from tdlib.data.dataset import Dataset, Rows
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
    small: Tensor | None = None
    """SwAV's small crops."""

    @property
    def cost(self) -> float:
        """In whole images. A small crop counts by its area."""
        return len(self.images) + (0 if self.small is None else self.small.numel() / self.images[0].numel())


class Batches:
    def __init__(self, settings: Settings, dataset: Dataset, device: torch.device) -> None:
        self.settings, self.dataset, self.device = settings, dataset, device
        # MPS allows only one thread, and a user's code may draw from the generator that dropout uses.
        custom = any(part.source and part.augmentation for part in settings.spec.parts)
        self.works_ahead = settings.workers > 0 and device.type != "mps" and not custom
        self.workers = max(settings.workers, 1)

    @cached_property
    def augmentation(self) -> Any:
        return make_augmentation(self.settings, self.dataset)

    @cached_property
    def at_evaluation(self) -> Any:
        return make_augmentation(self.settings, self.dataset, scoring=True)

    def of(self, settings: Settings, dataset: Dataset) -> "Batches":
        """Batches of the same kind, of other images."""
        return Batches(settings, dataset, self.device)

    @cached_property
    def _on_card(self) -> Tensor | None:
        """The decoded images, if they take up at most a hundredth of a GPU's memory."""
        if self.device.type != "cuda" or (pixels := self.dataset.stored.get("images")) is None:
            return None
        fits = pixels.nbytes <= torch.cuda.get_device_properties(self.device).total_memory / 100
        return torch.tensor(pixels, device=self.device) if fits else None

    def plain(self, rows: Rows) -> Tensor:
        if self._on_card is not None:
            return self._on_card[send(rows, self.device)]
        return send(self.dataset.images(rows, self.workers), self.device)

    def targets(self, rows: Rows) -> Tensor:
        return send(self.dataset.one_hot(rows), self.device)

    def augmented(self, rows: Rows, step: int) -> tuple[Tensor, Tensor]:
        if self.augmentation is None:
            return self.plain(rows), self.targets(rows)
        rng = np.random.default_rng([self.settings.seed, 3, step])
        return self.augmentation.with_targets(self.plain(rows), self.targets(rows), rows, rng)

    def as_scored(self, rows: Rows) -> Tensor:
        if self.at_evaluation is None:
            return self.plain(rows)
        rng = np.random.default_rng(0)
        return self.at_evaluation.with_targets(self.plain(rows), self.targets(rows), rows, rng)[0]

    def inputs(self, rows: Rows, step: int) -> tuple[Tensor, Tensor]:
        """What the model trains on, and the targets."""
        return self.augmented(rows, step)

    def for_training(self, parts: list[Rows], step: int) -> Batch:
        rows = np.concatenate(parts)
        domains = send(self.dataset.training_domains[rows], self.device)
        return Batch(*self.inputs(rows, step), domains, [len(part) for part in parts])

    def in_blocks(self, sample: Callable[[int], list[Rows]]) -> Callable[[int], Batch] | None:
        """From a step to its batch, which is cut from one that is made for `batches_at_once` steps.

        None where each is made by itself, as it must be if its images are mixed or joined by others.
        """
        count, labelled = self.settings.batches_at_once, self.settings.spec.collate == "labelled"
        if count == 1 or not labelled or getattr(self.augmentation, "mixes", False):
            return None

        @lru_cache(1)
        def block(first: int) -> list[Batch]:
            drawn = [sample(step) for step in range(first, first + count)]
            whole = self.for_training([rows for parts in drawn for rows in parts], first)
            cut = (each.chunk(count) for each in (whole.images, whole.targets, whole.domains))
            return list(map(Batch, *cut, ([len(rows) for rows in parts] for parts in drawn)))

        return lambda step: block(step - (step - 1) % count)[(step - 1) % count]

    @property
    def scoring_size(self) -> int:
        pixels = 2**19 if self.device.type == "cpu" else 2**23  # A CPU is fastest on what fits in its cache.
        return max(self.settings.batch_size, pixels // (self.dataset.size[0] * self.dataset.size[1]))

    def for_scoring(self, rows: Rows) -> Iterator[Tensor]:
        size = self.scoring_size
        return self.ahead(self.as_scored, (rows[start : start + size] for start in range(0, len(rows), size)))

    def ahead(self, make: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> Iterator[_Result]:
        """`map`, kept two results ahead by a thread."""
        if not self.works_ahead:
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
