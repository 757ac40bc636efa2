"""The three layers of an example's pixels, decoded at a dataset's size, and kept if they fit in memory."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tdlib.data.boxes import Box, soft_mask

Pixels = NDArray[np.uint8]
Size = tuple[int, int]
CHANNELS = {"images": 3, "foregrounds": 1, "crops": 3}
MADE_BY = {"foregrounds": f"{__name__}:foreground", "crops": f"{__name__}:crop"}
"""The code that is part of any method which reads the layer."""
_CACHE_BYTES = 2**30


def whole_image(image: Image.Image, size: Size) -> Pixels:
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def crop(image: Image.Image, mask: Image.Image | None, boxes: list[Box], size: Size) -> Pixels:
    """The smallest window of the frame's shape that holds all the boxes, or else the mask."""
    low, high = np.zeros(2), np.ones(2)
    if len(found := np.array(boxes)):
        low, high = found[:, :2].min(axis=0), (found[:, :2] + found[:, 2:]).max(axis=0)
    elif mask and mask.getbbox():
        low, high = np.reshape(np.array(mask.getbbox()), (2, 2)) / mask.size
    side = (high - low).max().clip(1 / min(image.size), 1)
    corner = ((low + high - side) / 2).clip(0, 1 - side)
    window = (np.concatenate([corner, corner + side]).clip(0, 1) * (image.size * 2)).tolist()
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR, window)).transpose(2, 0, 1)


def foreground(mask: Image.Image | None, boxes: list[Box], size: Size) -> Pixels:
    """The mask; with none or a blank one, the boxes; else nothing."""
    if mask is not None and mask.getbbox():
        solid = Image.fromarray((np.asarray(mask) != 0).view(np.uint8) * np.uint8(255))
        return np.asarray(solid.resize(size, Image.Resampling.BILINEAR))[None]
    return soft_mask(boxes, size)[None]


class PixelReader:
    """Reads many of `count` rows, given the function that decodes a layer of one."""

    def __init__(self, decode_row: Callable[[str, int], Pixels], count: int, size: Size) -> None:
        self.decode_row, self.count, self.size = decode_row, count, size
        self.keeps = count * 3 * size[0] * size[1] <= _CACHE_BYTES
        self.kept: dict[str, tuple[Pixels, NDArray[np.bool_]]] = {}

    def read(self, layer: str, rows: NDArray[np.intp], workers: int) -> Pixels:
        """A dataset under a gigabyte is kept as it is read."""
        if not self.keeps:
            return self.decode(layer, rows, workers)
        if layer not in self.kept:
            self.kept[layer] = self._room(layer, self.count), np.zeros(self.count, bool)
        pixels, read = self.kept[layer]
        if len(new := np.unique(rows[~read[rows]])):
            pixels[new], read[new] = self.decode(layer, new, workers), True
        return pixels[rows]

    def decode(self, layer: str, rows: NDArray[np.intp], workers: int) -> Pixels:
        """Read from the files. Threads need no shared memory."""
        pixels = self._room(layer, len(rows))

        def fill(first: int) -> None:
            for place in range(first, len(rows), workers):
                pixels[place] = self.decode_row(layer, rows[place])

        with ThreadPoolExecutor(workers) as pool:
            list((pool.map if workers > 1 else map)(fill, range(workers)))
        return pixels

    def _room(self, layer: str, count: int) -> Pixels:
        return np.empty((count, CHANNELS[layer], *self.size[::-1]), np.uint8)
