"""Stain normalisation, by the colour transfer of Reinhard et al. (2001)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Dataset, Rows
from tdlib.tensors import each_piece, send, to_bytes

CONES = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
"""From red, green and blue to the eye's long, medium and short cones."""
AXES = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])
"""From their logarithms to lαβ: lightness, yellow against blue, and red against green."""
FLAT = 1e-3
"""The least deviation, so that a flat image is not divided by 0."""
MOST_IMAGES = 256


def to_lab(images: Tensor) -> Tensor:
    """Of shape (N, 3, pixels). One is added to each value, so that black has a logarithm."""
    cones = send(CONES, images.device) @ (images.flatten(2).float() + 1)
    return send(AXES, images.device) @ cones.log_()


def moments(lab: Tensor) -> Tensor:
    """Each image's mean and deviation on each axis, of shape (N, 2, 3)."""
    return torch.stack([lab.mean(dim=2), lab.std(dim=2, correction=0).clamp(min=FLAT)], dim=1)


def transfer(images: Tensor, target: Tensor, source: Tensor | None = None) -> Tensor:
    """Move colours from the moments `source`, or else each image's own, to the moments `target`."""
    lab = to_lab(images)
    mean, deviation = (moments(lab) if source is None else source)[..., None].unbind(1)
    lab = (lab - mean) / deviation * target[1, :, None] + target[0, :, None]
    cones = (send(AXES.T, images.device) @ lab).clamp_(max=10).exp_()
    pixels = send(np.linalg.inv(CONES), images.device) @ cones - 1
    return to_bytes(pixels.clamp_(0, 255)).view(images.shape)


class StainNorm(Augmentation):
    """Gives every image the colours of a reference. It is applied in evaluation too.

    With `stains_from="image"` each image is measured by itself. With `"group"` its whole slide is measured,
    which uses that slide's other images, without their labels, in evaluation too.
    `reference` is the means and the deviations in lαβ. Unset, it is the median of the training rows'.
    """

    def __init__(
        self, dataset: Dataset, stains_from: str = "image", reference: Sequence[Sequence[float]] | None = None
    ) -> None:
        super().__init__()
        self.dataset, self.needs_rows = dataset, {"image": False, "group": True}[stains_from]
        self.stains_from = stains_from
        self.groups, self.of_group = dataset.groups.to_numpy(), dict[str, NDArray]()
        if reference is None:
            rows = _sample(dataset.rows("train"))
            each = self._sources(rows) if self.needs_rows else moments(self._lab(rows)).numpy()
            reference = np.median(each, axis=0).astype(float).round(5).tolist()
        self.reference = np.array(reference)
        self.fitted = {"reference": self.reference.tolist()}

    @property
    def hashed_as(self) -> dict:
        """`of_group` is only a cache."""
        return vars(self) | {"of_group": None, "groups": None}

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        target = send(self.reference, images.device)
        if self.needs_rows:
            sources = send(self._sources(rows[chosen]), images.device)
            each_piece(images, chosen, lambda some, at: transfer(some, target, sources[at]))
        else:
            each_piece(images, chosen, lambda some, _: transfer(some, target))

    def _sources(self, rows: Rows) -> NDArray:
        for group in set(self.groups[rows]).difference(self.of_group):
            pixels = self._lab(_sample(np.flatnonzero(self.groups == group))).transpose(0, 1).flatten(1)
            self.of_group[group] = moments(pixels[None])[0].numpy()
        return np.stack([self.of_group[group] for group in self.groups[rows]])

    def _lab(self, rows: Rows) -> Tensor:
        return to_lab(torch.from_numpy(self.dataset.images(rows)))


def _sample(rows: Rows) -> Rows:
    return np.random.default_rng(0).permutation(rows)[:MOST_IMAGES]
