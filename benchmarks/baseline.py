"""The input pipeline in the authors' manner: Pillow and torchvision, one image at a time.

As in their code, masks and RandAugment are applied at the file's size, before the resize. Unlike theirs, it
looks up backgrounds and partners in lists made once, which favours the baseline.
"""

import random
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor
from torchvision.transforms.functional import normalize, to_pil_image, to_tensor

from tdlib.augment.copy_paste import background_pools
from tdlib.augment.cutout import FILL, draw_square
from tdlib.augment.stain_jitter import EPSILON, STAINS
from tdlib.backbones import IMAGENET
from tdlib.data import Dataset
from tdlib.settings import Settings

Picture = Image.Image
MIX = torch.tensor(STAINS, dtype=torch.float32)
UNMIX = MIX.inverse()


def affine(image: Picture, *matrix: float) -> Picture:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


OPERATIONS: list[tuple[Callable[[Picture, float], Picture], float, float]] = [
    (lambda x, _: ImageOps.autocontrast(x), 0, 0),
    (lambda x, _: ImageOps.equalize(x), 0, 0),
    (lambda x, v: ImageEnhance.Brightness(x).enhance(v), 0.05, 0.95),
    (lambda x, v: ImageEnhance.Color(x).enhance(v), 0.05, 0.95),
    (lambda x, v: ImageEnhance.Contrast(x).enhance(v), 0.05, 0.95),
    (lambda x, v: ImageEnhance.Sharpness(x).enhance(v), 0.05, 0.95),
    (lambda x, v: ImageOps.posterize(x, int(v)), 4, 8),
    (lambda x, v: ImageOps.solarize(x, int(v)), 0, 256),
    (lambda x, v: x.rotate(v), -30, 30),
    (lambda x, v: affine(x, 1, v, 0, 0, 1, 0), -0.3, 0.3),
    (lambda x, v: affine(x, 1, 0, 0, v, 1, 0), -0.3, 0.3),
    (lambda x, v: affine(x, 1, 0, v * x.width, 0, 1, 0), -0.3, 0.3),
    (lambda x, v: affine(x, 1, 0, 0, 0, 1, v * x.height), -0.3, 0.3),
]


class Baseline:
    """Called with rows, it returns their normalised images and their targets. It always augments."""

    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        self.settings, self.dataset, self.rng = settings, dataset, np.random.default_rng(settings.seed)
        self.one = getattr(self, settings.method)
        table = dataset.table
        self.names, self.labels, self.domains = (table[key].tolist() for key in ("image", "label", "domain"))
        self.pools = background_pools(dataset, settings.method == "copy_paste_same_y")
        train = table[table.split == "train"]
        self.partners = {
            (label, domain): train.index[(train.label == label) & (train.domain != domain)].tolist()
            for label, domain in set(zip(train.label, train.domain, strict=True))
        }

    def __call__(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        images = torch.stack([normalize(to_tensor(self.one(row)), *IMAGENET) for row in rows])
        targets = torch.eye(len(self.dataset.classes))[[self.labels[row] for row in rows]]
        if self.settings.method not in ("mixup", "cutmix"):
            return images, targets
        order, lam = torch.randperm(len(rows)), self.beta()
        if self.settings.method == "mixup":
            images = lam * images + (1 - lam) * images[order]
        else:
            left, top, right, bottom = self.box(lam)
            images[:, :, top:bottom, left:right] = images[order, :, top:bottom, left:right]
            lam = 1 - (right - left) * (bottom - top) / images[0, 0].numel()
        return images, lam * targets + (1 - lam) * targets[order]

    def erm(self, row: int) -> Picture:
        return self.resize(self.open(row))

    mixup = cutmix = erm

    def flip(self, row: int) -> Picture:
        return maybe_mirror(self.erm(row))

    def copy_paste_all(self, row: int) -> Picture:
        image, pool = self.open(row), self.pools.get(self.labels[row], ())
        if len(pool) and (mask := self.mask(row, image)):
            image = Image.composite(image, self.open(self.rng.choice(pool)), mask)
        return maybe_mirror(self.resize(image))

    copy_paste_same_y = copy_paste_all

    def foreground_only(self, row: int) -> Picture:
        image = self.open(row)
        black, mask = Image.new("RGB", image.size), self.mask(row, image)
        return self.resize(Image.composite(image, black, mask) if mask else black)

    def stain_jitter(self, row: int) -> Picture:
        scale, shift = (2 * torch.rand(2, 3) - 1) * self.settings.hparam("sigma")
        stains = -torch.log(255 * to_tensor(self.erm(row)).permute(1, 2, 0) + EPSILON) @ UNMIX
        pixels = torch.exp(-(stains * (1 + scale) + shift) @ MIX) - EPSILON
        return to_pil_image((pixels / 255).clip(0, 1).permute(2, 0, 1))

    def randaugment(self, row: int) -> Picture:
        image = self.open(row)
        for operation, low, high in random.choices(OPERATIONS, k=self.settings.hparam("k")):
            image = operation(image, random.uniform(low, high))
        return maybe_mirror(self.resize(image))

    def cutout(self, row: int) -> Picture:
        image, boxes = self.erm(row), self.dataset.boxes(row) if self.settings.box_aware else []
        down, across = draw_square(*image.size, boxes, self.rng)
        image.paste(tuple(FILL.tolist()), (across.start, down.start, across.stop, down.stop))
        return maybe_mirror(image)

    def lisa(self, row: int) -> Picture:
        image = self.erm(row)
        if partners := self.partners[self.labels[row], self.domains[row]]:
            box = self.box(self.beta())
            image.paste(self.erm(random.choice(partners)).crop(box), box)
        return image

    def open(self, row: int) -> Picture:
        return self.dataset.read_image(self.names[row])

    def mask(self, row: int, image: Picture) -> Picture | None:
        mask = self.dataset.read_mask(self.names[row]) if self.dataset.read_mask else None
        return mask.resize(image.size).point([0] + [255] * 255) if mask else None

    def resize(self, image: Picture) -> Picture:
        return image.resize(self.dataset.size, Image.Resampling.BILINEAR)

    def beta(self) -> float:
        return self.rng.beta(self.settings.hparam("alpha"), self.settings.hparam("alpha"))

    def box(self, lam: float) -> tuple[int, int, int, int]:
        size = np.array(self.dataset.size)
        centre, reach = self.rng.random(2) * size, np.sqrt(1 - lam) * size / 2
        left, top, right, bottom = np.clip([centre - reach, centre + reach], 0, size).astype(int).flat
        return left, top, right, bottom


def maybe_mirror(image: Picture) -> Picture:
    return ImageOps.mirror(image) if random.random() < 0.5 else image
