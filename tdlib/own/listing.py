"""What every format is read into, before any image is opened."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tdlib.data.boxes import Box, from_pixels
from tdlib.errors import InputError, some

MISSING = "<NA>"
"""A value that its file declares missing, where a blank cell may be an oversight."""
UNLABELLED = "unlabelled"
_PERCENT = (100, 100)
"""The frame of boxes that came as fractions, so that one may overrun the image by 2%."""


class DrawnBox(NamedTuple):
    numbers: Sequence[float]
    """x, y, width and height."""
    frame: tuple[float, float] | None = None
    """The width and height that it was drawn on, if that is not the image itself."""

    @classmethod
    def of_fractions(cls, numbers: Sequence[float]) -> "DrawnBox":
        return cls([100 * number for number in numbers], _PERCENT)

    def fitted(self, size: tuple[int, int]) -> Box:
        """As fractions of an upright image of this size."""
        box, frame = self.numbers, (round(self.frame[0]), round(self.frame[1])) if self.frame else size
        if crosswise(frame, size):
            raise InputError(f"has boxes for {frame[0]}×{frame[1]}, but upright it is {size[0]}×{size[1]}")
        try:
            if max(box) <= 1 and min(box[2:]) < 1 and self.frame is not _PERCENT:
                raise ValueError("is smaller than a pixel; give pixels, not fractions")
            x, y, width, height = (round(number, 6) + 0.0 for number in from_pixels(box, frame))
            if min(width, height) <= 0:
                raise ValueError("lies outside the image")
        except ValueError as error:
            why = "is in per cent, and does not lie within the image" if self.frame is _PERCENT else error
            raise InputError(f"has the box [{', '.join(f'{n:g}' for n in box)}], which {why}") from None
        return x, y, width, height


@dataclass(slots=True)
class ImageRow:
    """What one row or record says of an image; and in the end, what all of them say of it."""

    path: str
    where: str = ""
    """Its row or record, for messages."""
    label: str = ""
    domain: str = ""
    split: str = ""
    group: str = ""
    region: str = ""
    mask: str = ""
    boxes: Sequence[DrawnBox] = ()
    box_fault: str = ""
    """Why its boxes could not be read."""
    unusable: str = ""
    """Why a study leaves it out, such as "with several labels"."""
    by_model: bool = False
    """Whether a model gave the label, and no person checked it."""
    by_sequence: bool = False
    """Whether the label was given to its whole sequence."""
    confidence: float | None = None
    bits: int | None = None
    """How many bits are used, if the file has 16 and does not say. Give it to `read_upright`."""

    def __str__(self) -> str:
        return f"{self.path} ({self.where})" if self.where and self.path else self.path or self.where

    def fractions(self, size: tuple[int, int]) -> list[Box]:
        if self.box_fault:
            raise InputError(self.box_fault)
        return sorted({box.fitted(size) for box in self.boxes})


@dataclass
class Listing:
    folder: Path
    """Where its paths start."""
    format: str = ""
    files: list[Path] = field(default_factory=list)
    """The tables and JSON files that were read."""
    rows: list[ImageRow] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """For each table, what its columns were taken for."""
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    synonyms: dict[str, str] = field(default_factory=dict)
    """The label that each other name of a species stands for."""
    moved: dict[str, str] = field(default_factory=dict)
    """Paths as they are listed, and where those images were found instead."""
    noun: list[str] = field(default_factory=lambda: ["domain"])
    """The user's word for a domain, and its plural if they gave that too."""
    simulated: bool = False
    detected: bool = False
    """Whether a detector has looked at any of the images."""

    def warn(self, what: str, names: Collection[str]) -> None:
        if names:
            self.warnings.append(f"{what} ({len(names):,}): {some(sorted(names))}.")


def crosswise(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one is portrait and the other landscape."""
    return (size[0] - size[1]) * (other[0] - other[1]) < 0
