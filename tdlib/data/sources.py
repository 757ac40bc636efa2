"""The table of datasets, and where their files are looked for."""

import os
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import pooch

from tdlib.data.dataset import Dataset
from tdlib.errors import MissingData, match_name
from tdlib.kinds import Kind


class Source(NamedTuple):
    kind: Kind
    reader: str
    """A function, as `module:function`."""
    files: str | None = None
    """What the reader gets: nothing, a sample's folder by name, the `data` folder or one's `own` path."""
    arguments: tuple[str, ...] = ()
    boxes_from: str = "Give a `boxes` or `mask` column, or MegaDetector's JSON beside the images' listing"
    """What to do if a method needs the animals' boxes, and there are none."""
    unlabelled_from: str = "List some in the manifest with the split `unlabelled`"
    """Likewise, if it needs images without labels."""


SOURCES = {
    "sim-cameras": Source("cameras", "tdlib.data.sim.cameras:read"),
    "sim-hospitals": Source("pathology", "tdlib.data.sim.hospitals:read"),
    "sim-land": Source("land", "tdlib.data.sim.land:read"),
    "sim-smears": Source("pathology", "tdlib.data.sim.smears:read", unlabelled_from="Use sim-hospitals"),
    "cct-night": Source("cameras", "tdlib.data.samples.cct_night:read", "cct-night"),
    "radboud-to-utrecht": Source(
        "pathology",
        "tdlib.data.samples.camelyon16:read",
        "camelyon16-tiles",
        ("radboud", "utrecht"),
        unlabelled_from="Its one test slide cannot be both hidden and scored, so use utrecht-to-radboud",
    ),
    "utrecht-to-radboud": Source(
        "pathology", "tdlib.data.samples.camelyon16:read", "camelyon16-tiles", ("utrecht", "radboud")
    ),
    "brca-m2c": Source("pathology", "tdlib.data.samples.brca_m2c:read", "brca-m2c"),
    "eurosat": Source("satellite", "tdlib.data.samples.eurosat:read", "eurosat"),
    "iwildcam": Source(
        "cameras",
        "tdlib.data.wilds.iwildcam:read",
        "data",
        boxes_from="Unpack the authors' archive, CodaLab bundle 0x9c36b6027a32425b89d6dbfe2dc7999d, so that "
        "instance_masks/ or megadetector_results.json lies beside iwildcam_v2.0/",
        unlabelled_from="Unpack WILDS's iwildcam_unlabeled_v1.0/ beside iwildcam_v2.0/",
    ),
    "camelyon17": Source(
        "pathology",
        "tdlib.data.wilds.camelyon17:read",
        "data",
        unlabelled_from="Unpack WILDS's camelyon17_unlabeled_v1.0/ beside camelyon17_v1.0/",
    ),
    "fmow": Source("land", "tdlib.data.wilds.fmow:read", "data"),
    "camera-traps": Source("cameras", "tdlib.own.dataset:read", "own", ("camera-traps",)),
    "histology": Source("pathology", "tdlib.own.dataset:read", "own", ("histology",)),
}


def data_folder(data: str | Path | None) -> Path:
    """The folder given; or else the one that TDLIB_DATA names; or else the user's cache."""
    return Path(data or os.environ.get("TDLIB_DATA") or pooch.os_cache("tdlib")).expanduser()


def load_dataset(name: str, data: str | Path | None = None, size: tuple[int, int] | None = None) -> Dataset:
    """Open a dataset and check its files.

    `data` is the folder that holds the datasets' folders, or this dataset's own folder or manifest.
    `size`, a width and a height, replaces the dataset's usual one.
    """
    source = SOURCES[match_name("dataset", name, SOURCES)]
    where = [_locate(source.files, data)] if source.files else []
    dataset = resolve_name(source.reader)(*where, *source.arguments)
    return replace(dataset, size=size) if size else dataset


def _locate(files: str, data: str | Path | None) -> Path:
    root = data_folder(data)
    if files == "own" and not data:
        raise MissingData("Give your manifest or your folder of images with --data.")
    if files in ("own", "data"):
        return root
    if (root / files).is_dir():
        return root / files
    folder = root.parent if root.is_file() and root.name == "manifest.csv" else root
    if folder.is_dir() and folder.resolve().name == files:
        return folder
    raise MissingData(
        f"There is no folder '{files}' in {root}. Download it with `tdlib fetch {files}`, "
        "or give the folder that holds it with --data."
    )
