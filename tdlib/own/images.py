"""Decoding a user's image files to RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError
from PIL.TiffImagePlugin import EXTRASAMPLES, PHOTOMETRIC_INTERPRETATION, PREFIXES, TiffImageFile

from tdlib.errors import InputError
from tdlib.own import depth, tiff

MAX_PIXELS = 80_000_000
FIRST_PAGE = "first-page"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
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
            raise InputError(
                "has signed or 32-bit pixels, whose range is unknown; save it with 8 or 16 unsigned bits"
            )
        stated, values, peak = tiff.stated_bits(file), _values(file, path, steps), None
        if values is not None and values.dtype != np.uint8:
            peak = int(np.atleast_3d(values)[..., :3].max())
            if stated and peak < 2**stated:
                bits, peak = stated, None
                steps.append(f"{bits}-bit")
            elif bits and peak >= 2**bits:
                raise InputError(too_bright(peak, bits))
            values = depth.to_bytes(values, bits or depth.bits_for(peak or 0))
            if isinstance(file, TiffImageFile) and file.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == 0:
                values = 255 - values  # Zero is white, which Pillow heeds only up to 8 bits.
                steps.append("inverted")
        image = _upright(file if values is None else _from_values(values, file), file)
        if image.has_transparency_data and np.asarray(image := image.convert("RGBA"))[..., 3].min() < 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            steps.append("over-white")
        return Decoded(image.convert("RGB"), steps, peak)


def read_peak(path: Path) -> int | None:
    """The `peak` that `decode` gives, at the cost of a look at the header if the file has 8 bits."""
    with _opened(path) as file:
        deep = depth.is_deep(file)
    return decode(path).peak if deep else None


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


def _values(file: ImageFile.ImageFile, path: Path, steps: list[str]) -> NDArray | None:
    """The samples, unless Pillow's own reading of the first page is the picture."""
    if isinstance(file, TiffImageFile):
        pages = tiff.full_pages(file, path)
        if colours := tiff.colour_pages(file, pages):
            steps.append("channels")
            planes = []
            for page in colours:
                file.seek(page)
                planes.append(np.asarray(file))
            return np.dstack(planes)
        steps += [FIRST_PAGE] * (len(pages) > 1)
    if not depth.is_deep(file):
        return None
    steps += ["planes"] * (depth.is_planar(file) and file.tile[0].codec_name == "raw")
    return depth.samples(file, path)


def _from_values(values: NDArray, file: ImageFile.ImageFile) -> Image.Image:
    image = Image.fromarray(values)
    if image.mode == "RGBA" and isinstance(file, TiffImageFile) and file.tag_v2.get(EXTRASAMPLES) == (1,):
        return Image.frombytes("RGBa", image.size, image.tobytes()).convert("RGBA")  # Premultiplied.
    return image


def _upright(image: Image.Image, file: ImageFile.ImageFile) -> Image.Image:
    """Pillow's `exif_transpose` also writes the other tags back, and fails on any of an unusual type."""
    file.load()  # This turns a TIFF, and removes its tag.
    try:
        turn = _TURNS[int(file.getexif()[ExifTags.Base.Orientation])]
    except Exception:  # No tag, or a block of tags that cannot be parsed, which viewers ignore too.
        return image
    return image.transpose(turn)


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
        raise InputError(
            f"has more than {MAX_PIXELS:,} pixels, which is the limit; tile or shrink it"
        ) from None
    except UnidentifiedImageError:
        with path.open("rb") as file:
            if file.read(4) in PREFIXES:
                raise InputError(
                    "is truncated, or is a TIFF with an unusual kind of pixel; save it as 8- or 16-bit RGB"
                ) from None
        raise InputError("is not an image, or is truncated") from None
    except Exception as error:  # Each of Pillow's decoders raises its own.
        raise InputError(f"is truncated or unreadable ({error})") from None
