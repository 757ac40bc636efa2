"""Image files: decoding them to RGB, and checking them before training starts."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tdlib.errors import InputError, some


class Checked(NamedTuple):
    sha256: str
    size: tuple[int, int]


def read_rgb(path: Path) -> Image.Image:
    """The picture in 8-bit RGB. Alpha is dropped, and so is an EXIF rotation.

    Boxes and masks therefore refer to the pixels as they are stored.
    """
    with Image.open(path) as image:
        if image.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
            return Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8)).convert("RGB")
        return image.convert("RGB")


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
