"""Contact sheets of images."""

from pathlib import Path

import numpy as np
from PIL import Image

from tdlib.data.dataset import Pixels
from tdlib.files import replacing

CELL = 128
"""The width of one image on a sheet, with its margin."""


def grid(images: Pixels) -> Image.Image:
    """One sheet from images of shape (rows, columns, 3, H, W)."""
    rows, columns, _, height, width = images.shape
    size = CELL - 4, max(round((CELL - 4) * height / width), 1)
    sheet = Image.new("RGB", (columns * CELL, rows * (size[1] + 4)), "white")
    for row, column in np.ndindex(rows, columns):
        picture = Image.fromarray(images[row, column].transpose(1, 2, 0)).resize(
            size, Image.Resampling.BICUBIC
        )
        sheet.paste(picture, (column * CELL + 2, row * (size[1] + 4) + 2))
    return sheet


def save_grid(path: Path, images: Pixels) -> None:
    with replacing(path) as partial:
        grid(images).save(partial, quality=88)
