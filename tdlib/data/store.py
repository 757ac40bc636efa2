"""Decoding a dataset once, into memory-mapped arrays that every run of a study shares."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from tdlib.codehash import of_library
from tdlib.data.dataset import Dataset
from tdlib.data.pixels import CHANNELS, MADE_BY, Pixels
from tdlib.errors import InputError
from tdlib.files import replacing

SPARE_BYTES = 2**30
_CHUNK_BYTES = 2**25


class NoRoom(InputError):
    """The store does not fit on the disk."""


def attach(dataset: Dataset, folder: Path) -> Dataset:
    """The dataset, reading from its store if `folder` holds one, and else from its files as before."""
    paths = {layer: _path(dataset, folder, layer) for layer in CHANNELS}
    stored = {layer: pixels for layer, path in paths.items() if (pixels := _open(path)) is not None}
    return dataset.alike(store=folder, stored=stored)


def build(dataset: Dataset, folder: Path, layer: str, workers: int, progress: bool = True) -> None:
    """Store the `images`, `foregrounds` or `crops`. A second builder waits, and then has no work."""
    path, count = _path(dataset, folder, layer), len(dataset.table)
    shape = (count, CHANNELS[layer], *dataset.size[::-1])
    needed = int(np.prod(shape))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".store.lock"):
        if _open(path) is not None:
            return
        path.unlink(missing_ok=True)
        for left_by_a_kill in folder.glob(".partial-*"):
            left_by_a_kill.unlink()
        if needed + SPARE_BYTES > (free := shutil.disk_usage(folder).free):
            raise NoRoom(
                f"The decoded {layer} of {dataset.name} need {needed / 1e9:.1f} GB and 1 GB to spare, "
                f"and {folder} has {free / 1e9:.1f} GB free."
            )
        chunk = max(workers, _CHUNK_BYTES * count // needed)
        bar = tqdm(desc=f"Decoding {dataset.name}", total=count, unit="image", delay=2, disable=not progress)
        with bar, replacing(path) as partial, partial.open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, count, chunk):
                rows = np.arange(start, min(start + chunk, count))
                file.write(dataset.pixels.decode(layer, rows, workers).data)
                bar.update(len(rows))


def is_damaged(dataset: Dataset, folder: Path, layer: str) -> bool:
    return (path := _path(dataset, folder, layer)).exists() and _open(path) is None


def discard(dataset: Dataset, folder: Path) -> None:
    for layer in CHANNELS:
        _path(dataset, folder, layer).unlink(missing_ok=True)


def _open(path: Path) -> Pixels | None:
    """None if the file is absent or was cut short."""
    try:
        return np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None


def _path(dataset: Dataset, folder: Path, layer: str) -> Path:
    """Named for what decides the pixels. The splits do not, so folds share a store."""
    source = dataset.fingerprint_without_splits + (of_library(MADE_BY[layer]) if layer in MADE_BY else "")
    key = hashlib.sha256(f"{source} {dataset.size}".encode()).hexdigest()[:16]
    return folder / f"{dataset.name}-{layer}-{key}.npy"
