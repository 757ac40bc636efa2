"""Unpacking a download once, so that neither a kill nor a second process leaves half a dataset."""

import gzip
import hashlib
import os
import shutil
import sys
import tarfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import pooch
from filelock import FileLock
from tqdm import tqdm

from tdlib.data.store import SPARE_BYTES
from tdlib.errors import InputError

_GROWTH = 1.2  # Images hardly compress, but each small file fills whole blocks of the disk.
_TAIL_BYTES = 2**16


def unpack_once(sources: Sequence[Path], stem: Path, write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills from `sources`: beside `stem`, or if that is read-only in the cache.

    It is named for the sources' last bytes, where gzip keeps its checksum and Parquet its index, so that
    another download is never taken for this one.
    """
    digest = hashlib.sha256()
    for source in sources:
        with source.open("rb") as file:
            file.seek(max(0, source.stat().st_size - _TAIL_BYTES))
            digest.update(file.read())
    folder = stem.with_name(f"{stem.name}-unpacked-{digest.hexdigest()[:8]}")
    if not folder.exists() and not os.access(folder.parent, os.W_OK):
        folder = pooch.os_cache("tdlib") / folder.name
    if folder.exists():
        return folder

    partial = folder.with_name(f".partial-{folder.name}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            return folder
        shutil.rmtree(partial, ignore_errors=True)
        needed = _GROWTH * sum(source.stat().st_size for source in sources) + SPARE_BYTES
        if needed > (free := shutil.disk_usage(folder.parent).free):
            raise InputError(
                f"Unpacking {sources[0].name} needs {needed / 1e9:.1f} GB, and {folder.parent} has "
                f"{free / 1e9:.1f} GB free. Link to it from a larger disk, and give the link with --data."
            )
        print(f"Unpacking, once, into {folder}", file=sys.stderr)
        partial.mkdir()
        try:
            write(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def extract(archive: Path) -> Path:
    """The folder that holds a `.tar.gz` file's contents."""

    def write(folder: Path) -> None:
        try:
            with (
                archive.open("rb") as file,
                tqdm.wrapattr(file, "read", total=archive.stat().st_size, delay=2) as counted,
                gzip.open(counted) as stream,
                tarfile.open(fileobj=stream, mode="r|") as tar,
            ):
                tar.extractall(folder, filter="data")
                stream.read()  # gzip compares its checksum only at the very end.
        except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"Cannot unpack {archive}: {error}. Bring a whole copy of it.") from None

    return unpack_once([archive], archive.with_name(archive.stem.removesuffix(".tar")), write)
