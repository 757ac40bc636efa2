"""Decoding a published dataset's image files."""

from pathlib import Path

import numpy as np
from PIL import Image


def read_rgb(path: Path) -> Image.Image:
    """The picture in 8-bit RGB. Alpha is dropped, and so is an EXIF rotation.

    Boxes and masks therefore refer to the pixels as they are stored.
    """
    with Image.open(path) as image:
        if image.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
            return Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8)).convert("RGB")
        return image.convert("RGB")
