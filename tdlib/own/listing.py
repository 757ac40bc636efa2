"""What every format is read into, before any image is opened."""

import json
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

from pydantic import ConfigDict, FiniteFloat, TypeAdapter, ValidationError

from tdlib.data.boxes import Box, from_pixels
from tdlib.errors import InputError, some
from tdlib.own.compressed import DAMAGED, open_bytes
from tdlib.own.manifest import MAX_BYTES, limit

MAX_JSON_VALUES = 20_000_000
PERCENT = (100, 100)
"""The frame of boxes that came as fractions, so that one may overrun the image by 2%."""
NO_LABEL, SEVERAL_LABELS = "with no label", "with several labels"
Numbers = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
LENIENT = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)
_Shape = TypeVar("_Shape")


@dataclass(slots=True)
class Entry:
    path: str
    """Relative to the listing's folder, with forward slashes."""
    where: str = ""
    """Its row or record, for messages."""
    label: str = ""
    domain: str = ""
    split: str = ""
    group: str = ""
    region: str = ""
    mask: str = ""
    boxes: Sequence[Numbers] = ()
    frame: tuple[float, float] | None = None
    """The width and height that the boxes were drawn on, if the listing states them."""
    box_fault: str = ""
    """Why its boxes could not be read."""
    unusable: str = ""
    """Why a study leaves it out, such as "with several labels"."""
    by_sequence: bool = False
    """Whether the label was given to its whole sequence."""
    bits: int | None = None
    """How many bits are used, if the file has 16 and does not say. Give it to `read_upright`."""

    def __str__(self) -> str:
        return f"{self.path} ({self.where})" if self.where and self.path else self.path or self.where

    def take_label(self, labels: set[str]) -> None:
        """A classifier gives an image one label, so it learns only from those that have one."""
        if len(labels) == 1 and "" not in labels:
            (self.label,) = labels
        else:
            self.unusable = self.unusable or (SEVERAL_LABELS if len(labels) > 1 else NO_LABEL)

    def fractions(self, size: tuple[int, int]) -> list[Box]:
        """The boxes, as fractions of an upright image of this size."""
        if self.box_fault:
            raise InputError(self.box_fault)
        frame = (round(self.frame[0]), round(self.frame[1])) if self.frame else size
        if self.boxes and crosswise(frame, size):
            raise InputError(f"has boxes for {frame[0]}×{frame[1]}, but upright it is {size[0]}×{size[1]}")
        fitted = set()
        for box in self.boxes:
            shown = f"has the box [{', '.join(f'{number:g}' for number in box)}]"
            if max(box) <= 1 and min(box[2:]) < 1 and self.frame is not PERCENT:
                raise InputError(f"{shown}, which is smaller than a pixel; give pixels, not fractions")
            try:
                x, y, width, height = (round(number, 6) + 0.0 for number in from_pixels(box, frame))
                if min(width, height) <= 0:
                    raise ValueError("lies outside the image")
            except ValueError as error:
                if self.frame is PERCENT:
                    raise InputError(f"{shown} in per cent, which does not lie within the image") from None
                raise InputError(f"{shown}, which {error}") from None
            fitted.add((x, y, width, height))
        return sorted(fitted)


@dataclass
class Listing:
    folder: Path
    format: str
    files: list[Path] = field(default_factory=list)
    """The tables and JSON files that were read."""
    entries: list[Entry] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    simulated: bool = False
    detected: bool = False
    """Whether a detector has looked at any of the images."""

    def name(self, path: str) -> str:
        """One spelling of a path, which stays the same when the folder moves."""
        path = path and posixpath.normpath(path.replace("\\", "/"))
        if path.startswith("/") or path[:2].upper() == self.folder.drive.upper() != "":
            path = Path(os.path.relpath(path, self.folder)).as_posix()
        if path.isascii():
            return path
        forms = normalize("NFC", path), normalize("NFD", path)  # macOS may store accents apart from letters.
        return next((form for form in (path, *forms) if os.path.lexists(self.folder / form)), path)

    def warn(self, what: str, names: Sequence[str]) -> None:
        if names:
            self.warnings.append(f"{what} ({len(names):,}): {some(sorted(names))}.")


def crosswise(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one is portrait and the other landscape."""
    return (size[0] - size[1]) * (other[0] - other[1]) < 0


def percent(box: Sequence[float]) -> Numbers:
    x, y, width, height = (100 * number for number in box)
    return x, y, width, height


def load_json(path: Path) -> Any:
    try:
        limit(path, path.stat().st_size, MAX_BYTES, "bytes")
        with open_bytes(path) as file:
            limit(path, len(data := file.read(MAX_BYTES + 1)), MAX_BYTES, "bytes once unpacked")
        limit(path, sum(map(data.count, b",[{")), MAX_JSON_VALUES, "values")
        return json.loads(data)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; the limit is about 900 levels.") from None
    except (*DAMAGED, ValueError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from None


def records(
    listing: Listing, path: Path, content: Any, key: str, shape: type[_Shape]
) -> list[tuple[str, _Shape]]:
    """The list under `key`, each record with its place. One of another shape is noted as a fault."""
    if not isinstance(content, dict) or not isinstance(content.get(key), list):
        raise InputError(f"{path} has no list named '{key}'.")
    adapter, found = TypeAdapter(shape), []
    for number, record in enumerate(content.pop(key)):
        where = f"{path.name}, {key}[{number}]"
        try:
            found.append((where, adapter.validate_python(record)))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
            listing.faults.append(f"{where}: {place or 'the record'}: {fault['msg']}.")
    return found
