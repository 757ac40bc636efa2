"""Cutout (DeVries and Taylor), and Gao et al.'s version that spares the animal."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.boxes import Box
from tdlib.data.dataset import Dataset, Rows
from tdlib.tensors import send

FILL = np.array([125, 123, 114], np.uint8)


def draw_square(width: int, height: int, boxes: Sequence[Box], rng: Generator) -> tuple[slice, slice]:
    """A square's rows and columns. It is drawn again until it hides at most half of every box."""
    while True:
        side = rng.uniform(0, 0.5) * width
        x, y = rng.random(2) * np.maximum([width - side / 2, height - side / 2], 0)
        left, top, right, bottom = int(x), int(y), min(int(x + side), width), min(int(y + side), height)
        hidden = [
            overlap(left / width, right / width, x, w) * overlap(top / height, bottom / height, y, h)
            for x, y, w, h in boxes
        ]
        if max(hidden, default=0) <= 0.5:
            return slice(top, bottom), slice(left, right)


def overlap(low: float, high: float, start: float, length: float) -> float:
    """The share of a box's side that lies between `low` and `high`."""
    return max(min(high, start + length) - max(low, start), 0) / length if length else 0


class Cutout(Augmentation):
    """Greys out a square. With `box_aware`, it reads the animals' boxes from `dataset`."""

    flips = True

    def __init__(self, dataset: Dataset | None = None, box_aware: bool = False, p: float = 1.0) -> None:
        super().__init__(p)
        if box_aware and dataset is None:
            raise ValueError("A box-aware Cutout needs the dataset.")
        self.dataset = dataset if box_aware else None
        self.box_aware = self.needs_rows = box_aware

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        fill, (height, width) = send(FILL, images.device)[:, None, None], images.shape[-2:]
        for place in chosen:
            down, across = draw_square(
                width, height, self.dataset.boxes(rows[place]) if self.dataset else [], rng
            )
            images[place, :, down, across] = fill
