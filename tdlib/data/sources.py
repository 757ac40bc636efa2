"""The table of datasets, and where their files are looked for."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pooch

from tdlib.data import camelyon16, cct_night, sim_cameras, sim_hospitals, sim_land
from tdlib.data.dataset import Dataset, Kind
from tdlib.errors import InputError, known


class Source(NamedTuple):
    kind: Kind
    read: Callable[..., Dataset]
    folder: str | None = None
    """Its folder's name within the data folder. A simulator has none."""


SOURCES = {
    "sim-cameras": Source("cameras", sim_cameras.read),
    "sim-hospitals": Source("pathology", sim_hospitals.read),
    "sim-land": Source("land", sim_land.read),
    "cct-night": Source("cameras", cct_night.read, "cct-night"),
    "radboud-to-utrecht": Source(
        "pathology", partial(camelyon16.read, train_on="radboud", test_on="utrecht"), "camelyon16-tiles"
    ),
    "utrecht-to-radboud": Source(
        "pathology", partial(camelyon16.read, train_on="utrecht", test_on="radboud"), "camelyon16-tiles"
    ),
}


class MissingData(InputError):
    """A dataset's folder is not there at all."""


def data_folder(data: str | Path | None) -> Path:
    """The folder given; or else the one that TDLIB_DATA names; or else the user's cache."""
    return Path(data or os.environ.get("TDLIB_DATA") or pooch.os_cache("tdlib")).expanduser()


def load_dataset(name: str, data: str | Path | None = None, size: tuple[int, int] | None = None) -> Dataset:
    """Open a dataset and check its files.

    `data` is the folder that holds the datasets' folders, or this dataset's own folder or manifest.
    `size`, a width and a height, replaces the dataset's usual one.
    """
    source = SOURCES[known("dataset", name, SOURCES)]
    dataset = source.read(_locate(source.folder, data)) if source.folder else source.read()
    return replace(dataset, size=size) if size else dataset


def _locate(folder: str, data: str | Path | None) -> Path:
    root = data_folder(data)
    if (root / folder).is_dir():
        return root / folder
    own = root.parent if root.is_file() and root.name == "manifest.csv" else root
    if own.is_dir() and own.resolve().name == folder:
        return own
    raise MissingData(
        f"There is no folder '{folder}' in {root}. Download it with `tdlib fetch {folder}`, "
        "or give the folder that holds it with --data."
    )
