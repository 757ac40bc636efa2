"""An image as a few hundred numbers: its plain properties, and its response to fixed random filters.

Nothing here is trained or downloaded, so every domain and every augmentation is measured by the same rule.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, conv2d

Measures = dict[str, NDArray]
"""Each property, and under `patterns` the filters' responses, with a row for each image."""
_SIDE = 48
"""The filters see an image at no more than this many pixels a side."""


def _filters(count: int, side: int) -> Tensor:
    """Each is the sum of one that sees only brightness and one that sees colour, and ignores flat areas."""
    rng = np.random.default_rng(side)
    weights = rng.normal(size=(count, 1, side, side)) + rng.normal(size=(count, 3, side, side))
    return torch.tensor(weights - weights.mean(axis=(2, 3), keepdims=True), dtype=torch.float32)


_EDGES = _filters(32, 3)
_TINTS = torch.tensor(np.random.default_rng(0).normal(size=(32, 3, 1, 1)), dtype=torch.float32)


def measure(images: Tensor, foregrounds: NDArray | None = None) -> Measures:
    """`images` are uint8, of shape (N, 3, H, W). With `foregrounds`, the background is a property too."""
    pixels = images / 255
    grey, colour = pixels.mean(dim=1), pixels.mean(dim=(2, 3))
    brightness, contrast = grey.mean(dim=(1, 2)), grey.std(dim=(1, 2))
    steps = sum(grey.diff(dim=axis).abs().mean(dim=(1, 2)) for axis in (1, 2))
    down, across = (torch.linspace(-1, 1, side) for side in grey.shape[1:])
    rim = down[:, None] ** 2 + across**2
    found = {
        "brightness": brightness,
        "colour": colour.diff() / (brightness[:, None] + 0.01),
        "contrast": contrast,
        "sharpness": steps / (contrast + 0.001),
        "corners": (grey * (rim - rim.mean())).mean(dim=(1, 2)) / (brightness + 0.01),
        "patterns": _patterns(pixels),
    }
    if foregrounds is not None:
        outside = 1 - torch.from_numpy(foregrounds) / 255
        found["background"] = (pixels * outside).sum(dim=(2, 3)) / outside.sum(dim=(2, 3)).clamp(min=1)
    return {name: values.reshape(len(images), -1).numpy() for name, values in found.items()}


def _patterns(pixels: Tensor) -> Tensor:
    """How much of each tint there is; the colour of each ninth; and edges at three scales."""
    pixels = avg_pool2d(pixels, -(-max(pixels.shape[2:]) // _SIDE), ceil_mode=True)
    tints = conv2d(pixels - 0.5, _TINTS, stride=2).abs_()
    parts = [tints.mean(dim=(2, 3)), adaptive_avg_pool2d(pixels, 3).flatten(1)]
    for _ in range(3):
        if min(pixels.shape[2:]) >= 3:
            edges = conv2d(pixels, _EDGES).flatten(2)
            parts += [(each + 0.01).log() for each in (edges.amax(dim=2).relu(), edges.abs_().mean(dim=2))]
            pixels = avg_pool2d(pixels, 2)
    return torch.cat(parts, dim=1)
