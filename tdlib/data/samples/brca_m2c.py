"""The real sample of twelve hospitals: squares around single cells of breast tissue, from BRCA-M2C."""

import hashlib
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from tdlib.data.dataset import Dataset
from tdlib.data.images import read_rgb
from tdlib.data.leaks import refuse_leaks
from tdlib.data.verify import check_images
from tdlib.errors import InputError

CLASSES = ("lymphocyte", "tumour or epithelial", "stromal")
SIDE = 48
# A7 and A8 hold three quarters of the cells. The ten small sites make three sets, chosen by their counts
# alone, so that each has about 2,000 cells and over 100 lymphocytes. Each set validates one fold.
_FIRST, _SECOND, _THIRD = ["AC", "W8", "Z7"], ["OL", "S3", "UU", "XX"], ["PE", "UL", "WT"]
FOLDS = (
    {"test": ["A8", *_THIRD], "val": _FIRST},
    {"test": ["A7"], "val": _SECOND},
    {"test": [*_FIRST, *_SECOND], "val": _THIRD},
)
# With `folds: 4`, every fold trains on three hospitals or more of over 500 cells. Counts alone chose them.
FOUR_FOLDS = (
    {"test": ["A8"], "val": _FIRST},
    {"test": ["A7"], "val": _SECOND},
    {"test": ["AC", "UL", "W8", "WT", "Z7"], "val": ["PE", "UU", "XX"]},
    {"test": ["OL", "PE", "S3", "UU", "XX"], "val": _FIRST},
)
CREDIT = (
    "Cells of breast tissue from BRCA-M2C (Abousamra et al., 2021; BSD-3-Clause), whose tiles are from "
    "TCGA's open-access slides. An example is a square of 48 pixels around one labelled cell. Two of the "
    "twelve hospitals hold three quarters of the cells. Telling cell types apart is not Camelyon17's task, "
    "so this tests the paper's mechanism and not its figures."
)


def read(folder: Path) -> Dataset:
    tiles = sorted(path.name for path in (folder / "images").glob("[!.]*.png"))
    if not tiles:
        raise InputError(f"{folder / 'images'} holds no tiles.")
    checked = check_images(folder / "images", tiles)
    table = pd.concat(
        [_cells(folder, tile, file.size) for tile, file in zip(tiles, checked, strict=True)],
        ignore_index=True,
    )
    folds, four = ([_splits(table, **sites) for sites in design] for design in (FOLDS, FOUR_FOLDS))
    for splits in folds + four:
        of_tile = splits.groupby(table.tile).first().reindex(tiles)
        pictures = [file.sha256 for file in checked]
        refuse_leaks("brca-m2c", pd.DataFrame({"image": tiles, "split": of_tile, "picture": pictures}))
    decoded = cache(lambda tile: read_rgb(folder / "images" / tile))

    def read_square(image: str) -> Image.Image:
        tile, centre = image.rsplit("#", 1)
        x, y = (int(each) - SIDE // 2 for each in centre.split(","))
        return decoded(tile).crop((x, y, x + SIDE, y + SIDE))

    return Dataset(
        name="brca-m2c",
        kind="pathology",
        evidence="real-sample",
        metric="macro_f1",
        classes=CLASSES,
        size=(SIDE, SIDE),
        table=table.drop(columns="tile").assign(split=folds[0]),
        read_image=read_square,
        content="".join(file.sha256 for file in checked),
        credit=CREDIT,
        transductive=True,
        folds=len(folds),
        fixed_folds={None: folds, len(four): four},
    )


def _cells(folder: Path, tile: str, size: tuple[int, int]) -> pd.DataFrame:
    """The tile's cells that lie far enough from its edge."""
    if not (match := re.match(r"TCGA-(\w\w)-\w{4}", tile)):
        raise InputError(f"{folder / 'images' / tile} is not named TCGA-<site>-<patient>-….png.")
    path = folder / "labels" / f"{tile.removesuffix('.png')}_gt_class_coords.txt"
    try:
        y, x, kind = np.loadtxt(path, int, ndmin=2).T
        if not np.isin(kind, (1, 2, 3)).all():
            raise ValueError("a class is not 1, 2 or 3")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as rows of `y x class`: {error}") from None
    inside = np.minimum.reduce([x, y, size[0] - x, size[1] - y]) >= SIDE // 2
    images = [f"{tile}#{across},{down}" for across, down in zip(x[inside], y[inside], strict=True)]
    return pd.DataFrame(
        {"image": images, "label": kind[inside] - 1, "domain": match[1], "group": match[0], "tile": tile}
    )


def _splits(table: pd.DataFrame, test: list[str], val: list[str]) -> pd.Series:
    """Of a training site's patients, in the order of their names' hashes, every sixth is `id_test`."""
    patients = table.drop_duplicates("group").sort_values(
        "group", key=lambda names: names.map(lambda name: hashlib.sha256(name.encode()).hexdigest())
    )
    held_out = patients.group[patients.groupby("domain").cumcount() % 6 == 3]
    rules = [table.domain.isin(test), table.domain.isin(val), table.group.isin(held_out)]
    return pd.Series(np.select(rules, ["test", "val", "id_test"], "train"))
