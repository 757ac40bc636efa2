"""Judging the reader's own augmentation on the simulated blood smears."""

from collections.abc import Callable

import numpy as np
import torch

from tdlib.augment.build import draw
from tdlib.data import load_dataset
from tdlib.data.sim.smears import RIM


def fault(augmentation: Callable) -> str:
    """What is wrong with it, as far as that can be told without training."""
    smears = load_dataset("sim-smears")
    rows = smears.rows("train")[:400]
    images, labels = torch.from_numpy(smears.images(rows)), smears.table.label[rows].to_numpy()
    result = draw(augmentation, smears, rows)
    if torch.equal(result, images):
        return "It returns the images as they were."
    grey = result.float().mean(dim=1).numpy()
    shortcut = grey[:, RIM.mean() < RIM].mean(axis=1) / grey.mean(axis=(1, 2)).clip(min=1)
    right = ((shortcut < np.median(shortcut)) == labels).mean()
    if max(right, 1 - right) > 0.72:
        return (
            f"A rule that never looks for a parasite still labels {max(right, 1 - right):.0%} of your "
            "augmented images rightly. Vary what differs between the two average images, and by a good deal "
            "more than it differs there."
        )
    before, after = (each.float().diff(dim=-1).flatten(1) for each in (images, result))
    if after.abs().mean() < 0.3 * before.abs().mean():
        return "The shortcut is gone, but so is the fine detail, and a parasite is fine detail."
    return ""
