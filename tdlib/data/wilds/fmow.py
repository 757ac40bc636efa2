"""FMoW: land use from satellites, split by year and scored by region."""

from pathlib import Path

import numpy as np
import pandas as pd

from tdlib.data.dataset import Dataset
from tdlib.data.images import read_rgb
from tdlib.data.verify import verified_content
from tdlib.data.wilds.release import Release, read_columns, require

RELEASE = Release(
    name="fmow",
    version="1.1",
    table="rgb_metadata.csv",
    images="images",
    counts={"train": 76_863, "id_val": 11_483, "id_test": 11_327, "val": 19_915, "test": 22_108},
    credit="Functional Map of the World (Christie et al., 2018), as split by WILDS (Koh et al., 2021).",
)
_CATEGORIES = """
airport airport_hangar airport_terminal amusement_park aquaculture archaeological_site barn
border_checkpoint burial_site car_dealership construction_site crop_field dam debris_or_rubble
educational_institution electric_substation factory_or_powerplant fire_station flooded_road fountain
gas_station golf_course ground_transportation_station helipad hospital impoverished_settlement interchange
lake_or_pond lighthouse military_facility multi-unit_residential nuclear_powerplant office_building
oil_or_gas_facility park parking_lot_or_garage place_of_worship police_station port prison race_track
railway_bridge recreational_facility road_bridge runway shipyard shopping_mall single-unit_residential
smokestack solar_farm space_facility stadium storage_tank surface_mine swimming_pool toll_booth tower
tunnel_opening waste_disposal water_treatment_facility wind_farm zoo
"""
CLASSES = tuple(_CATEGORIES.split())
_VAL_FROM, _TEST_FROM = 2013, 2016


def read(data: Path, images: bool = True) -> Dataset:
    folder = RELEASE.find(data) if images else RELEASE.find_tables(data)
    path = folder / RELEASE.table
    rows = read_columns(path, ["split", "category", "country_code", "timestamp"])
    rows = rows[rows.split != "seq"]  # The index stays: files are numbered before these rows are dropped.
    time = pd.to_datetime(rows.timestamp, format="ISO8601", utc=True, errors="coerce")
    require(path, rows.split, rows.split.isin(["train", "val", "test"]), "train, val, test or seq")
    require(path, rows.category, rows.category.isin(CLASSES), "one of FMoW's classes")
    require(path, rows.timestamp, time.notna(), "a time like 2017-04-12T04:14:15Z")
    countries = read_columns(folder / "country_code_mapping.csv", ["alpha-3", "region"])
    regions = {code: name for code, name in zip(countries["alpha-3"], countries.region, strict=True) if name}

    year = time.dt.year
    period = np.select([year >= _TEST_FROM, year >= _VAL_FROM], ["test", "val"], "train")
    in_distribution = (period == "train") & (rows.split != "train")
    table = pd.DataFrame(
        {
            "image": "rgb_img_" + rows.index.astype(str) + ".png",
            "label": pd.Index(CLASSES).get_indexer(rows.category),
            "domain": year.astype(str),
            "split": rows.split.mask(in_distribution, "id_" + rows.split),
            "region": rows.country_code.map(regions).fillna("Other"),
        }
    )
    table = table[in_distribution | (rows.split == period)].reset_index(drop=True)
    return Dataset(
        name=RELEASE.name,
        kind="land",
        evidence="wilds",
        metric="worst_region_accuracy",
        classes=CLASSES,
        size=(224, 224),
        table=table,
        read_image=lambda name: read_rgb(folder / RELEASE.images / name),
        content=verified_content(folder / RELEASE.images, table.image.tolist()) if images else "",
        credit=RELEASE.describe(table),
    )
