"""SwAV's views of an image: a random crop, perhaps mirrored, in other colours, and perhaps blurred."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from tdlib.augment.base import Augmentation
from tdlib.augment.colour_jitter import ColourJitter, grey
from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, send, to_bytes

LARGE, SMALL = (0.14, 1.0), (0.05, 0.14)
"""The range of the share of an image that a crop covers."""


def draw_windows(count: int, scale: tuple[float, float], rng: Generator) -> NDArray:
    """Affine matrices from a crop to its image, both spanning −1 to 1. Half of them mirror it."""
    area, ratio = rng.uniform(*scale, count), (4 / 3) ** rng.uniform(-1, 1, count)
    sides = np.sqrt([area * ratio, area / ratio]).T.clip(max=1)
    centres = (1 - sides) * rng.uniform(-1, 1, (count, 2))
    sides[:, 0] *= rng.choice([-1, 1], count)
    return np.concatenate([sides[:, :, None] * np.eye(2), centres[:, :, None]], axis=2)


def blur(images: Tensor, deviations: NDArray) -> Tensor:
    """A Gaussian blur, with a deviation in pixels for each image."""

    def weights(length: int) -> Tensor:
        places = torch.arange(length, device=images.device)
        gaps = (places[:, None] - places) / send(deviations, images.device)[:, None, None, None]
        return (-gaps.square() / 2).clamp_(min=-30).softmax(dim=-1)

    return to_bytes(weights(images.shape[2]) @ images.float() @ weights(images.shape[3]).mT)


def random_views(images: Tensor, scale: tuple[float, float], size: tuple[int, ...], rng: Generator) -> Tensor:
    """One view of each image, of the height and width `size`."""
    windows = send(draw_windows(len(images), scale, rng), images.device)
    grid = affine_grid(windows, [len(images), 3, *size], align_corners=False)
    # The two are alike this near the image's edge, and before torch 2.13 MPS has no "border".
    edge = "reflection" if images.is_mps else "border"
    views = to_bytes(grid_sample(images.float(), grid, padding_mode=edge, align_corners=False))
    views = ColourJitter(strength=0.8, p=0.8)(views, rng=rng)
    greyed, blurred = (np.flatnonzero(rng.random(len(images)) < p) for p in (0.2, 0.5))
    each_piece(views, greyed, lambda some, _: to_bytes(grey(some)).repeat(1, 3, 1, 1))
    deviations = rng.uniform(0.1, 2, len(blurred)) * min(images.shape[-1] / 96, 1)
    each_piece(views, blurred, lambda some, at: blur(some, deviations[at]))
    return views


class RandomView(Augmentation):
    """A large view, at the image's own size."""

    def __init__(self) -> None:
        super().__init__()

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        images.copy_(random_views(images, LARGE, images.shape[2:], rng))
