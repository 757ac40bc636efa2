"""Image files: decoding them to RGB, and checking them before training starts."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tdlib.errors import InputError, some

MAX_PIXELS = 80_000_000


class Checked(NamedTuple):
    sha256: str
    size: tuple[int, int]


def read_rgb(path: Path) -> Image.Image:
    """The picture in 8-bit RGB. Alpha is dropped, and so is an EXIF rotation.

    Boxes and masks therefore refer to the pixels as they are stored.
    """
    with Image.open(path) as image:
        return _rgb(image)


def read_upright(path: Path) -> Image.Image:
    """A user's picture in 8-bit RGB, turned as its EXIF tag says. An InputError says why there is none.

    Boxes and masks refer to this upright picture, which is what viewers show and MegaDetector sees.
    """
    with _upright(path) as image:
        if image.mode in ("I", "F"):
            raise InputError("has 32-bit pixels, whose range is unknown; save it with 8 or 16 bits")
        return _rgb(image)


def read_mask(path: Path) -> Image.Image:
    """Where a mask is not black; or, if part of it is transparent, where it is not."""
    with _upright(path) as image:
        if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
            values = np.asarray(image)
        else:
            colours = np.asarray(image.convert("RGBA"))
            values = colours[..., 3] if colours[..., 3].min() == 0 else colours[..., :3].max(axis=2)
        # JPEG leaves a faint ripple around every edge.
        return Image.fromarray(values > (values.max() / 2 if image.format == "JPEG" else 0))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
        return Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8)).convert("RGB")
    return image.convert("RGB")


@contextmanager
def _upright(path: Path) -> Iterator[Image.Image]:
    try:
        if not path.is_file():
            raise InputError("is not a file" if path.exists() else "is missing")
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(
            f"has more than {MAX_PIXELS:,} pixels, which is the limit; tile or shrink it"
        ) from None
    except UnidentifiedImageError:
        raise InputError("is not an image, or is truncated") from None
    except Exception as error:  # Each of Pillow's decoders raises its own.
        raise InputError(f"is truncated or unreadable ({error})") from None


def check_images(folder: Path, names: Sequence[str]) -> list[Checked]:
    """Decode and hash every file. All that are missing or damaged are counted in one error."""
    checked, faults = [], []
    for name in names:
        path = folder / name
        try:
            checked.append(Checked(hashlib.sha256(path.read_bytes()).hexdigest(), read_rgb(path).size))
        except FileNotFoundError:
            faults.append(f"{name} (missing)")
        except (OSError, SyntaxError, Image.DecompressionBombError):
            faults.append(f"{name} (truncated or unreadable)")
    if faults:
        raise InputError(f"{len(faults)} of {len(names)} images in {folder} cannot be read: {some(faults)}.")
    return checked


def refuse_copies(names: Sequence[str], splits: Sequence[str], checked: Sequence[Checked]) -> None:
    """Refuse a file that is in an OOD split and, under any name, in training too."""
    files = list(zip(names, splits, (each.sha256 for each in checked), strict=True))
    trained = {digest: name for name, split, digest in files if split in ("train", "background")}
    copies = [
        f"{trained[digest]} = {name}"
        for name, split, digest in files
        if split in ("val", "test") and digest in trained
    ]
    if copies:
        raise InputError(f"The same image is in both train and an OOD split: {some(copies)}.")
