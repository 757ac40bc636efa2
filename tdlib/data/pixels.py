"""A dataset's pixels: its three layers, decoded at its size, and kept if they fit in memory."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tdlib.data.boxes import soft_mask

if TYPE_CHECKING:
    from tdlib.data.dataset import Dataset

Pixels = NDArray[np.uint8]
CHANNELS = {"images": 3, "foregrounds": 1, "crops": 3}
_CACHE_BYTES = 2**30


def whole_image(dataset: "Dataset", row: int) -> Pixels:
    image = dataset.read_image(dataset.table.at[row, "image"])
    return np.asarray(image.resize(dataset.size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def crop(dataset: "Dataset", row: int) -> Pixels:
    """The smallest window of the frame's shape that holds all the boxes, or else the mask."""
    image, low, high = dataset.read_image(name := dataset.table.at[row, "image"]), np.zeros(2), np.ones(2)
    if len(boxes := np.array(dataset.boxes(row))):
        low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    elif dataset.read_mask and (mask := dataset.read_mask(name)) and mask.getbbox():
        low, high = np.reshape(np.array(mask.getbbox()), (2, 2)) / mask.size
    side = (high - low).max().clip(1 / min(image.size), 1)
    corner = ((low + high - side) / 2).clip(0, 1 - side)
    window = (np.concatenate([corner, corner + side]).clip(0, 1) * (image.size * 2)).tolist()
    return np.asarray(image.resize(dataset.size, Image.Resampling.BILINEAR, window)).transpose(2, 0, 1)


def foreground(dataset: "Dataset", row: int) -> Pixels:
    """The mask; with none or a blank one, the boxes; else nothing."""
    mask = dataset.read_mask(dataset.table.at[row, "image"]) if dataset.read_mask else None
    if mask is not None and mask.getbbox():
        solid = Image.fromarray((np.asarray(mask) != 0).view(np.uint8) * np.uint8(255))
        return np.asarray(solid.resize(dataset.size, Image.Resampling.BILINEAR))[None]
    return soft_mask(dataset.boxes(row), dataset.size)[None]


class PixelReader:
    def __init__(self, dataset: "Dataset") -> None:
        self.dataset, (width, height) = dataset, dataset.size
        self.keeps = len(dataset.table) * 3 * width * height <= _CACHE_BYTES
        self.kept: dict[str, tuple[Pixels, NDArray[np.bool_]]] = {}

    def read(self, layer: str, rows: NDArray[np.intp], workers: int) -> Pixels:
        """From the store if there is one. Without, a dataset under a gigabyte is kept as it is read."""
        if layer in self.dataset.stored:
            return np.asarray(self.dataset.stored[layer])[rows]
        if not self.keeps:
            return self.decode(layer, rows, workers)
        if layer not in self.kept:
            self.kept[layer] = self._room(layer, count := len(self.dataset.table)), np.zeros(count, bool)
        pixels, read = self.kept[layer]
        if len(new := np.unique(rows[~read[rows]])):
            pixels[new], read[new] = self.decode(layer, new, workers), True
        return pixels[rows]

    def decode(self, layer: str, rows: NDArray[np.intp], workers: int) -> Pixels:
        """Read from the files. Threads need no shared memory."""
        read = {"images": whole_image, "foregrounds": foreground, "crops": crop}[layer]
        pixels = self._room(layer, len(rows))

        def fill(first: int) -> None:
            for place in range(first, len(rows), workers):
                pixels[place] = read(self.dataset, rows[place])

        with ThreadPoolExecutor(workers) as pool:
            list((pool.map if workers > 1 else map)(fill, range(workers)))
        return pixels

    def _room(self, layer: str, count: int) -> Pixels:
        return np.empty((count, CHANNELS[layer], *self.dataset.size[::-1]), np.uint8)
