"""The ablation that keeps the animal and nothing else."""

from numpy.random import Generator
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Dataset, Rows
from tdlib.tensors import each_piece, send, to_bytes


def black_out(images: Tensor, foregrounds: Tensor) -> Tensor:
    """Black wherever the foreground is 0. A frame with no detection is black all over."""
    return to_bytes(images.float().mul_(foregrounds.float().div_(255)))


class ForegroundOnly(Augmentation):
    """Blacks out every background. It is applied in evaluation too."""

    needs_rows = True

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.dataset, self.size = dataset, dataset.size

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        foregrounds = send(self.dataset.foregrounds(rows[chosen]), images.device)
        each_piece(images, chosen, lambda some, at: black_out(some, foregrounds[at]))
