"""LISA (Yao et al.): mixing with an image of the same label from another domain."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.augment.mixing import cut_mix, mix_up
from tdlib.data.dataset import Dataset, Rows
from tdlib.tensors import send


class Partners:
    """Draws, for each row, a training row with its label and another domain; -1 if there is none."""

    def __init__(self, dataset: Dataset) -> None:
        # Sorted by label and then domain, the partners are the label's block less the row's own block.
        self.stride = dataset.training_domains.max() + 2
        self.keys = dataset.table.label.to_numpy() * self.stride + dataset.training_domains + 1
        train = dataset.rows("train")
        self.train = train[np.argsort(self.keys[train], kind="stable")]
        self.sorted_keys = self.keys[self.train]

    def __call__(self, rows: Rows, rng: Generator) -> Rows:
        key = self.keys[rows]
        first = key - key % self.stride
        start, same, past, end = np.searchsorted(self.sorted_keys, [first, key, key + 1, first + self.stride])
        count = (end - start) - (past - same)
        place = start + rng.integers(np.maximum(count, 1))
        place += np.where(place >= same, past - same, 0)
        return np.where(count > 0, self.train.take(place, mode="clip"), -1)


class Lisa(Augmentation):
    """`mix` is `mixup` or `cutmix`. The label stays, since both images have it."""

    needs_rows = True

    def __init__(self, dataset: Dataset, mix: str = "cutmix", alpha: float = 2.0, p: float = 1.0) -> None:
        super().__init__(p)
        self.dataset, self.partners, self.alpha = dataset, Partners(dataset), alpha
        self.size, self.mix = dataset.size, mix
        self.mixer = {"mixup": mix_up, "cutmix": cut_mix}[mix]

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        partners = self.partners(rows[chosen], rng)
        others = send(self.dataset.images(partners[partners >= 0]), images.device)
        self.mixer(images, chosen[partners >= 0], others, rng.beta(self.alpha, self.alpha, len(others)), rng)
