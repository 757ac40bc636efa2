"""Datasets small enough to check by eye, and a way to undo the random flip."""

import numpy as np
import pandas as pd
import torch
from PIL import Image

from tdlib.data.dataset import Dataset

WIDTH, HEIGHT = 24, 16
BOX = (0.25, 0.25, 0.5, 0.5)


def noise(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))


def rng(seed=0):
    return np.random.default_rng(seed)


def toy(entries, masks=None, classes=("empty", "fox", "owl", "yak"), size=(WIDTH, HEIGHT), **columns):
    """A row for each (label, domain, split), with a picture of noise. `masks` maps rows to arrays."""
    table = pd.DataFrame(entries, columns=["label", "domain", "split"]).assign(**columns)
    table["image"] = table.index.astype(str)

    def read_mask(name):
        return Image.fromarray(masks[int(name)]) if int(name) in masks else None

    return Dataset(
        name="toy",
        kind="cameras",
        evidence="simulated",
        metric="macro_f1",
        classes=classes,
        size=size,
        table=table,
        read_image=lambda name: Image.fromarray(noise(*size[::-1], 3, seed=int(name)).numpy()),
        read_mask=read_mask if masks else None,
        content="toy",
    )


def images_of(dataset, rows):
    return torch.from_numpy(dataset.images(rows))


def unflipped(result, candidates):
    """For each image, the one candidate that it equals, mirrored or not."""
    found = []
    for image in result:
        [place] = [n for n, each in enumerate(candidates) if image.equal(each) or image.flip(-1).equal(each)]
        found.append(place)
    return np.array(found)
