"""RandAugment as Gao et al. use it: Pillow's operations, each with a uniform magnitude for each image."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, histograms, look_up, send, slid, to_bytes


def _each(amounts: NDArray, images: Tensor) -> Tensor:
    return send(amounts, images.device)[:, None, None, None]


def _autocontrast(images: Tensor, _: NDArray) -> Tensor:
    """Stretches each channel from 0 to 255. A flat one stays."""
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    span = torch.where(high > low, (high - low) * (1 / 255), 1)
    return (images - low * (high > low)).float().div_(span).short().byte()


def _equalize(images: Tensor, _: NDArray) -> Tensor:
    """A level becomes its rank, counted in 255ths of the pixels that are darker than the brightest."""
    counts = histograms(images)
    darker = counts.cumsum(2) - counts
    step = (darker * (counts > 0)).amax(2, keepdim=True) // 255
    ranks = ((darker + step // 2) // step.clamp(min=1)).clamp_(max=255)
    return look_up(torch.where(step > 0, ranks, torch.arange(256, device=images.device)).byte(), images)


def _grey(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114).round_()


def _flat(pixels: Tensor) -> Tensor:
    """The mean grey, as a whole row, since a CPU blends with a single number more slowly."""
    return _grey(pixels).mean((2, 3), keepdim=True).round_().repeat(1, 1, 1, pixels.shape[3])


def _smooth(pixels: Tensor) -> Tensor:
    """The 3×3 mean with five times the weight at the centre. The border stays."""
    across = (pixels[..., :-2] + pixels[..., 1:-1]).add_(pixels[..., 2:])
    total = (across[..., :-2, :] + across[..., 1:-1, :]).add_(across[..., 2:, :])
    smooth = pixels.clone()
    torch.div(total.add_(pixels[..., 1:-1, 1:-1], alpha=4), 13, out=smooth[..., 1:-1, 1:-1])
    return smooth


def _enhance(dull: Callable[[Tensor], Tensor], images: Tensor, factor: NDArray) -> Tensor:
    """A blend with a dull version of the image: grey, flat or blurred."""
    pixels = images.float()
    return to_bytes(torch.lerp(dull(pixels), pixels, _each(factor, images), out=pixels))


def _solarize(images: Tensor, threshold: NDArray) -> Tensor:
    below = _each(threshold.clip(0, 255).astype(np.uint8), images)
    short = (torch.maximum(images, below) - images).clamp_(max=1)  # 1 under the threshold. `<` is slower.
    return images ^ short.sub_(1)


def _warp(matrix: Callable[..., list], images: Tensor, amounts: NDArray) -> Tensor:
    """Each pixel takes the nearest to where an affine matrix sends it, or black from outside the image."""
    count, _, height, width = images.shape
    matrices = send(np.array([matrix(amount, width, height) for amount in amounts]), images.device)
    x = torch.arange(width, device=images.device) + 0.5
    y = torch.arange(height, device=images.device)[:, None] + 0.5
    a, b, c, d, e, f = matrices.view(count, 6, 1, 1).unbind(1)
    column = (a * x + (b * y + c)).floor_().clamp_(-1, width).int()
    row = (d * x + (e * y + f)).floor_().clamp_(-1, height).int()
    source = column.add_(row, alpha=width + 2).add_(width + 3).long().view(count, 1, -1).expand(-1, 3, -1)
    return pad(images, (1, 1, 1, 1)).flatten(2).gather(2, source).view(images.shape)


def _slide(matrix: Callable[..., list], images: Tensor, amounts: NDArray) -> Tensor:
    """`_warp`, for a matrix that moves rows whole. A CPU copies them so, unless rounding would break one."""
    height, width = images.shape[2:]
    matrices = np.array([matrix(amount, width, height) for amount in amounts], np.float32)
    _, b, c, _, _, f = matrices.T[..., None]
    y = np.arange(height, dtype=np.float32) + 0.5
    rows, first, last = np.floor([y + f, 0.5 + (b * y + c), width - 0.5 + (b * y + c)]).astype(np.intp)
    whole = images.is_cpu and (last - first == width - 1).all()
    return slid(images, rows, first) if whole else _warp(matrix, images, amounts)


def _turn(degrees: float, width: int, height: int) -> list:
    cos, sin, x, y = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), width / 2, height / 2
    return [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y]


OPERATIONS: dict[str, tuple[Callable[[Tensor, NDArray], Tensor], float, float]] = {
    # Each has the range of its magnitude.
    "autocontrast": (_autocontrast, 0, 0),
    "equalize": (_equalize, 0, 0),
    "brightness": (lambda x, factor: to_bytes(x.float().mul_(_each(factor, x))), 0.05, 0.95),
    "colour": (partial(_enhance, _grey), 0.05, 0.95),
    "contrast": (partial(_enhance, _flat), 0.05, 0.95),
    "sharpness": (partial(_enhance, _smooth), 0.05, 0.95),
    "posterize": (lambda x, bits: x & _each((256 - 2 ** (8 - bits.astype(int))).astype(np.uint8), x), 4, 8),
    "solarize": (_solarize, 0, 256),
    "rotate": (partial(_warp, _turn), -30, 30),
    "shear_x": (partial(_slide, lambda by, w, h: [1, by, 0, 0, 1, 0]), -0.3, 0.3),
    "shear_y": (partial(_warp, lambda by, w, h: [1, 0, 0, by, 1, 0]), -0.3, 0.3),
    "translate_x": (partial(_slide, lambda by, w, h: [1, 0, by * w, 0, 1, 0]), -0.3, 0.3),
    "translate_y": (partial(_slide, lambda by, w, h: [1, 0, 0, 0, 1, by * h]), -0.3, 0.3),
}


class RandAugment(Augmentation):
    """Applies `k` operations to each image, drawn with replacement."""

    flips = True

    def __init__(self, k: int = 2, p: float = 1.0) -> None:
        super().__init__(p)
        if k < 1:
            raise ValueError(f"k is a count of operations, from 1, not {k}.")
        self.k = k

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        for drawn in rng.choice(list(OPERATIONS), (self.k, len(chosen))):
            for name in np.unique(drawn):
                _apply(name, images, chosen[drawn == name], rng)


def _apply(name: str, images: Tensor, chosen: Rows, rng: Generator) -> None:
    operation, low, high = OPERATIONS[name]
    amounts = rng.uniform(low, high, len(chosen))
    each_piece(images, chosen, lambda some, at: operation(some, amounts[at]))
