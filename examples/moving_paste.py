"""Copy-Paste that also moves and rescales the animal. `moving_paste.yaml` tries it on real cameras."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import affine

from tdlib.data import Dataset


class MovingPaste:
    """Backgrounds are chosen as Same Y chooses them. The animal grows or shrinks by up to `zoom` times."""

    def __init__(self, dataset: Dataset, zoom: float = 1.5) -> None:
        self.dataset, self.zoom = dataset, zoom
        known = dataset.table[dataset.table.split.isin(["train", "background"])]
        empty = known[known.label.isin([dataset.empty_label, -1])]
        self.backgrounds = {
            label: empty.index[empty.domain.isin(seen.domain)]
            for label, seen in known.drop(empty.index).groupby("label")
        }

    def __call__(self, images: Tensor, rows: np.ndarray, rng: Generator) -> Tensor:
        for place, row in enumerate(rows):
            pool = self.backgrounds.get(self.dataset.table.label[row], [])
            mask = torch.from_numpy(self.dataset.foregrounds([row])[0]).to(images.device)
            if len(pool) and mask.any():
                background = torch.from_numpy(self.dataset.images([rng.choice(pool)])[0]).to(images.device)
                moved = self.move(torch.cat([images[place], mask]).float(), rng)
                images[place] = background.float().lerp(moved[:3], moved[3:] / 255).round()
            if rng.random() < 0.5:  # Like Same Y it ends with a flip, so `flip` is its control too.
                images[place] = images[place].flip(-1)
        return images

    def move(self, layers: Tensor, rng: Generator) -> Tensor:
        """The image and its mask, with the animal at a random size and place within the frame."""
        pixels = layers[3].nonzero().flip(1).cpu().numpy()
        low, high, frame = pixels.min(axis=0), pixels.max(axis=0) + 1, np.array(layers.shape[:0:-1])
        scale = min(self.zoom ** rng.uniform(-1, 1), *frame / (high - low))
        centre, size = (low + high) / 2, scale * (high - low)
        target = size / 2 + rng.random(2) * (frame - size)
        shift, smooth = (target - centre).tolist(), InterpolationMode.BILINEAR
        return affine(layers, 0, shift, scale, [0, 0], smooth, center=centre.tolist())
