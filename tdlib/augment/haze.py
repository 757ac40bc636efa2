"""Haze: a targeted augmentation for satellite images, which is ours and in neither paper."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, send, to_bytes

AIR = 100 * np.array([0.6, 0.75, 1.0])
"""The colour of the light that the air scatters, on the scale from 0 to 255. Most of it is blue."""


def add_haze(images: Tensor, ground: NDArray, air: NDArray) -> Tensor:
    """Scale each image's light from the ground by 1 + `ground`, and add `air` times the air's."""
    gain = send(1 + ground, images.device)[:, None, None, None]
    glow = send(air[:, None] * AIR, images.device)[:, :, None, None]
    return to_bytes((images * gain).add_(glow).clamp_(0, 255))


class Haze(Augmentation):
    """Draws both amounts from U(−σ, σ), for each image."""

    def __init__(self, sigma: float = 0.15, p: float = 1.0) -> None:
        super().__init__(p)
        if not 0 <= sigma <= 1:
            raise ValueError(f"sigma lies from 0 to 1, not {sigma}.")
        self.sigma = sigma

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        ground, air = rng.uniform(-self.sigma, self.sigma, (2, len(chosen)))
        each_piece(images, chosen, lambda some, at: add_haze(some, ground[at], air[at]))
