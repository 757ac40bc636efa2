"""MixUp (Zhang et al.) and CutMix (Yun et al.), which mix the labels as they mix the images."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import as_batch, blend, stream
from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, send

Mixer = Callable[[Tensor, Rows, Tensor, NDArray, Generator], NDArray]
"""Mixes a partner into each chosen image, in place, and returns the share of the image that is left."""


def mix_up(images: Tensor, chosen: Rows, partners: Tensor, lam: NDArray, rng: Generator) -> NDArray:
    weight = send(lam, images.device)[:, None, None, None]
    each_piece(images, chosen, lambda some, at: blend(some, partners[at], weight[at]))
    return lam


def cut_mix(images: Tensor, chosen: Rows, partners: Tensor, lam: NDArray, rng: Generator) -> NDArray:
    """A box of the share 1 − λ, centred anywhere and clipped. What is left is counted after the clipping."""
    size = np.array(images.shape[-2:])
    centre, reach = rng.random((len(lam), 2)) * size, np.sqrt(1 - lam)[:, None] * size / 2
    low, high = np.rint([centre - reach, centre + reach]).clip(0, size).astype(int)
    for place, partner, (top, left), (bottom, right) in zip(chosen, partners, low, high, strict=True):
        images[place, :, top:bottom, left:right] = partner[:, top:bottom, left:right]
    return 1 - (high - low).prod(axis=1) / size.prod()


class _Mixing:
    """Mixes a whole batch, with probability `p`. Each image has its own λ from Beta(α, α)."""

    mix: Mixer
    mixes = True

    def __init__(self, alpha: float, p: float = 1.0) -> None:
        if not (alpha > 0 and 0 <= p <= 1):
            raise ValueError(f"alpha is above 0 and p lies from 0 to 1; got {alpha} and {p}.")
        self.alpha, self.p = alpha, p

    def __call__(
        self, images: Tensor, targets: Tensor, rng: Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Mix uint8 images of shape (N, 3, H, W), and their one-hot targets of shape (N, classes)."""
        images, rng = as_batch(images), stream(rng)
        if targets.ndim != 2 or len(targets) != len(images):
            raise ValueError(
                f"Expected one-hot targets for {len(images)} images, got {tuple(targets.shape)}."
            )
        if rng.random() >= self.p:
            return images, targets
        partners, mixed = send(rng.permutation(len(images)), images.device), images.clone()
        lam = rng.beta(self.alpha, self.alpha, len(images))
        left = self.mix(mixed, np.arange(len(images)), images.index_select(0, partners), lam, rng)
        return mixed, targets[partners].float().lerp(targets.float(), send(left, images.device)[:, None])

    def with_targets(
        self, images: Tensor, targets: Tensor, rows: Rows, rng: Generator
    ) -> tuple[Tensor, Tensor]:
        return self(images, targets, rng)


class MixUp(_Mixing):
    mix = staticmethod(mix_up)


class CutMix(_Mixing):
    mix = staticmethod(cut_mix)
