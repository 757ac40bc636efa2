"""Simulated pathology: nuclei in stroma, coloured by the Beer–Lambert law with each hospital's stains.

Shape carries the label: tumour nuclei are larger, longer and more ragged, and fewer, so that they cover
the same area. Colour is a shortcut: tumour is stained darker in training, and paler in the test hospital.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from tdlib.codehash import of_library
from tdlib.data.dataset import Dataset, Unlabelled
from tdlib.data.sim.drawing import CANVAS, smooth_noise, stream


class Hospital(NamedTuple):
    split: str
    haematoxylin: tuple[float, float, float]
    """Optical density in red, green and blue, for a unit of stain."""
    eosin: tuple[float, float, float]
    tumour_shift: float
    """The logarithm of how much more stain a tumour patch takes up than a normal one."""


HOSPITALS = [
    Hospital("train", (0.65, 0.74, 0.29), (0.09, 0.92, 0.22), 0.4),
    Hospital("train", (0.58, 0.78, 0.34), (0.14, 0.86, 0.30), 0.4),
    Hospital("train", (0.72, 0.70, 0.25), (0.12, 1.02, 0.16), 0.4),
    Hospital("val", (0.56, 0.72, 0.40), (0.06, 0.80, 0.36), 0.0),
    Hospital("test", (0.76, 0.82, 0.24), (0.24, 0.96, 0.14), -0.4),
]
SLIDES = 10
PATCHES = {"train": 60, "id_val": 8, "id_test": 8, "val": 30, "test": 50, "unlabelled": 100}
"""For each slide. Half are tumour."""
SLIDE_SPREAD, PATCH_SPREAD = 0.06, 0.10
"""Deviations of the logarithm of the stain taken up."""
GRADE_SPREAD = 0.25
"""A patch's grade is its label plus noise of this deviation, so a few patches look like the other class."""
NUCLEAR_AREA = 0.24
CREDIT = (
    "Simulated pathology: five hospitals, three of them for training. The simulator is built so that "
    "colour predicts the label in training and misleads in the test hospital. It shows a mechanism and is "
    "no evidence for the paper."
)


def read() -> Dataset:
    entries = []
    for number, hospital in enumerate(HOSPITALS):
        roles = ["train", "id_val", "id_test"] if hospital.split == "train" else [hospital.split]
        splits = np.repeat(roles, [PATCHES[split] for split in roles]).tolist()
        entries += [
            (f"{number}/{slide}/{patch}", patch % 2, f"hospital-{number}", split, f"slide-{number}{slide}")
            for slide in range(SLIDES)
            for patch, split in enumerate(splits)
        ]
    return Dataset(
        name="sim-hospitals",
        kind="pathology",
        evidence="simulated",
        metric="accuracy",
        classes=("normal", "tumor"),
        size=(48, 48),
        table=pd.DataFrame(entries, columns=["image", "label", "domain", "split", "group"]),
        read_image=_patch,
        content=of_library(f"{__name__}:read"),
        credit=CREDIT,
        read_unlabelled=_unlabelled,
    )


def _unlabelled() -> Unlabelled:
    """Ten further slides from the test hospital."""
    number = len(HOSPITALS) - 1
    slides, patches = range(SLIDES, 2 * SLIDES), range(PATCHES["unlabelled"])
    names = [f"{number}/{slide}/{patch}" for slide in slides for patch in patches]
    return Unlabelled(
        pd.DataFrame({"image": names, "domain": f"hospital-{number}"}), _patch, of_library(f"{__name__}:read")
    )


def _patch(name: str) -> Image.Image:
    number, slide, patch = map(int, name.split("/"))
    hospital, label, rng = HOSPITALS[number], patch % 2, stream(5, number, slide, patch)
    nuclei = _nuclei(label + rng.normal(0, GRADE_SPREAD), rng)
    chromatin = 1 + 0.16 * smooth_noise(rng, 44, 44)
    fibres = np.rot90(smooth_noise(rng, 7, 30), int(rng.integers(2)))
    gaps = (2.6 - 2 * smooth_noise(rng, 7, 7)).clip(0.1, 1)
    stroma = (0.5 + 0.1 * fibres) * gaps * (1 - 0.6 * nuclei)
    amounts = np.stack([0.1 * gaps + 1.5 * nuclei * chromatin, stroma], axis=-1)

    uptake = hospital.tumour_shift * (label - 0.5) + stream(4, number, slide).normal(0, SLIDE_SPREAD, 2)
    uptake += rng.normal(0, PATCH_SPREAD) + rng.normal(0, PATCH_SPREAD / 2, 2)
    stains = np.exp(uptake)[:, None] * [hospital.haematoxylin, hospital.eosin]
    return Image.fromarray((248 * np.exp(-amounts.clip(0) @ stains.astype(np.float32))).astype(np.uint8))


def _nuclei(grade: float, rng: np.random.Generator) -> NDArray:
    """How much of each pixel is nucleus. Grade 0 is small and round; grade 1 is large, long and ragged."""
    radius = 4.2 * 1.45**grade
    count = round(NUCLEAR_AREA * CANVAS**2 / (np.pi * radius**2))
    side = int(np.ceil(np.sqrt(1.2 * count)))  # Nuclei sit on a shaken grid, so that few overlap.
    cell = rng.permutation(side**2)[:count, None]
    shake = rng.uniform(0.25, 0.75, (2, count, 1))
    centre = (cell % side + shake[0] + 1j * (cell // side + shake[1])) * CANVAS / side

    angle, odd = np.linspace(0, 2 * np.pi, 14, endpoint=False), max(grade, 0)
    reach = radius * rng.uniform(0.85, 1.15, (count, 1)) * (1 + 0.1 * odd * rng.standard_normal((count, 14)))
    stretch = 1 + rng.uniform(0, 0.1 + 0.45 * odd, (count, 1))
    turn = np.exp(2j * np.pi * rng.random((count, 1)))
    outlines = centre + turn * reach * (stretch * np.cos(angle) + 1j * np.sin(angle) / stretch)

    image = Image.new("L", (2 * CANVAS, 2 * CANVAS))  # Twice the size, which smooths the edges.
    draw = ImageDraw.Draw(image)
    for outline in (2 * outlines).view(np.float64).tolist():
        draw.polygon(outline, 255)
    return np.asarray(image.reduce(2), np.float32) / 255
