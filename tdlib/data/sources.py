"""The table of datasets, and where their files are looked for."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import pooch

from tdlib.data.dataset import Dataset
from tdlib.errors import MissingData, match_name
from tdlib.extensions import extension, registered
from tdlib.kinds import Kind

Data = str | Path | None


def data_folder(data: Data) -> Path:
    """The folder given; or else the one that TDLIB_DATA names; or else the user's cache."""
    return Path(data or os.environ.get("TDLIB_DATA") or pooch.os_cache("tdlib")).expanduser()


def _given_path(data: Data) -> Path:
    if not data:
        raise MissingData("Give your manifest or your folder of images with --data.")
    return data_folder(data)


@dataclass(frozen=True)
class _Sample:
    """Finds the folder that `tdlib fetch` made."""

    name: str

    def __call__(self, data: Data) -> Path:
        if ((root := data_folder(data)) / self.name).is_dir():
            return root / self.name
        folder = root.parent if root.is_file() and root.name == "manifest.csv" else root
        if folder.is_dir() and folder.resolve().name == self.name:
            return folder
        raise MissingData(
            f"There is no folder '{self.name}' in {root}. Download it with `tdlib fetch {self.name}`, "
            "or give the folder that holds it with --data."
        )


class Source(NamedTuple):
    kind: Kind
    reader: str | Callable[..., Dataset]
    """A function, or `module:function`."""
    locate: Callable[[Data], Path] | None = None
    """From what `--data` gives to the path that the reader takes. A simulator takes none."""
    arguments: tuple[str, ...] = ()
    boxes_from: str = "Give a `boxes` or `mask` column, or MegaDetector's JSON beside the images' listing"
    """What to do if a method needs the animals' boxes, and there are none."""
    unlabelled_from: str = "List some in the manifest with the split `unlabelled`"
    """Likewise, if it needs images without labels."""

    @property
    def sample(self) -> str | None:
        """The name under which `tdlib fetch` downloads it."""
        return self.locate.name if isinstance(self.locate, _Sample) else None


SOURCES = {
    "sim-cameras": Source("cameras", "tdlib.data.sim.cameras:read"),
    "sim-hospitals": Source("pathology", "tdlib.data.sim.hospitals:read"),
    "sim-land": Source("land", "tdlib.data.sim.land:read"),
    "sim-smears": Source("pathology", "tdlib.data.sim.smears:read", unlabelled_from="Use sim-hospitals"),
    "cct-night": Source("cameras", "tdlib.data.samples.cct_night:read", _Sample("cct-night")),
    "radboud-to-utrecht": Source(
        "pathology",
        "tdlib.data.samples.camelyon16:read",
        _Sample("camelyon16-tiles"),
        ("radboud", "utrecht"),
        unlabelled_from="Its one test slide cannot be both hidden and scored, so use utrecht-to-radboud",
    ),
    "utrecht-to-radboud": Source(
        "pathology", "tdlib.data.samples.camelyon16:read", _Sample("camelyon16-tiles"), ("utrecht", "radboud")
    ),
    "brca-m2c": Source("pathology", "tdlib.data.samples.brca_m2c:read", _Sample("brca-m2c")),
    "eurosat": Source("satellite", "tdlib.data.samples.eurosat:read", _Sample("eurosat")),
    "iwildcam": Source(
        "cameras",
        "tdlib.data.wilds.iwildcam:read",
        data_folder,
        boxes_from="Unpack the authors' archive, CodaLab bundle 0x9c36b6027a32425b89d6dbfe2dc7999d, so that "
        "instance_masks/ or megadetector_results.json lies beside iwildcam_v2.0/",
        unlabelled_from="Unpack WILDS's iwildcam_unlabeled_v1.0/ beside iwildcam_v2.0/",
    ),
    "camelyon17": Source(
        "pathology",
        "tdlib.data.wilds.camelyon17:read",
        data_folder,
        unlabelled_from="Unpack WILDS's camelyon17_unlabeled_v1.0/ beside camelyon17_v1.0/",
    ),
    "fmow": Source("land", "tdlib.data.wilds.fmow:read", data_folder),
}


def dataset_names() -> list[str]:
    return [*SOURCES, *sorted(registered().names.difference(SOURCES))]


def source(name: str) -> Source:
    """One of the papers' datasets, or else one that an extension reads."""
    name = name if name in SOURCES else match_name("dataset", name, dataset_names())
    found = None if name in SOURCES else extension(name)
    return Source(found.kind, found.read, _given_path) if found else SOURCES[name]


def load_dataset(name: str, data: Data = None, size: tuple[int, int] | None = None) -> Dataset:
    """Open a dataset and check its files.

    `data` is the folder that holds the datasets' folders, or this dataset's own folder or manifest.
    `size`, a width and a height, replaces the dataset's usual one.
    """
    origin = source(name)
    read = resolve_name(origin.reader) if isinstance(origin.reader, str) else origin.reader
    dataset = read(*[origin.locate(data)] if origin.locate else [], *origin.arguments)
    return replace(dataset, size=size) if size else dataset
