"""Simulated satellite images: land use whose look drifts with the year, in regions of unequal size.

The layout of the ground carries the label. Each year the sensor is sharper and bluer, and more has been
built. Each region has its own soil and its own mix of uses, and the smallest builds the fastest.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

from tdlib.codehash import of_library
from tdlib.data.dataset import Dataset
from tdlib.data.sim.drawing import CANVAS, smooth_noise, stream


class Region(NamedTuple):
    share: float
    soil: tuple[int, int, int]
    scale: float
    """How large its plots and roofs are."""
    growth: int
    """How many stray roofs an image has by the last year."""


REGIONS = {
    "Europe": Region(0.40, (104, 122, 82), 1.0, 4),
    "Americas": Region(0.27, (132, 128, 88), 1.15, 5),
    "Asia": Region(0.20, (116, 112, 98), 0.9, 8),
    "Africa": Region(0.12, (172, 128, 88), 0.8, 12),
    "Other": Region(0.01, (150, 152, 150), 1.0, 2),
}
USES = ("airfield", "crops", "housing", "irrigation", "orchard", "reservoir", "solar farm", "warehouses")
YEARS = {"train": range(2002, 2013), "val": range(2013, 2016), "test": range(2016, 2018)}
IMAGES_A_YEAR = {"train": 160, "id_val": 24, "id_test": 24, "val": 160, "test": 300}
CREDIT = (
    "Simulated satellite images: eight uses of land from 2002 to 2017, in four regions of unequal size and a "
    "few images from elsewhere. It shows a mechanism and is no evidence for the paper."
)
_SHEET = 3 * CANVAS  # Drawn at twice the size, with room to turn.
_ROOFS = [(196, 192, 184), (168, 96, 76), (120, 124, 132)]


def read() -> Dataset:
    mixes = stream(6).dirichlet(np.full(len(USES), 4), len(REGIONS))
    entries = []
    for role, years in YEARS.items():
        roles = ["train", "id_val", "id_test"] if role == "train" else [role]
        for year in years:
            rng = stream(7, year)
            for number, split in enumerate(
                np.repeat(roles, [IMAGES_A_YEAR[each] for each in roles]).tolist()
            ):
                region = rng.choice(len(REGIONS), p=[each.share for each in REGIONS.values()])
                label = rng.choice(len(USES), p=mixes[region])
                name = f"{year}/{region}/{label}/{number}"
                entries.append((name, label, str(year), split, list(REGIONS)[region]))
    return Dataset(
        name="sim-land",
        kind="land",
        evidence="simulated",
        metric="worst_region_accuracy",
        classes=USES,
        size=(48, 48),
        table=pd.DataFrame(entries, columns=["image", "label", "domain", "split", "region"]),
        read_image=_photograph,
        content=of_library(f"{__name__}:read"),
        credit=CREDIT,
    )


def _photograph(name: str) -> Image.Image:
    year, place, label, number = map(int, name.split("/"))
    region, rng, late = list(REGIONS.values())[place], stream(8, year, number), (year - 2002) / 15
    sheet = Image.new("RGB", (_SHEET, _SHEET), region.soil)
    draw = ImageDraw.Draw(sheet)
    neighbour = USES[rng.integers(len(USES))]  # Another use intrudes at the edge.
    _lay_out(draw, neighbour, 135 * np.exp(2j * np.pi * rng.random()), region.scale, rng)
    _lay_out(draw, USES[label], complex(*rng.normal(0, 12, 2)), region.scale, rng)
    for x, y in (_SHEET / 2 + rng.uniform(-90, 90, (rng.poisson(region.growth * late**2), 2))).tolist():
        draw.rectangle((x, y, x + 12 * region.scale, y + 10 * region.scale), _ROOFS[rng.integers(3)])

    edge = _SHEET // 6
    view = sheet.rotate(rng.uniform(0, 360)).crop((edge, edge, _SHEET - edge, _SHEET - edge)).reduce(2)
    ground = np.asarray(view.filter(ImageFilter.GaussianBlur(1.5 - 1.1 * late)), np.float32)
    ground = ground * (1 + 0.07 * smooth_noise(rng, 9, 9))[..., None] * rng.uniform(0.8, 1.15)
    haze = (0.12 + 0.14 * smooth_noise(rng, 3, 3)).clip(0, 1)[..., None]
    tint = 1 + (late - 0.4) * np.array([-0.16, 0.0, 0.22])
    return Image.fromarray(((ground * (1 - haze) + 215 * haze) * tint).clip(0, 255).astype(np.uint8))


def _lay_out(
    draw: ImageDraw.ImageDraw, use: str, at: complex, scale: float, rng: np.random.Generator
) -> None:
    """Every use is a grid of plots: how many, how far apart, how large, round or not, and in what colours."""
    greens = [(70, 112, 58), (112, 140, 66), (168, 160, 92)]
    (across, down), pitch, size, rounded, colours = {
        "airfield": ((1, 2), (0, 34), (140, 13), False, [(84, 84, 90), (150, 150, 148)]),
        "crops": ((3, 3), (40, 36), (37, 33), False, greens),
        "housing": ((5, 5), (22, 22), (13, 11), False, _ROOFS),
        "irrigation": ((3, 3), (40, 40), (37, 37), True, greens),
        "orchard": ((6, 6), (19, 19), (12, 12), True, [(48, 84, 48), (70, 104, 56)]),
        "reservoir": ((2, 2), (30, 26), (68, 56), True, [(56, 88, 104), (60, 96, 96)]),
        "solar farm": ((2, 6), (58, 18), (52, 10), False, [(52, 62, 96), (70, 76, 100)]),
        "warehouses": ((2, 3), (56, 38), (44, 24), False, _ROOFS),
    }[use]
    scale *= rng.uniform(0.8, 1.2)
    for column, row in np.ndindex(across, down):
        if across * down > 4 and rng.random() < 0.2:
            continue
        x = _SHEET / 2 + at.real + scale * pitch[0] * (column - (across - 1) / 2) + rng.normal(0, 1.2)
        y = _SHEET / 2 + at.imag + scale * pitch[1] * (row - (down - 1) / 2) + rng.normal(0, 1.2)
        box = (
            x - scale * size[0] / 2,
            y - scale * size[1] / 2,
            x + scale * size[0] / 2,
            y + scale * size[1] / 2,
        )
        (draw.ellipse if rounded else draw.rectangle)(box, colours[rng.integers(len(colours))])
