"""Classifying the detector's box, as most ecologists do. It is the baseline that Gao et al. lack."""

import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Dataset, Rows
from tdlib.tensors import send


class Crop(Augmentation):
    """Replaces each frame with the part around its boxes, cut from the file at full size.

    It is applied in evaluation too. A frame with no box stays whole.
    """

    needs_rows = True

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.dataset, self.size = dataset, dataset.size

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        images[send(chosen, images.device)] = send(self.dataset.crops(rows[chosen]), images.device)


class CropAndFrame(Crop):
    """The crop and the whole frame, as six channels. With no box the model still has the frame."""

    def __call__(self, images: Tensor, rows: ArrayLike | None = None, rng: Generator | None = None) -> Tensor:
        return torch.cat([super().__call__(images, rows, rng), images], dim=-3)
