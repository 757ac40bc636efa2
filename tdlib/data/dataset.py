"""The one dataset type: a table with a row for each image, and a way to read the images."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from tdlib.data.boxes import Box
from tdlib.data.leaks import refuse_leaks
from tdlib.data.pixels import PixelReader, Pixels, crop, foreground, whole_image
from tdlib.errors import InputError
from tdlib.kinds import KINDS, Kind, Need

Rows = NDArray[np.intp]

SPLIT_TITLES = {"id_val": "ID val", "id_test": "ID test", "val": "OOD val", "test": "OOD test"}
SCORED_SPLITS = tuple(SPLIT_TITLES)
FACTS = ("kind", "evidence", "metric", "classes", "about")
"""What a run and a study record of a dataset."""
EMPTY = "empty"
MIN_CONFIDENCE = 0.5


class Unlabelled(NamedTuple):
    """Images without labels. The table has `image` and `domain`, and the rest is as in `Dataset`."""

    table: pd.DataFrame
    read_image: Callable[[str], Image.Image]
    content: str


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
    credit: str = field(default="", repr=False)
    """Its source and its limits, which the report prints."""
    noun: tuple[str, str] | None = None
    """The user's word for a domain, and its plural, in place of the word of its kind."""
    folds: int = 1
    """How many folds its domains are rotated in."""
    fixed_folds: Mapping[int | None, list[pd.Series]] = field(default_factory=dict, repr=False)
    """For each value of the setting `folds` at which the source fixes them, each fold's `split` column."""
    read_unlabelled: Callable[[], Unlabelled] | None = field(default=None, repr=False)
    """Opens its images without labels, for the few methods that ask."""
    transductive: bool = False
    """Whether, having no such images, it lends those methods half of its test images without their labels."""
    unlabelled: "Dataset | None" = field(default=None, repr=False)
    """Those images, once `tdlib.data.unlabelled` has opened them. Every label in it is -1."""
    has_eval_splits: bool = True
    """False if its images are all for training, or all to be labelled."""
    store: Path | None = field(default=None, repr=False)
    """The folder in which a study keeps what its runs share."""
    stored: Mapping[str, Pixels] = field(default_factory=dict, repr=False)
    """The `images`, `foregrounds` and `crops` that are decoded already."""
    whole: "Dataset | None" = field(default=None, repr=False, init=False)
    """The dataset as it was loaded, if this is one run's view of it."""
    _derived: dict[Hashable, "Dataset"] = field(default_factory=dict, repr=False, init=False)
    pixels: PixelReader = field(repr=False, init=False)

    def __post_init__(self) -> None:
        if self.has_eval_splits:
            if absent := [split for split in ("train", "test") if not len(self.rows(split))]:
                raise InputError(f"{self.name} has no images in the split '{absent[0]}'.")
            refuse_leaks(self.name, self.table)
        shape = (
            len(self.table),
            *self.size[::-1],
        )  # A store of other rows, or another size, is no use.
        fitting = {layer: each for layer, each in self.stored.items() if each[:, 0].shape == shape}
        vars(self).update(stored=fitting, pixels=PixelReader(self._decode, len(self.table), self.size))

    def alike(self, **changes: Any) -> "Dataset":
        """`replace`, for changes that leave the images and the splits alone. All that is cached is shared."""
        vars(other := copy(self)).update(changes)
        return other

    def derived(self, key: Hashable, make: Callable[[], "Dataset"]) -> "Dataset":
        """A fold, say, made once and kept as long as this dataset is."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    @property
    def facts(self) -> dict[str, Any]:
        facts = zip(FACTS, (self.kind, self.evidence, self.metric, self.classes, self.credit), strict=True)
        return dict(facts) | ({"noun": self.noun} if self.noun else {})

    @cached_property
    def hashed_as(self) -> str:
        """What an augmentation may draw on: the training rows, at this size."""
        known = self.table[self.table.split.isin(["train", "background"])].to_csv(lineterminator="\n")
        return hashlib.sha256(f"{self.content} {self.size} {known}".encode()).hexdigest()

    @cached_property
    def fingerprint_without_splits(self) -> str:
        listing = self.table.drop(columns="split").to_csv(index=False, lineterminator="\n")
        return hashlib.sha256("\n".join([self.content, *self.classes, listing]).encode()).hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the table and the pixels, which does not depend on where the files lie."""
        described = [self.fingerprint_without_splits, *self.table.split]
        described += [self.unlabelled.fingerprint] if self.unlabelled else []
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
    def groups(self) -> pd.Series:
        """Each row's group. An image that has none is a group by itself."""
        return self.table.group.fillna(self.table.image) if "group" in self.table else self.table.image

    @property
    def empty_label(self) -> int:
        """The label of frames with no animal; -1, that of backgrounds, if no class is called `empty`."""
        return self.classes.index(EMPTY) if EMPTY in self.classes else -1

    @cached_property
    def has(self) -> frozenset[Need]:
        """What it can give a method. Its kind says what it may have, and its training rows what it does."""
        known = self.table.label[self.table.split.isin(["train", "background"])]
        boxed = "boxes" in self.table and any(self.boxes(row) for row in self.rows("train"))
        lacks: dict[Need, bool] = {
            "domains": self.training_domains.max() < 1,
            "boxes": not boxed,
            "foregrounds": not boxed and not self.read_mask,
            "backgrounds": not known.isin([self.empty_label, -1]).any(),
            "unlabelled": not (self.unlabelled or self.read_unlabelled)
            and not (self.transductive and self.groups[self.rows("test")].nunique() > 1),
        }
        return frozenset(need for need in KINDS[self.kind].offers if not lacks.get(need))

    def rows(self, split: str) -> Rows:
        return self._by_split.get(split, np.empty(0, np.intp)).copy()

    @cached_property
    def _by_split(self) -> dict[str, Rows]:
        return self.table.groupby("split", observed=True).indices

    def examples(self, count: int) -> Rows:
        """Training rows to show: always the same ones, the classes by turns, and no empty frame."""
        train = self.table.loc[np.random.default_rng(0).permutation(self.rows("train"))]
        turn = train.groupby("label").cumcount() + len(train) * (train.label == self.empty_label)
        return np.resize(turn.sort_values(kind="stable").index[:count], count)

    def one_hot(self, rows: Rows) -> NDArray[np.float32]:
        return (self.table.label.to_numpy()[rows, None] == np.arange(len(self.classes))).astype(np.float32)

    def boxes(self, row: int) -> list[Box]:
        """The row's boxes, if the detector is confident of one of them."""
        confident = "confidence" not in self.table or self.table.at[row, "confidence"] >= MIN_CONFIDENCE
        return self.table.at[row, "boxes"] if confident and "boxes" in self.table else []

    def images(self, rows: ArrayLike, workers: int = 1) -> Pixels:
        """The rows' images, of shape (N, 3, H, W)."""
        return self._read("images", rows, workers)

    def foregrounds(self, rows: ArrayLike, workers: int = 1) -> Pixels:
        """How much of each pixel is the animal, from 0 to 255, of shape (N, 1, H, W)."""
        return self._read("foregrounds", rows, workers)

    def crops(self, rows: ArrayLike, workers: int = 1) -> Pixels:
        """The part of each image around its boxes, enlarged to the shape of `images`."""
        return self._read("crops", rows, workers)

    def _read(self, layer: str, rows: ArrayLike, workers: int) -> Pixels:
        if layer in self.stored:
            return np.asarray(self.stored[layer])[np.asarray(rows)]
        return self.pixels.read(layer, np.asarray(rows), workers)

    def _decode(self, layer: str, row: int) -> Pixels:
        name = self.table.at[row, "image"]
        if layer == "images":
            return whole_image(self.read_image(name), self.size)
        mask = self.read_mask(name) if self.read_mask else None
        if layer == "crops":
            return crop(self.read_image(name), mask, self.boxes(row), self.size)
        return foreground(mask, self.boxes(row), self.size)
