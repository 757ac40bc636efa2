"""Boxes around animals, and the soft masks made from them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

Box = tuple[float, float, float, float]
"""x, y, width and height, as fractions of the image, so that it fits the image at any size."""

_EDGE = 5 / 448
_OVERRUN_PIXELS = 2


def from_pixels(box: Sequence[float], size: tuple[int, int]) -> Box:
    """Convert a box in pixels. One just over the edge is clipped; one far outside is a ValueError."""
    x, y, width, height = box
    overrun = max(-x, -y, x + width - size[0], y + height - size[1])
    if not (width > 0 and height > 0 and overrun <= _OVERRUN_PIXELS):
        raise ValueError(f"does not lie within an image of {size[0]}×{size[1]}")
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + width, size[0]), min(y + height, size[1])
    return left / size[0], top / size[1], (right - left) / size[0], (bottom - top) / size[1]


def soft_mask(boxes: Sequence[Box], size: tuple[int, int]) -> NDArray[np.uint8]:
    """The union of the boxes, from 0 to 255, its edge blurred by a Gaussian of 5 px at 448."""

    def covered(start: float, length: float, pixels: int) -> NDArray[np.float64]:
        return np.diff(np.clip(np.arange(pixels + 1), start * pixels, (start + length) * pixels))

    mask = np.zeros(size[::-1])
    if not boxes:
        return mask.astype(np.uint8)
    for x, y, width, height in boxes:
        mask = np.maximum(mask, np.outer(covered(y, height, size[1]), covered(x, width, size[0])))
    return np.rint(255 * gaussian_filter(mask, (_EDGE * size[1], _EDGE * size[0]))).astype(np.uint8)
