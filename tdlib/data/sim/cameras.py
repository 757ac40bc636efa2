"""Simulated camera traps: who is seen where. `wildlife.py` draws the pictures.

A camera's background gives away the few species that it sees, which is no use at a new camera.
Its habitat makes some species likelier, which holds at a new camera too.
"""

from functools import cache
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from tdlib.codehash import of_library
from tdlib.data.dataset import EMPTY, Dataset, Unlabelled
from tdlib.data.sim import wildlife
from tdlib.data.sim.drawing import stream

CAMERAS = {"train": 32, "val": 12, "test": 20}
FRAMES = {"train": 64, "id_val": 8, "id_test": 12, "val": 32, "test": 32, "unlabelled": 64}
SPECIES_A_CAMERA = 4
HOME_ODDS = 12
"""How many times likelier a camera is to see a species from its own habitat than one from another."""
EMPTY_SHARE = 0.2

SPECIES = [(body, coat) for body in wildlife.BODIES for coat in wildlife.COATS]
# A Latin square: the four coats of one body live in four habitats, so the habitat tells lookalikes apart.
HOME = np.array([sum(divmod(n, len(wildlife.COATS))) % len(wildlife.HABITATS) for n in range(len(SPECIES))])
ABUNDANCE = 1 / np.sqrt(1 + stream(0).permutation(len(SPECIES)))
CREDIT = (
    "Simulated camera traps: 24 species and empty frames, at 64 cameras in four habitats. The simulator is "
    "built so that backgrounds mislead and habitats help. It shows a mechanism and is no evidence for "
    "the paper."
)


def read(home_odds: float = HOME_ODDS, training_cameras: int = CAMERAS["train"]) -> Dataset:
    """The simulator. With `home_odds` 1 a habitat says nothing about its species."""
    entries = []
    poses: dict[str, tuple[str, str, wildlife.Pose] | None] = {}
    for camera, role in enumerate(np.repeat(list(CAMERAS), list(CAMERAS.values()))):
        if role == "train" and camera >= training_cameras:
            continue
        rng = stream(1, camera)
        residents = _residents(camera, home_odds, rng)
        chances = [EMPTY_SHARE, *(1 - EMPTY_SHARE) * ABUNDANCE[residents] / ABUNDANCE[residents].sum()]
        roles = ["train", "id_val", "id_test"] if role == "train" else [role]
        domain = f"{list(wildlife.HABITATS)[camera % len(wildlife.HABITATS)]}-{camera:02}"
        frames = count()
        for some in [roles, ["unlabelled"]] if role == "test" else [roles]:
            splits = np.repeat(some, [FRAMES[split] for split in some]).tolist()
            labels = rng.choice([0, *residents + 1], len(splits), p=chances).tolist()
            for split, label in zip(splits, labels, strict=True):
                name, pose = f"{camera}/{next(frames)}", wildlife.draw_pose(rng)
                body, coat = SPECIES[label - 1]
                poses[name] = (body, coat, pose) if label else None
                entries.append((name, label, domain, split, [pose.box] if label else []))
    table = pd.DataFrame(entries, columns=["image", "label", "domain", "split", "boxes"])
    hidden, content = table.split == "unlabelled", of_library(f"{__name__}:read")

    def read_image(name: str) -> Image.Image:
        camera, frame = map(int, name.split("/"))
        return wildlife.photograph(_scene(camera), poses[name], stream(3, camera, frame))

    def read_mask(name: str) -> Image.Image | None:
        return wildlife.silhouette(animal[0], animal[2]) if (animal := poses[name]) else None

    return Dataset(
        name="sim-cameras",
        kind="cameras",
        evidence="simulated",
        metric="macro_f1",
        classes=(EMPTY, *(f"{coat} {body}" for body, coat in SPECIES)),
        size=(48, 48),
        table=table[~hidden].reset_index(drop=True),
        read_image=read_image,
        read_mask=read_mask,
        content=content,
        credit=CREDIT,
        read_unlabelled=lambda: Unlabelled(table.loc[hidden, ["image", "domain"]], read_image, content),
    )


def _residents(camera: int, home_odds: float, rng: np.random.Generator) -> NDArray[np.intp]:
    """The species that a camera sees. The first is a native, by turns, so that training holds them all.

    As `home_odds` falls to 1, more and more cameras draw their first from all species instead.
    """
    turn, habitat = divmod(camera, len(wildlife.HABITATS))
    natives = np.flatnonzero(habitat == HOME)
    first = natives[turn % len(natives)]
    if home_odds < HOME_ODDS and stream(4, camera).random() > (home_odds - 1) / (HOME_ODDS - 1):
        first = stream(5, camera).integers(len(SPECIES))
    weights = ABUNDANCE * np.where(habitat == HOME, home_odds, 1)
    weights[first] = 0
    others = rng.choice(len(SPECIES), SPECIES_A_CAMERA - 1, replace=False, p=weights / weights.sum())
    return np.append(first, others)


@cache
def _scene(camera: int) -> Image.Image:
    return wildlife.scene(list(wildlife.HABITATS)[camera % len(wildlife.HABITATS)], stream(2, camera))
