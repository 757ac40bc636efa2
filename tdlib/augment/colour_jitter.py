"""Ordinary colour jitter: the control for whether the stains' own axes matter."""

import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Rows
from tdlib.tensors import each_piece, send, to_bytes


def grey(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def turn_hue(pixels: Tensor, turns: Tensor) -> Tensor:
    """Turn each image's hue by a share of the colour wheel. Saturation and value stay."""
    red, green, blue = pixels.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    others = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, others) / chroma.clamp(min=1e-6) + 6 * turns
    place = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1)
    place -= 6 * (place / 6).floor_()
    return value - chroma * place.minimum(4 - place).clamp_(0, 1)


def jitter_colours(images: Tensor, amounts: NDArray) -> Tensor:
    """`amounts`, of shape (4, N), holds factors on brightness, contrast and saturation, and turns of hue."""
    brightness, contrast, saturation, turns = send(amounts, images.device)[:, :, None, None, None]
    pixels = (images * brightness).clamp_(0, 255)
    pixels = grey(pixels).mean((2, 3), keepdim=True).lerp(pixels, contrast).clamp_(0, 255)
    pixels = grey(pixels).lerp(pixels, saturation).clamp_(0, 255)
    return to_bytes(turn_hue(pixels, turns))


class ColourJitter(Augmentation):
    """Draws each factor from U(1 − strength, 1 + strength), and turns the hue by up to `strength` / 4."""

    def __init__(self, strength: float = 0.4, p: float = 1.0) -> None:
        super().__init__(p)
        if not 0 <= strength <= 1:
            raise ValueError(f"strength lies from 0 to 1, not {strength}.")
        self.strength = strength

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        amounts = rng.uniform(-self.strength, self.strength, (4, len(chosen)))
        amounts[:3] += 1
        amounts[3] /= 4
        each_piece(images, chosen, lambda some, at: jitter_colours(some, amounts[:, at]))
