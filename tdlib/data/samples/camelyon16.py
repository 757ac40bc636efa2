"""The real pathology sample: tiles of lymph nodes from the two hospitals of CAMELYON16."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse.csgraph import connected_components

from tdlib.data.dataset import Dataset
from tdlib.data.images import read_rgb
from tdlib.data.leaks import refuse_leaks
from tdlib.data.verify import check_images
from tdlib.errors import InputError

CLASSES = ("normal", "tumor")
TILE, PATCH = 256, 64
LAST_RADBOUD_SLIDE = 70
CREDIT = (
    "Tiles from CAMELYON16 (Ehteshami Bejnordi et al., 2017; CC0), as cut by DIDSR/dldp, each divided into "
    "sixteen patches. Radboud has three slides and Utrecht one, so this shows a mechanism and does not "
    "measure clinical accuracy; intervals cover the seeds, not the slides. In Radboud the label nearly "
    "equals the slide, so its ID score is optimistic. No third hospital exists for validation."
)


def read(folder: Path, train_on: str, test_on: str) -> Dataset:
    tiles = _list_tiles(folder)
    checked = check_images(folder, tiles.file.tolist())
    for name, file in zip(tiles.file, checked, strict=True):
        if file.size != (TILE, TILE):
            raise InputError(f"{folder / name} is {file.size[0]}×{file.size[1]}, not {TILE}×{TILE}.")
    tiles["split"] = np.where(tiles.domain == train_on, "train", "test")
    refuse_leaks(str(folder), tiles.assign(image=tiles.file, picture=[file.sha256 for file in checked]))
    tiles.loc[_held_out(tiles[tiles.split == "train"]), "split"] = "id_val"

    corners = [f"{x},{y}" for y in range(0, TILE, PATCH) for x in range(0, TILE, PATCH)]
    table = tiles.merge(pd.DataFrame({"corner": corners}), how="cross")
    table["image"] = table.file + "#" + table.corner
    decoded = {name: read_rgb(folder / name) for name in tiles.file}

    def read_patch(image: str) -> Image.Image:
        name, corner = image.rsplit("#", 1)
        x, y = map(int, corner.split(","))
        return decoded[name].crop((x, y, x + PATCH, y + PATCH))

    return Dataset(
        name=f"{train_on}-to-{test_on}",
        kind="pathology",
        evidence="real-sample",
        metric="accuracy",
        classes=CLASSES,
        size=(PATCH, PATCH),
        table=table[["image", "label", "domain", "split", "group"]],
        read_image=read_patch,
        content="".join(file.sha256 for file in checked),
        credit=CREDIT,
        transductive=True,
    )


def _list_tiles(folder: Path) -> pd.DataFrame:
    entries = []
    for label, name in enumerate(CLASSES):
        paths = sorted((folder / name).glob("[!.]*.[pP][nN][gG]"))
        if not paths:
            raise InputError(f"{folder / name} holds no tiles.")
        for path in paths:
            if not (match := re.fullmatch(r"(tumor_(\d+))_(\d+)_(\d+)", path.stem)):
                raise InputError(f"{path} is not named tumor_<slide>_<x>_<y>.png.")
            hospital = "radboud" if int(match[2]) <= LAST_RADBOUD_SLIDE else "utrecht"
            entries.append((f"{name}/{path.name}", label, hospital, match[1], int(match[3]), int(match[4])))
    return pd.DataFrame(entries, columns=["file", "label", "domain", "group", "x", "y"])


def _held_out(tiles: pd.DataFrame) -> pd.Index:
    """Every fourth cluster of overlapping tiles of each label, so that no pixel is in two splits."""
    corner, slide = tiles[["x", "y"]].to_numpy(), tiles.group.to_numpy()
    overlap = (abs(corner[:, None] - corner).max(axis=2) < TILE) & (slide[:, None] == slide)
    clusters = pd.Series(connected_components(overlap)[1], index=tiles.index)
    place = clusters.groupby(tiles.label).rank(method="dense")
    return tiles.index[clusters.isin(clusters[place % 4 == 0])]
