"""Classifying the detector's box, as most ecologists do. It is the baseline that Gao et al. lack."""

from numpy.random import Generator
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
