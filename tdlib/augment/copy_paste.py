"""Copy-Paste: Algorithm 1 of Gao et al."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from tdlib.augment.base import Augmentation, blend
from tdlib.data.dataset import Dataset, Pixels, Rows
from tdlib.tensors import each_piece, send


def paste(images: Tensor, foregrounds: Tensor, backgrounds: Tensor) -> Tensor:
    """Each animal, where it stood, on another background. A foreground of 255 is wholly animal."""
    return blend(images, backgrounds, foregrounds.float().div_(255))


def background_pools(dataset: Dataset, same_y: bool) -> dict[int, Rows]:
    """For each species, the empty training frames that it may be pasted on."""
    known = dataset.table[dataset.table.split.isin(["train", "background"])]
    empty = known[known.label.isin([dataset.empty_label, -1])]
    return {
        label: empty.index[empty.domain.isin(seen.domain.unique())].to_numpy()
        if same_y
        else empty.index.to_numpy()
        for label, seen in known.drop(empty.index).groupby("label")
    }


class CopyPaste(Augmentation):
    """Pastes animals on empty training frames: from cameras that saw the species if `same_y`, else from any.

    An empty frame, and one with no foreground or no background, is only flipped.
    """

    flips = needs_rows = True

    def __init__(self, dataset: Dataset, same_y: bool = True, p: float = 1.0) -> None:
        super().__init__(p)
        self.dataset, self.labels = dataset, dataset.table.label.to_numpy()
        self.size, self.pools = dataset.size, background_pools(dataset, same_y)

    def change(self, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        chosen = chosen[[len(self.pools.get(label, ())) > 0 for label in self.labels[rows[chosen]]]]
        foregrounds = self.dataset.foregrounds(rows[chosen])
        if not (found := foregrounds.max(axis=(1, 2, 3)) > 0).all():
            chosen, foregrounds = chosen[found], foregrounds[found]
        drawn = np.array([rng.choice(self.pools[label]) for label in self.labels[rows[chosen]]], np.intp)
        masks, backgrounds = send(foregrounds, images.device), send(self.dataset.images(drawn), images.device)

        def pasted(some: Tensor, at: slice) -> Tensor:
            window, result = _window(foregrounds[at]), backgrounds[at]
            result[window] = paste(some[window], masks[at][window], result[window])
            return result

        each_piece(images, chosen, pasted)


def _window(foregrounds: Pixels) -> tuple[slice, ...]:
    """The least rectangle that holds all the animals. Outside it there is nothing to blend."""
    down, across = (np.flatnonzero(foregrounds.max(axis=(0, 1, axis))) for axis in (3, 2))
    return np.s_[:, :, down[0] : down[-1] + 1, across[0] : across[-1] + 1]
