"""Stain colour jitter: Algorithm 2 of Gao et al., after Tellez et al."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, send, to_bytes

STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""M: the optical density of haematoxylin, eosin and DAB (rows) in red, green and blue (columns)."""
UNMIX = np.linalg.inv(STAINS)
EPSILON = 1e-6
LOGARITHMS = torch.log(torch.arange(256.0) + EPSILON).numpy()
"""Of each value from 0 to 255, not from 0 to 1."""


def jitter_stains(images: Tensor, alpha: NDArray, beta: NDArray) -> Tensor:
    """Scale each image's stains by `alpha` and shift them by `beta`, both of shape (N, 3).

    Unmixing, jittering and mixing again are together one affine map of a pixel's logarithm.
    """
    linear = send(UNMIX @ (alpha[:, :, None] * STAINS), images.device)
    shift = send(-beta @ STAINS, images.device)
    logarithm = send(LOGARITHMS, images.device).index_select(0, images.flatten().int())
    pixels = torch.baddbmm(shift[:, :, None], linear.mT, logarithm.view(len(images), 3, -1))
    return to_bytes(pixels.exp_().sub_(EPSILON).clamp_(0, 255)).view(images.shape)


class StainJitter(Augmentation):
    """Draws α from U(1 − σ, 1 + σ) and β from U(−σ, σ), for each image and each stain."""

    def __init__(self, sigma: float, p: float = 1.0) -> None:
        super().__init__(p)
        if not 0 <= sigma <= 1:
            raise ValueError(f"sigma lies from 0 to 1, not {sigma}.")
        self.sigma = sigma

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        scale, shift = rng.uniform(-self.sigma, self.sigma, (2, len(chosen), 3))
        each_piece(images, chosen, lambda some, at: jitter_stains(some, 1 + scale[at], shift[at]))
