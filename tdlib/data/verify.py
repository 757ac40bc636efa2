"""Decoding every file of a dataset once, and remembering those that are whole."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pooch
from PIL import Image
from tqdm import tqdm

from tdlib.errors import InputError, some
from tdlib.files import replacing

THREADS = min(8, os.cpu_count() or 1)
_CHUNK = 256


class FileInfo(NamedTuple):
    stat_key: str
    """The file's size and modification time."""
    sha256: str
    """A hash of its bytes, which is the same on every machine."""
    width: int
    height: int
    picture: str = ""
    """A hash of its pixels, which is the same in any lossless format and under any metadata."""
    steps: str = ""
    """What it took to make an RGB picture of it, as words."""
    peak: int | None = None
    """Its highest value, if it has 16 bits a sample and does not say how many of them are used."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


Inspector = Callable[[Path], tuple[Any, ...]]
"""Decodes a file and gives the fields of `FileInfo` from `width` on, or raises an InputError."""


def verify(folder: Path, names: Collection[str], kind: str, inspect: Inspector) -> dict[str, FileInfo | str]:
    """What each file holds, or else what is wrong with it. Each inspector has its own `kind` of cache."""
    cache = _cache_path(folder, kind)
    try:
        known = {name: FileInfo(*facts) for name, facts in json.loads(cache.read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        known = {}
    found: dict[str, FileInfo | str] = {
        name: known[name]
        for name in names
        if name in known and known[name].stat_key == stat_key(folder, name)
    }
    new = sorted(set(names) - found.keys())
    bar = tqdm(desc=f"Checking {kind}", total=len(new), unit="file", delay=2)
    try:
        with bar, ThreadPoolExecutor(THREADS) as pool, warnings.catch_warnings(action="ignore"):
            for start in range(0, len(new), _CHUNK):
                chunk = new[start : start + _CHUNK]
                found.update(zip(chunk, pool.map(lambda n: _open(folder, n, inspect), chunk), strict=True))
                bar.update(len(chunk))
    finally:  # An interrupted check keeps what it has done.
        if fresh := {name: info for name in new if isinstance(info := found.get(name), FileInfo)}:
            _save(cache, known | fresh)
    return found


def check_images(folder: Path, names: Sequence[str]) -> list[FileInfo]:
    """Decode and hash a published dataset's files. All that cannot be read are counted in one error."""
    found = verify(folder, names, "files", _stored_size)
    faults = [f"{name} ({fault.removeprefix('is ')})" for name in names if type(fault := found[name]) is str]
    if faults:
        raise InputError(f"{len(faults)} of {len(names)} images in {folder} cannot be read: {some(faults)}.")
    return [info for name in names if isinstance(info := found[name], FileInfo)]


def verified_content(folder: Path, names: Sequence[str]) -> str:
    """One hash of the files' bytes. While no file has changed, a run only looks at their sizes and times."""
    listing = json.dumps([names, [stat_key(folder, name) for name in names]])
    cache = _cache_path(folder, hashlib.sha256(listing.encode()).hexdigest()[:32])
    with suppress(OSError, ValueError):
        return json.loads(cache.read_bytes())
    digests = (bytes.fromhex(file.sha256) for file in check_images(folder, names))
    _save(cache, content := hashlib.sha256(b"".join(digests)).hexdigest())
    return content


def _cache_path(folder: Path, kind: str) -> Path:
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
    return Path(pooch.os_cache("tdlib")) / "verified-2" / f"{key}-{kind}.json"


def stat_key(folder: Path | str, name: str) -> str:
    try:
        status = os.stat(f"{folder}/{name}")  # noqa: PTH116  Building a Path costs more than the call.
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _stored_size(path: Path) -> tuple[int, int]:
    try:
        with Image.open(path) as image:
            size = image.size
            image.draft(None, (1, 1))  # A JPEG is still read to its end, but decoded at an eighth.
            image.load()
    except FileNotFoundError:
        raise InputError("is missing") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError("is truncated or unreadable") from None
    return size


def _open(folder: Path, name: str, inspect: Inspector) -> FileInfo | str:
    before, path = stat_key(folder, name), folder / name
    try:
        facts = inspect(path)
    except InputError as error:
        return str(error)
    with path.open("rb") as file:
        return FileInfo(before, hashlib.file_digest(file, "sha256").hexdigest(), *facts)


def _save(cache: Path, known: dict[str, FileInfo] | str) -> None:
    """Each process renames a whole file of its own into place. With no cache, a check is only slower."""
    with suppress(OSError), replacing(cache, alone=False) as partial:
        partial.write_text(json.dumps(known))
