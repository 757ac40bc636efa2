"""The real satellite sample: land use in 31 European countries, from EuroSAT."""

from pathlib import Path
from zlib import crc32

import pandas as pd

from tdlib.data.dataset import Dataset
from tdlib.data.images import read_rgb
from tdlib.data.verify import check_images
from tdlib.errors import InputError, some

SPLITS = {
    # For each split and region, its countries by their `country_id`.
    "train": {
        "west": {8: "France", 31: "United Kingdom"},
        "central": {9: "Germany"},
        "south": {23: "Portugal", 27: "Spain"},
        "north": {7: "Finland"},
    },
    "val": {
        "west": {1: "Belgium", 18: "Luxembourg"},
        "central": {0: "Austria", 26: "Slovenia", 29: "Switzerland"},
        "south": {3: "Cyprus", 10: "Greece", 19: "Malta"},
        "north": {5: "Denmark", 13: "Ireland"},
    },
    "test": {
        "west": {20: "Netherlands"},
        "central": {4: "Czechia", 11: "Hungary", 22: "Poland", 25: "Slovakia", 30: "Ukraine"},
        "south": {2: "Bulgaria", 14: "Italy", 24: "Romania"},
        "north": {6: "Estonia", 12: "Iceland", 15: "Latvia", 17: "Lithuania", 21: "Norway", 28: "Sweden"},
    },
}
CELL_DEGREES = 0.1
CREDIT = (
    "Sentinel-2 images from EuroSAT (Helber, Bischke, Dengel and Borth, 2019; MIT), in the countries that "
    "pappoja/eurosat gives them. Six countries train, ten validate and fifteen test. A tenth of the training "
    "countries' cells of latitude and longitude is ID validation. The shift is in place, where FMoW's is in "
    "time, so this tests Irie et al.'s remarks and not their figures."
)


def read(folder: Path) -> Dataset:
    """The images are found by name, wherever they lie within `folder`. One with no country is left out."""
    countries = pd.DataFrame(
        [
            (number, country, split, region)
            for split, regions in SPLITS.items()
            for region, named in regions.items()
            for number, country in named.items()
        ],
        columns=["country_id", "domain", "split", "region"],
    )
    places = pd.concat(_places(folder / "places" / f"{part}_index.csv") for part in SPLITS)
    table = places.assign(image=places.image_path.str.rpartition("/")[2]).merge(countries)
    table = table.sort_values("image", ignore_index=True)
    start = len(str(folder / "x")) - 1
    paths = {path.name: str(path)[start:] for path in sorted(folder.rglob("*.jpg"), key=str)}
    if missing := [name for name in table.image if name not in paths]:
        raise InputError(
            f"{folder} lacks {len(missing):,} images: {some(missing)}. Run `tdlib fetch eurosat`."
        )
    checked = check_images(folder, [paths[name] for name in table.image])

    # Neighbouring images look alike, so whole cells are held out.
    row, column = (
        (table[axis] // CELL_DEGREES).astype(int).astype(str) for axis in ("latitude", "longitude")
    )
    table["group"] = table.domain + " " + row + "," + column
    held_out = table.group.map(lambda cell: crc32(cell.encode()) % 10 == 0)
    table["split"] = table.split.mask(held_out & (table.split == "train"), "id_val")
    labels, classes = pd.factorize(table.label, sort=True)
    return Dataset(
        name="eurosat",
        kind="satellite",
        evidence="real-sample",
        metric="worst_region_accuracy",
        classes=tuple(classes),
        size=(64, 64),
        table=table.assign(label=labels)[["image", "label", "domain", "split", "group", "region"]],
        read_image=lambda name: read_rgb(folder / paths[name]),
        content="".join(file.sha256 for file in checked),
        credit=CREDIT,
    )


def _places(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path, usecols=["image_path", "label", "country_id", "latitude", "longitude"])
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Run `tdlib fetch eurosat`.") from None
