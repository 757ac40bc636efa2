"""Generated images whose shift is known: in the mix of classes, in colour, in both or in neither."""

import numpy as np
import pandas as pd
from PIL import Image

from tdlib.data.dataset import Dataset

CLASSES = ("green", "ripe", "rotten")
USUAL_MIX, OTHER_MIX = (0.7, 0.2, 0.1), (0.1, 0.3, 0.6)
SIDE = 16


def picture(label, cast, rng, side=SIDE):
    """A disc that is the redder the later its class, with some overlap. `cast` is added to its redness."""
    y, x = np.mgrid[:side, :side] / side - rng.uniform(0.35, 0.65, (2, 1, 1))
    redness = (np.hypot(x, y) < 0.3) * 22 * (label - 1 + rng.normal(0, 0.5)) + cast
    pixels = rng.uniform(100, 150) + redness[..., None] * [1, -1, 0] + rng.normal(0, 8, (side, side, 3))
    return pixels.clip(0, 255).astype(np.uint8)


def shifted(mix=False, colour=False, seed=0, held_out=2, images=600, metric="accuracy", side=SIDE):
    """Three farms train. The farms of `val` have the shift, and half as many images.

    Either shift harms: the commonest class becomes the rarest, or every image gets greener.
    """
    rng, rows, pixels = np.random.default_rng(seed), [], {}
    for split, farms, count in [("train", 3, images), ("val", held_out, images // 2), ("test", 1, 12)]:
        away = split != "train"
        for number, label in enumerate(rng.choice(3, count, p=OTHER_MIX if mix and away else USUAL_MIX)):
            name = f"{split}-{number}.png"
            pixels[name] = picture(label, -18 * (colour and away), rng, side)
            rows.append((name, label, f"{split} farm {number % farms}", split))
    return Dataset(
        name="images",
        kind="images",
        evidence="simulated",
        metric=metric,
        classes=CLASSES,
        size=(side, side),
        table=pd.DataFrame(rows, columns=["image", "label", "domain", "split"]),
        read_image=lambda name: Image.fromarray(pixels[name]),
        content=str((mix, colour, seed)),
        noun=("farm", "farms"),
    )


def write(dataset, folder):
    """As files and a manifest."""
    folder.mkdir(exist_ok=True)
    for name in dataset.table.image:
        dataset.read_image(name).save(folder / name)
    table = dataset.table.assign(label=np.array(CLASSES)[dataset.table.label])
    table.rename(columns={"image": "path", "domain": "site"}).to_csv(folder / "photos.csv", index=False)
    return folder / "photos.csv"
