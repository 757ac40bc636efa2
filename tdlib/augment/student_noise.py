"""The noise on Noisy Student's images, as WILDS draws it."""

from numpy.random import Generator
from torch import Tensor

from tdlib.augment.cutout import Cutout
from tdlib.augment.randaugment import RandAugment
from tdlib.data.dataset import Rows


class StudentNoise(RandAugment):
    """RandAugment, and then Cutout."""

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        super().change(images, chosen, rows, rng)
        Cutout().change(images, chosen, rows, rng)
