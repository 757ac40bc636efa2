"""What all augmentations share: the gate `p`, the optional flip, and where the randomness comes from."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, mirrored, to_bytes


def blend(images: Tensor, others: Tensor, weight: Tensor) -> Tensor:
    """`weight` of `images` and the rest of `others`, rounded to uint8."""
    return to_bytes(others.float().lerp_(images.float(), weight))


def as_batch(images: Tensor) -> Tensor:
    if not (isinstance(images, Tensor) and images.dtype == torch.uint8):
        found = images.dtype if isinstance(images, Tensor) else type(images).__name__
        raise TypeError(f"Expected a uint8 tensor, got {found}. Augment before scaling or normalising.")
    if images.ndim < 3 or images.shape[-3] != 3:
        raise ValueError(f"Expected the shape (…, 3, H, W), got {tuple(images.shape)}.")
    return images.reshape(-1, *images.shape[-3:])


def stream(rng: Generator | None) -> Generator:
    """Without a generator, follow `torch.manual_seed`, which a DataLoader sets for each of its workers."""
    return rng or np.random.default_rng(int(torch.randint(2**62, ())))


class Augmentation:
    """Changes each image with probability `p`. All draws are made on the CPU, so they match on any device."""

    flips = False
    """Whether half of the chosen images are then mirrored, as in the authors' code."""
    needs_rows = False
    mixes = False
    """Whether it mixes the images of a batch with each other."""
    size: tuple[int, int] | None = None
    """The width and height that images must have, if it reads pixels from a dataset."""

    fitted: Mapping[str, Any] = MappingProxyType({})
    """The arguments that it worked out from the training rows. A run keeps them, for `predict`."""

    def __init__(self, p: float = 1.0) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability, so it lies from 0 to 1, not {p}.")
        self.p = p

    def __call__(self, images: Tensor, rows: ArrayLike | None = None, rng: Generator | None = None) -> Tensor:
        """Augment a uint8 tensor of shape (…, 3, H, W). `rows` are the images' rows in their dataset."""
        batch, rng = as_batch(images), stream(rng)
        if self.needs_rows and (rows is None or np.asarray(rows).size != len(batch)):
            raise ValueError(f"{type(self).__name__} needs `rows`: each image's row in the dataset.")
        rows = np.arange(len(batch)) if rows is None else np.asarray(rows).reshape(-1)
        if self.size and batch.shape[-2:] != self.size[::-1]:
            raise ValueError(
                f"Expected images of the dataset's {self.size[0]}×{self.size[1]}, got "
                f"{batch.shape[-1]}×{batch.shape[-2]}. `load_dataset` takes a `size`."
            )
        gate, mirror = rng.random((2, len(batch)))
        chosen = np.flatnonzero(gate < self.p)
        result = batch.clone(memory_format=torch.contiguous_format)
        if len(chosen) and batch.numel():
            self.change(result, chosen, rows, rng)
            if self.flips:
                each_piece(result, chosen[mirror[chosen] < 0.5], lambda some, _: some.flip(-1))
        return result.view(images.shape)

    def with_targets(
        self, images: Tensor, targets: Tensor, rows: Rows, rng: Generator
    ) -> tuple[Tensor, Tensor]:
        """What the training loop calls. `targets` has a probability for each class."""
        return self(images, rows, rng), targets

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        """Change the images at the places `chosen`, in place."""


class Flip(Augmentation):
    """The authors' flip alone: an image is mirrored with probability `p` / 2."""

    flips = True

    def __call__(self, images: Tensor, rows: ArrayLike | None = None, rng: Generator | None = None) -> Tensor:
        if type(self).change is not Augmentation.change:  # A subclass does more than flip.
            return super().__call__(images, rows, rng)
        batch = as_batch(images)
        gate, mirror = stream(rng).random((2, len(batch)))
        return mirrored(batch, (gate < self.p) & (mirror < 0.5)).view(images.shape)
