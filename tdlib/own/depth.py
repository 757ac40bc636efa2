"""Images of 16 bits a sample, of which a camera often fills only 10, 12 or 14."""

import re
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION, TiffImageFile

from tdlib.errors import InputError

_DEPTHS = (8, 10, 12, 14, 16)


def bits_for(peak: int) -> int:
    """The least of the usual depths that holds this value."""
    return next(bits for bits in _DEPTHS if peak < 2**bits)


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Ask before the image is loaded."""
    if image.mode.startswith("I;16"):
        return True
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF"):
        return False
    if is_planar(image):
        return isinstance(image, TiffImageFile) and image.tag_v2[BITSPERSAMPLE][0] == 16
    return bool(re.match("RGB[AaX]?;16", _raw_mode(image.tile[0].args)))


def is_planar(image: Image.Image) -> bool:
    """Whether the colours are stored one after another, and not pixel by pixel."""
    planes = isinstance(image, TiffImageFile) and image.tag_v2.get(PLANAR_CONFIGURATION) == 2
    return planes and len(image.getbands()) > 1


def samples(image: ImageFile.ImageFile, path: Path) -> NDArray[np.uint16]:
    """All 16 bits. Of colour, Pillow keeps only the high byte, so the file is decoded once for each byte."""
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16)
    if is_planar(image) and image.tile[0].codec_name == "libtiff":  # This decoder picks the byte itself.
        if (high := np.asarray(image).astype(np.uint16))[..., :3].max() < 64:
            raise InputError(
                "has compressed colour planes whose values fill at most 14 of 16 bits; "
                "save it uncompressed, or as interleaved RGB"
            )
        return np.left_shift(high, 8)
    order = _raw_mode(image.tile[0].args)[-1]
    if isinstance(image, TiffImageFile) and is_planar(image):
        order = "L" if image.tag_v2.prefix == b"II" else "B"
    little = order == "L" or (order == "N" and sys.byteorder == "little")
    high, low = (_one_byte(path, each) for each in ("LB" if little else "BL"))
    return np.bitwise_or(high << 8, low)


def to_bytes(values: NDArray[np.uint16], bits: int) -> NDArray[np.uint8]:
    if bits == 16 and values.ndim == 3:
        return (values >> 8).astype(np.uint8)  # As Pillow reads them.
    return np.rint(values / ((2**bits - 1) / 255)).clip(max=255).astype(np.uint8)


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _one_byte(path: Path, order: str) -> NDArray[np.uint16]:
    """The byte of each sample that would be the high one if the byte order were `L`ittle or `B`ig."""
    with Image.open(path) as image:
        for place, tile in enumerate(image.tile):
            mode = f"{_raw_mode(tile.args).partition(';')[0].upper()};16{order}"
            arguments = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
            image.tile[place] = tile._replace(args=arguments)
        return np.asarray(image).astype(np.uint16)
