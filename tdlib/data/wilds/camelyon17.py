"""Camelyon17, from WILDS's own folder or from the Parquet mirror."""

from pathlib import Path

import numpy as np
import pandas as pd

from tdlib.data.dataset import Dataset, Unlabelled
from tdlib.data.images import read_rgb
from tdlib.data.verify import verified_content
from tdlib.data.wilds import mirror
from tdlib.data.wilds.release import Release, read_columns, require
from tdlib.errors import InputError, MissingData

RELEASE = Release(
    name="camelyon17",
    version="1.0",
    table="metadata.csv",
    images="patches",
    counts={"train": 302_436, "id_val": 33_560, "val": 34_904, "test": 85_054},
    credit="CAMELYON17 (Bandi et al., 2018; CC0), as cut and split by WILDS (Koh et al., 2021).",
)
UNLABELLED = RELEASE._replace(name="camelyon17_unlabeled")
CLASSES = ("normal", "tumor")
_OR_THE_MIRROR = f", or the Parquet files of {mirror.NAME}"
_PLACE = ["patient", "node", "x_coord", "y_coord"]
_VAL_CENTER, _TEST_CENTER = 1, 2
_NUMBERS = ["tumor", "slide", "center", "split"]


def read(data: Path, images: bool = True) -> Dataset:
    """Without `images`, only for its labels. The mirror is then no use, as its order may not be WILDS's."""
    try:
        folder = RELEASE.find(data, _OR_THE_MIRROR) if images else RELEASE.find_tables(data)
    except MissingData:
        if not (images and (shards := mirror.shards(data))):
            raise
        folder = mirror.unpack(shards)
        return _dataset(
            data, folder, read_columns(folder / RELEASE.table, ["image"], _NUMBERS), mirror.CREDIT
        )
    rows = read_columns(folder / RELEASE.table, numbers=[*_PLACE, *_NUMBERS])
    return _dataset(data, folder, rows.assign(image=_paths(rows)), images=images)


def _paths(rows: pd.DataFrame) -> pd.Series:
    slide = "patient_" + rows.patient.astype(str).str.zfill(3) + "_node_" + rows.node.astype(str)
    place = "_x_" + rows.x_coord.astype(str) + "_y_" + rows.y_coord.astype(str)
    return "patches/" + slide + "/patch_" + slide + place + ".png"


def _unlabelled(folder: Path) -> Unlabelled:
    """The test hospital's patches."""
    rows = read_columns(path := folder / UNLABELLED.table, numbers=[*_PLACE, "center"])
    if (rows := rows[rows.center == _TEST_CENTER]).empty:
        raise InputError(f"{path} has no patch from the test hospital, center {_TEST_CENTER}.")
    table = pd.DataFrame({"image": _paths(rows), "domain": rows.center.astype(str)})
    return Unlabelled(
        table, lambda name: read_rgb(folder / name), verified_content(folder, table.image.tolist())
    )


def _dataset(data: Path, folder: Path, rows: pd.DataFrame, *notes: str, images: bool = True) -> Dataset:
    val, test = rows.center == _VAL_CENTER, rows.center == _TEST_CENTER
    require(folder / RELEASE.table, rows.tumor, rows.tumor <= 1, "0 or 1")
    require(folder / RELEASE.table, rows.split, (rows.split <= 1) | val | test, "0 or 1")
    table = pd.DataFrame(
        {
            "image": rows.image,
            "label": rows.tumor,
            "domain": rows.center.astype(str),
            "split": np.select([val, test, rows.split == 1], ["val", "test", "id_val"], "train"),
            "group": rows.slide.astype(str),
        }
    )
    return Dataset(
        name=RELEASE.name,
        kind="pathology",
        evidence="wilds",
        metric="accuracy",
        classes=CLASSES,
        size=(96, 96),
        table=table,
        read_image=lambda name: read_rgb(folder / name),
        content=verified_content(folder, table.image.tolist()) if images else "",
        credit=RELEASE.describe(table, *notes),
        read_unlabelled=UNLABELLED.unlabelled(data, _unlabelled),
    )
