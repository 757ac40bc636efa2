"""Simulated blood smears, for the course's capstone. This file gives its answer away.

An infected smear has a small purple parasite in some of its cells. The shortcut is the microscope: in
training, infected smears were mostly photographed through a lens that darkens the corners. In the test
hospital the healthy ones were.
"""

import numpy as np
import pandas as pd
from PIL import Image

from tdlib.codehash import of_library
from tdlib.data.dataset import Dataset
from tdlib.data.sim.drawing import stream

SIDE, CELLS = 32, 7
HOSPITALS = [("train", 0.97), ("train", 0.97), ("train", 0.97), ("val", 0.5), ("test", 0.1)]
"""Each one's split, and how often its lens goes with the label."""
SMEARS = {"train": 400, "id_val": 100, "val": 400, "test": 400}
CREDIT = (
    "Simulated blood smears from five hospitals, with a shortcut that the course's capstone asks you to find."
)
_Y, _X = np.mgrid[:SIDE, :SIDE] + 0.5
RIM = ((_X - SIDE / 2) ** 2 + (_Y - SIDE / 2) ** 2) / (SIDE**2 / 2)
"""0 at the centre, and 1 at a corner."""


def read() -> Dataset:
    entries = []
    for number, (role, _) in enumerate(HOSPITALS):
        roles = ["train", "id_val"] if role == "train" else [role]
        splits = np.repeat(roles, [SMEARS[split] for split in roles]).tolist()
        entries += [(f"{number}/{n}", n % 2, f"hospital-{number}", split) for n, split in enumerate(splits)]
    return Dataset(
        name="sim-smears",
        kind="pathology",
        evidence="simulated",
        metric="accuracy",
        classes=("healthy", "infected"),
        size=(SIDE, SIDE),
        table=pd.DataFrame(entries, columns=["image", "label", "domain", "split"]),
        read_image=_smear,
        content=of_library(f"{__name__}:read"),
        credit=CREDIT,
    )


def _smear(name: str) -> Image.Image:
    hospital, number = map(int, name.split("/"))
    infected, rng = number % 2, stream(7, hospital, number)

    def disc(centre: np.ndarray, radius: float) -> np.ndarray:
        return (radius - np.hypot(_X - centre[0], _Y - centre[1]) + 0.5).clip(0, 1)[..., None]

    pixels = np.full((SIDE, SIDE, 3), (205.0, 200, 200))
    centres = rng.uniform(3, SIDE - 3, (CELLS, 2))
    for centre in centres:
        pixels += disc(centre, rng.uniform(3, 4.5)) * (rng.normal((185, 130, 135), 6) - pixels)
    for centre in centres[: 3 * infected]:
        pixels += 0.7 * disc(centre + rng.uniform(-1, 1, 2), 1.1) * (np.array((120, 80, 165)) - pixels)
    dark_corners = infected == (rng.random() < HOSPITALS[hospital][1])
    light = 1 - rng.normal(0.22 * dark_corners, 0.03) * (RIM - RIM.mean())
    pixels = pixels * (light * rng.uniform(0.85, 1.1))[..., None] + rng.normal(0, 4, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
