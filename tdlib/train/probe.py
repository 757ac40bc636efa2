"""The probe: a frozen backbone turns each image into features once, and only a head is trained on them."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.augment.build import make_augmentation
from tdlib.data.dataset import Dataset, Rows
from tdlib.settings import Settings
from tdlib.tensors import send
from tdlib.train.batches import Batches
from tdlib.train.feature_cache import FeatureCache

CHUNK = 32
_View = Callable[[Rows], tuple[Tensor, Tensor]]
"""From rows to their images and targets."""


class FeatureBatches(Batches):
    """Batches of features, in place of images.

    Each training image is embedded as it is, and in `views` augmented copies. With probability `p` a step
    shows one of the copies. The copies do not depend on the seed, so all seeds share them.
    """

    def __init__(self, settings: Settings, dataset: Dataset, device: torch.device, precision: str) -> None:
        super().__init__(settings, dataset, device)
        self.works_ahead = False
        self.cache = FeatureCache(settings, dataset.size, device, precision, dataset.store)
        rows = np.concatenate([dataset.rows(split) for split in ["train", *dataset.scored_splits]])
        self.unchanged, _ = self._embed(
            np.sort(rows), lambda some: (self.as_scored(some), self.targets(some))
        )

    @cached_property
    def copies(self) -> tuple[NDArray, NDArray]:
        """The features and the targets of each view (first axis) of each row (second axis)."""
        always = make_augmentation(self.settings.model_copy(update={"p": 1.0}), self.dataset)
        views = []
        for view in range(self.settings.views):
            rows = np.random.default_rng([5, view]).permutation(self.dataset.rows("train"))
            views.append(self._embed(rows, partial(self._copy, always, view)))
        features, targets = map(np.stack, zip(*views, strict=True))
        return features, targets

    def of(self, settings: Settings, dataset: Dataset) -> Batches:
        return FeatureBatches(settings, dataset, self.device, self.cache.precision)

    def inputs(self, rows: Rows, step: int) -> tuple[Tensor, Tensor]:
        features, targets = self.unchanged[rows], self.dataset.one_hot(rows)
        if self.settings.spec.stochastic:
            rng = np.random.default_rng([self.settings.seed, 3, step])
            chosen = rng.random(len(rows)) < (1 if self.settings.p is None else self.settings.p)
            at = rng.integers(self.settings.views, size=chosen.sum()), rows[chosen]
            features[chosen], targets[chosen] = (each[at] for each in self.copies)
        return send(features, self.device), send(targets, self.device)

    def for_scoring(self, rows: Rows) -> Iterator[Tensor]:
        yield send(self.unchanged[rows], self.device)

    def _copy(self, augmentation: Augmentation, view: int, rows: Rows) -> tuple[Tensor, Tensor]:
        """Unless the batch is mixed, an image's draw follows from its row, so that folds share it too."""
        parts = [rows] if augmentation.mixes else np.split(rows, len(rows))
        drawn = [
            augmentation.with_targets(
                self.plain(part), self.targets(part), part, np.random.default_rng([6, view, part[0]])
            )
            for part in parts
        ]
        images, targets = map(torch.cat, zip(*drawn, strict=True))
        return images, targets

    def _embed(self, rows: Rows, view: _View) -> tuple[NDArray, NDArray]:
        """Features and targets, indexed by the dataset's rows."""
        chunks = np.array_split(rows, -(-len(rows) // CHUNK))
        done = []
        # Runs that start together take the chunks in different orders, and so share the work.
        for place in np.random.default_rng().permutation(len(chunks)):
            images, targets = view(chunks[place])
            done.append((chunks[place], self.cache(images), targets.cpu().numpy()))
        order, *parts = map(np.concatenate, zip(*done, strict=True))
        features, weights = (np.zeros((len(self.dataset.table), part.shape[1]), np.float32) for part in parts)
        features[order], weights[order] = parts
        return features, weights
