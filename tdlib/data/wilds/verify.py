"""Checking hundreds of thousands of images once, and remembering the result."""

import hashlib
import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch
from filelock import FileLock
from PIL import Image
from tqdm import tqdm

from tdlib.errors import InputError, some
from tdlib.files import write_text

_CHUNK = 1000


def verified_content(folder: Path, names: Sequence[str]) -> str:
    """A hash of the files' bytes. All that are missing or damaged are counted in one error.

    The first call decodes every file. Later ones only compare sizes and times of modification.
    """
    note = pooch.os_cache("tdlib") / "verified" / _stamp(folder, names)
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(note.with_name(f".{note.name}.lock")):
            if not note.exists():
                write_text(note, _decode_all(folder, names))
    return note.read_text(encoding="utf-8")


def _stamp(folder: Path, names: Sequence[str]) -> str:
    root, digest = str(folder.resolve()), hashlib.sha256()
    for name in names:
        path = f"{root}/{name}"
        try:
            stat = os.stat(path)  # noqa: PTH116 (making a Path of each name takes longer than the call)
        except OSError:
            digest.update(os.fsencode(f"{path}\n"))
        else:
            digest.update(os.fsencode(f"{path} {stat.st_size} {stat.st_mtime_ns}\n"))
    return digest.hexdigest()


def _decode_all(folder: Path, names: Sequence[str]) -> str:
    digest, faults = hashlib.sha256(), []
    bar = tqdm(desc=f"Checking {folder}, once", total=len(names), unit="image", delay=2)
    with bar, ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        for start in range(0, len(names), _CHUNK):
            chunk = names[start : start + _CHUNK]
            for name, found in zip(chunk, pool.map(lambda name: _decode(folder / name), chunk), strict=True):
                if isinstance(found, bytes):
                    digest.update(found)
                else:
                    faults.append(f"{name} ({found})")
            bar.update(len(chunk))
    if faults:
        raise InputError(f"{len(faults)} of {len(names)} images in {folder} cannot be read: {some(faults)}.")
    return digest.hexdigest()


def _decode(path: Path) -> bytes | str:
    """The file's hash, or what is wrong with it."""
    try:
        content = path.read_bytes()
        with Image.open(io.BytesIO(content)) as image:
            # A JPEG is still read to its end, but decoded at an eighth of its size.
            image.draft(None, (1, 1))
            image.load()
    except FileNotFoundError:
        return "missing"
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return "truncated or unreadable"
    return hashlib.sha256(content).digest()
