"""The one dataset type: a table with a row for each image, and a way to read the images."""

import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from tdlib.data.boxes import Box, soft_mask
from tdlib.errors import InputError, some

Kind = Literal["cameras", "pathology", "land"]
Pixels = NDArray[np.uint8]

SCORED_SPLITS = ("id_val", "id_test", "val", "test")
EMPTY = "empty"
MIN_CONFIDENCE = 0.5
_CACHE_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images with labels, domains and splits.

    `table` is indexed from 0 and has these columns:

    - `image`: the name that `read_image` takes.
    - `label`: an index into `classes`, or -1 for a frame that can only serve Copy-Paste as a background.
    - `domain`: the camera, hospital or year.
    - `split`: `train`, `id_val`, `id_test`, `val` or `test`; for the label -1, `background` or `unused`.

    And, where they are known:

    - `group`: the sequence or slide.
    - `region`: what the worst-case score is taken over.
    - `boxes`: a list of (x, y, width, height), as fractions of the image.
    - `confidence`: the detector's confidence in its best box; 1 if the column is absent.
    """

    name: str
    kind: Kind
    evidence: Literal["simulated", "real-sample", "wilds"]
    metric: str
    classes: tuple[str, ...]
    size: tuple[int, int]
    """Width and height. Every image and mask is squashed to this."""
    table: pd.DataFrame = field(repr=False)
    read_image: Callable[[str], Image.Image] = field(repr=False)
    content: str = field(repr=False)
    """Changes whenever the pixels do."""
    read_mask: Callable[[str], Image.Image | None] | None = field(default=None, repr=False)
    about: str = field(default="", repr=False)
    """Credit and limits, which the report prints."""
    folds: int = 1
    """How many folds its domains are rotated in."""
    fixed_folds: tuple[pd.Series, ...] = field(default=(), repr=False)
    """Each fold's `split` column, if the source fixes them."""
    resampled_by: Literal["domain", "group"] = "domain"
    """What an interval resamples: groups, where a few domains hold most of the rows."""
    store: Path | None = field(default=None, repr=False)
    """The folder in which a study keeps what its runs share."""
    stored: Mapping[str, Pixels] = field(default_factory=dict, repr=False)
    """The `images`, `foregrounds` and `crops` that are decoded already."""
    _cache: dict[str, tuple[Pixels, NDArray[np.bool_]]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        """Refuse splits that leak. A column `picture`, if there is one, gives identical images one name."""
        if set(self.table.split) == {"new"}:  # Images that are only to be labelled.
            return
        train = self.table[self.table.split.isin(["train", "background"])]
        unseen = self.table[self.table.split.isin(["val", "test"])]
        for split in ("train", "test"):
            if not len(self.rows(split)):
                raise InputError(f"{self.name} has no images in the split '{split}'.")
        for column in self.table.columns.intersection(["domain", "group", "image", "picture"]):
            if shared := sorted(set(train[column].dropna()) & set(unseen[column])):
                raise InputError(f"{self.name}: {column} {some(shared)} is in both train and an OOD split.")

    @cached_property
    def fingerprint_without_splits(self) -> str:
        listing = self.table.drop(columns="split").to_csv(index=False, lineterminator="\n")
        return hashlib.sha256("\n".join([self.content, *self.classes, listing]).encode()).hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the table and the pixels, which does not depend on where the files lie."""
        described = [self.fingerprint_without_splits, *self.table.split]
        return hashlib.sha256("\n".join(described).encode()).hexdigest()

    @cached_property
    def training_domains(self) -> NDArray[np.intp]:
        """Each row's domain as a number from 0, counting training domains alone; -1 for any other."""
        names = pd.Index(sorted(set(self.table.domain[self.table.split == "train"])))
        return names.get_indexer(self.table.domain)

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in SCORED_SPLITS if len(self.rows(split))]

    @cached_property
    def metrics(self) -> list[str]:
        regions = ["worst_region_accuracy"] if "region" in self.table else []
        return ["accuracy", "macro_f1", *regions, "auroc"]

    @property
    def empty_label(self) -> int:
        """The label of frames with no animal; -1, that of backgrounds, if no class is called `empty`."""
        return self.classes.index(EMPTY) if EMPTY in self.classes else -1

    def rows(self, split: str) -> NDArray[np.intp]:
        return np.flatnonzero(self.table.split == split)

    def examples(self, count: int) -> NDArray[np.intp]:
        """Training rows to show: always the same ones, the classes by turns, and no empty frame."""
        train = self.table.loc[np.random.default_rng(0).permutation(self.rows("train"))]
        turn = train.groupby("label").cumcount() + len(train) * (train.label == self.empty_label)
        return np.resize(turn.sort_values(kind="stable").index[:count], count)

    def boxes(self, row: int) -> list[Box]:
        """The row's boxes, if the detector is confident of one of them."""
        confident = "confidence" not in self.table or self.table.at[row, "confidence"] >= MIN_CONFIDENCE
        return self.table.at[row, "boxes"] if confident and "boxes" in self.table else []

    def images(self, rows: ArrayLike, workers: int = 1) -> Pixels:
        """The rows' images, of shape (N, 3, H, W)."""
        return self._load("images", np.asarray(rows), workers)

    def foregrounds(self, rows: ArrayLike, workers: int = 1) -> Pixels:
        """How much of each pixel is the animal, from 0 to 255, of shape (N, 1, H, W)."""
        return self._load("foregrounds", np.asarray(rows), workers)

    def crops(self, rows: ArrayLike, workers: int = 1) -> Pixels:
        """The part of each image around its boxes, enlarged to the shape of `images`."""
        return self._load("crops", np.asarray(rows), workers)

    def decode(self, layer: str, rows: NDArray[np.intp], workers: int) -> Pixels:
        """Read `images`, `foregrounds` or `crops` from the files. Threads need no shared memory."""
        read = {"images": self._image, "foregrounds": self._foreground, "crops": self._crop}[layer]
        pixels = np.empty((len(rows), 1 if layer == "foregrounds" else 3, *self.size[::-1]), np.uint8)

        def fill(first: int) -> None:
            for place in range(first, len(rows), workers):
                pixels[place] = read(rows[place])

        with ThreadPoolExecutor(workers) as pool:
            list((pool.map if workers > 1 else map)(fill, range(workers)))
        return pixels

    def _load(self, layer: str, rows: NDArray[np.intp], workers: int) -> Pixels:
        """From the store if there is one. Without, a dataset under a gigabyte is kept as it is read."""
        if layer in self.stored:
            return np.asarray(self.stored[layer])[rows]
        count, (width, height) = len(self.table), self.size
        if count * 3 * width * height > _CACHE_BYTES:
            return self.decode(layer, rows, workers)
        if layer not in self._cache:
            shape = (count, 1 if layer == "foregrounds" else 3, height, width)
            self._cache[layer] = np.empty(shape, np.uint8), np.zeros(count, bool)
        pixels, read = self._cache[layer]
        if len(new := np.unique(rows[~read[rows]])):
            pixels[new], read[new] = self.decode(layer, new, workers), True
        return pixels[rows]

    def _image(self, row: int) -> Pixels:
        image = self.read_image(self.table.at[row, "image"])
        return np.asarray(image.resize(self.size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)

    def _crop(self, row: int) -> Pixels:
        """The smallest window of the frame's shape that holds all the boxes, or else the mask."""
        image, low, high = self.read_image(name := self.table.at[row, "image"]), np.zeros(2), np.ones(2)
        if len(boxes := np.array(self.boxes(row))):
            low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
        elif self.read_mask and (mask := self.read_mask(name)) and mask.getbbox():
            low, high = np.reshape(np.array(mask.getbbox()), (2, 2)) / mask.size
        side = (high - low).max().clip(1 / min(image.size), 1)
        corner = ((low + high - side) / 2).clip(0, 1 - side)
        window = (np.concatenate([corner, corner + side]).clip(0, 1) * (image.size * 2)).tolist()
        return np.asarray(image.resize(self.size, Image.Resampling.BILINEAR, window)).transpose(2, 0, 1)

    def _foreground(self, row: int) -> Pixels:
        """The mask; with none or a blank one, the boxes; else nothing."""
        mask = self.read_mask(self.table.at[row, "image"]) if self.read_mask else None
        if mask is not None and mask.getbbox():
            solid = Image.fromarray((np.asarray(mask) != 0).view(np.uint8) * np.uint8(255))
            return np.asarray(solid.resize(self.size, Image.Resampling.BILINEAR))[None]
        return soft_mask(self.boxes(row), self.size)[None]
