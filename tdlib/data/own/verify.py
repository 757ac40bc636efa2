"""Decoding every file once, and remembering those that are sound."""

import hashlib
import json
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import pooch
from tqdm import tqdm

from tdlib.data.images import read_mask, read_upright
from tdlib.errors import InputError

THREADS = min(8, os.cpu_count() or 1)
_CHUNK = 256


class Sound(NamedTuple):
    stamp: str
    """The file's size and modification time."""
    file: str
    """A hash of its bytes, which is the same on every machine."""
    picture: str
    """A hash of its pixels, which is the same in any lossless format and under any metadata."""
    width: int
    height: int


def verify(folder: Path, names: set[str], masks: bool = False) -> dict[str, Sound | str]:
    """What each file holds, or else what is wrong with it."""
    kind = "masks" if masks else "images"
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
    cache = Path(pooch.os_cache("tdlib")) / "verified-1" / f"{key}-{kind}.json"
    try:
        known = {name: Sound(*facts) for name, facts in json.loads(cache.read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        known = {}
    found: dict[str, Sound | str] = {
        name: known[name] for name in names if name in known and known[name].stamp == _stamp(folder, name)
    }
    new = sorted(names - found.keys())
    bar = tqdm(desc=f"Checking {kind}", total=len(new), unit="file", delay=2)
    try:
        with bar, ThreadPoolExecutor(THREADS) as pool, warnings.catch_warnings(action="ignore"):
            for start in range(0, len(new), _CHUNK):
                chunk = new[start : start + _CHUNK]
                for name, facts in zip(
                    chunk, pool.map(lambda n: _open(folder, n, masks), chunk), strict=True
                ):
                    found[name] = facts
                    bar.update()
    finally:  # An interrupted check keeps what it has done.
        if fresh := {name: sound for name in new if isinstance(sound := found.get(name), Sound)}:
            _save(cache, known | fresh)
    return found


def _stamp(folder: Path, name: str) -> str:
    try:
        status = os.stat(f"{folder}/{name}")  # noqa: PTH116  Building a Path costs more than the call.
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _open(folder: Path, name: str, mask: bool) -> Sound | str:
    stamp, path = _stamp(folder, name), folder / name
    try:
        image = read_mask(path) if mask else read_upright(path)
    except InputError as error:
        return str(error)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    picture = hashlib.sha256(image.tobytes())
    picture.update(str(image.size).encode())
    return Sound(stamp, digest, picture.hexdigest()[:32], *image.size)


def _save(cache: Path, known: dict[str, Sound]) -> None:
    """Each process renames a whole file of its own into place. With no cache, a check is only slower."""
    with suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=cache.parent, delete=False) as file:
            file.write(json.dumps(known))
        Path(file.name).replace(cache)
