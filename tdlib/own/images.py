"""Decoding a user's image files to RGB."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES, TiffImageFile

from tdlib.errors import InputError
from tdlib.own.tiff import read_samples

MAX_PIXELS = 80_000_000
_MIRRORS = {2: "FLIP_LEFT_RIGHT", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 7: "TRANSVERSE"}
_TURNS = {3: "ROTATE_180", 6: "ROTATE_270", 8: "ROTATE_90"} | _MIRRORS
# A slide scanner's colour profile can be many times the one megabyte that Pillow allows.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**26)


class Decoded(NamedTuple):
    image: Image.Image
    steps: list[str]
    """What it took to make one RGB picture, such as `over-white`. A dataset's identity hashes these words."""
    peak: int | None
    """The highest value, if the file has 16 bits a sample and does not say how many of them are used."""


def read_upright(path: Path, bits: int | None = None) -> Image.Image:
    """A user's picture in 8-bit RGB, turned as its EXIF tag says. An InputError says why there is none.

    Boxes and masks refer to this upright picture, which is what viewers show and MegaDetector sees.
    `bits` is the depth of a 16-bit file that states none. Without it, the file's own values decide.
    """
    return decode(path, bits).image


def decode(path: Path, bits: int | None = None) -> Decoded:
    steps: list[str] = []
    with _opened(path) as file:
        if file.mode in ("I", "F"):
            raise InputError("has signed or 32-bit pixels of unknown range; save it with 8 or 16 bits")
        (values, stated), peak = _samples(file, path, steps), None
        if values is not None and values.dtype != np.uint8:
            peak = int(np.atleast_3d(values)[..., :3].max())
            if stated and peak < 2**stated:
                bits, peak = stated, None
                steps.append(f"{bits}-bit")
            elif bits and peak >= 2**bits:
                raise InputError(too_bright(peak, bits))
            values = _to_bytes(values, bits or bits_for(peak or 0))
            if isinstance(file, TiffImageFile) and file.tag_v2.get(Tag.PhotometricInterpretation) == 0:
                values = 255 - values  # Zero is white, which Pillow heeds only up to 8 bits.
                steps.append("inverted")
        image = _upright(file if values is None else _from_values(values, file), file)
        if image.has_transparency_data and np.asarray(image := image.convert("RGBA"))[..., 3].min() < 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            steps.append("over-white")
        return Decoded(image.convert("RGB"), steps, peak)


def read_peak(path: Path) -> int | None:
    """The `peak` that `decode` gives, at the cost of a look at the header if the file has 8 bits."""
    with suppress(InputError), _opened(path) as file:  # Whoever reads the image names its fault.
        return decode(path).peak if _is_deep(file) else None
    return None


def bits_for(peak: int) -> int:
    """The least of the usual depths that holds this value: a camera often fills only 10, 12 or 14 of 16."""
    return next(bits for bits in (8, 10, 12, 14, 16) if peak < 2**bits)


def too_bright(peak: int, bits: int) -> str:
    return f"has values up to {peak:,}, which do not fit in {bits} bits"


def read_mask(path: Path) -> Image.Image:
    """Where a mask is not black; or, if part of it is transparent, where it is not."""
    with _opened(path) as file:
        image = _upright(file, file)
        if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
            values = np.asarray(image)
        else:
            colours = np.asarray(image.convert("RGBA"))
            values = colours[..., 3] if colours[..., 3].min() == 0 else colours[..., :3].max(axis=2)
        # JPEG leaves a faint ripple around every edge.
        return Image.fromarray(values > (values.max() / 2 if file.format == "JPEG" else 0))


def _is_deep(file: ImageFile.ImageFile) -> bool:
    """Whether it has 16 bits a sample. Ask before it is loaded."""
    if file.mode not in ("RGB", "RGBA"):
        return file.mode.startswith("I;16")
    if isinstance(file, TiffImageFile):
        return file.tag_v2[Tag.BitsPerSample][0] == 16
    return file.format == "PNG" and file.tile[0].args in ("RGB;16B", "RGBA;16B")


def _samples(file: ImageFile.ImageFile, path: Path, steps: list[str]) -> tuple[NDArray | None, int | None]:
    """The samples, unless Pillow's own reading is the picture; and how many bits the file says it uses."""
    if isinstance(file, TiffImageFile):
        return read_samples(path, len(file.getbands()), _is_deep(file), steps)
    if not _is_deep(file):
        return None, None
    if file.mode.startswith("I;16"):
        return np.asarray(file).astype(np.uint16), None
    return imagecodecs.png_decode(path.read_bytes()), None  # Of colour, Pillow keeps only the high byte.


def _to_bytes(values: NDArray, bits: int) -> NDArray[np.uint8]:
    if bits == 16 and values.ndim == 3:
        return (values >> 8).astype(np.uint8)  # As Pillow reads them.
    return np.rint(values / ((2**bits - 1) / 255)).clip(max=255).astype(np.uint8)


def _from_values(values: NDArray, file: ImageFile.ImageFile) -> Image.Image:
    image = Image.fromarray(values)
    if image.mode == "RGBA" and isinstance(file, TiffImageFile) and file.tag_v2.get(Tag.ExtraSamples) == (1,):
        return Image.frombytes("RGBa", image.size, image.tobytes()).convert("RGBA")  # Premultiplied.
    return image


def _upright(image: Image.Image, file: ImageFile.ImageFile) -> Image.Image:
    """Pillow's `exif_transpose` also writes the other tags back, and fails on any of an unusual type."""
    image.load()  # If it is a TIFF file, this turns it and removes its tag.
    try:
        turn = _TURNS[int(file.getexif()[Tag.Orientation])]
    except Exception:  # No tag, or a block of tags that cannot be parsed, which viewers ignore too.
        return image
    return image.transpose(Image.Transpose[turn])


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        if not path.is_file():
            raise InputError("is not a file" if path.exists() else "is missing")
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"has more than {MAX_PIXELS:,} pixels, the limit; tile or shrink it") from None
    except UnidentifiedImageError:
        with path.open("rb") as file:
            if file.read(4) in PREFIXES:
                raise InputError("is truncated, or an unusual TIFF; save it as 8- or 16-bit RGB") from None
        raise InputError("is not an image, or is truncated") from None
    except Exception as error:  # Each decoder raises its own.
        raise InputError(f"is truncated or unreadable ({error})") from None
