"""Boxes from YOLO's text files: one for each image, beside it or in a parallel folder named `labels`."""

import os
import posixpath
from contextlib import suppress
from functools import cache
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from tdlib.data.detections import is_animal
from tdlib.errors import InputError
from tdlib.files import read_yaml
from tdlib.own.listing import DrawnBox, ImageRow, Listing
from tdlib.own.tables import Numbers

_MAX_BYTES = 2**20


class _Classes(NamedTuple):
    others: frozenset[int] = frozenset()
    """The numbers of those that are not animals."""
    posed: bool = False
    """Whether key points follow each box."""


def add_boxes(listing: Listing, rows: list[ImageRow], threshold: float | None) -> list[ImageRow]:
    """Return the rows that have no such file. An empty file says that its image shows no animal."""
    inside = cache(lambda folder: _names(listing.folder / folder))

    @cache
    def places(folder: str) -> list[str]:
        before, images, after = f"/{folder}/".rpartition("/images/")
        parallel = f"{before}/labels/{after}" if images else f"{folder}/labels"
        return [each for each in (folder, parallel.strip("/"), f"labels/{folder}".strip("/")) if inside(each)]

    @cache
    def classes(folder: str) -> _Classes:
        above = posixpath.dirname(folder)
        return _classes(listing.folder / folder) or (classes(above) if above != folder else _Classes())

    def beside(row: ImageRow, suffix: str) -> str | None:
        folder, _, name = row.path.rpartition("/")
        for place in places(folder):
            if found := inside(place).get(name.rpartition(".")[0].lower() + suffix):
                return posixpath.join(place, found)
        return None

    read, rest, unread = [], [], list[str]()
    for row in rows:
        if name := beside(row, ".txt"):
            boxes = _read(listing.folder / name, classes(posixpath.dirname(name)), threshold)
            read.append((row, name, boxes))
        else:
            rest.append(row)
            unread += filter(None, [beside(row, ".xml") or beside(row, ".json")])
    listing.warn("Files named after an image that are not read; only YOLO's .txt files give boxes", unread)
    if not any(boxes and not isinstance(boxes, str) for _, _, boxes in read):
        odd = [f"{name} ({boxes})" for _, name, boxes in read if isinstance(boxes, str)]
        listing.warn("Text files named after an image that are not read as YOLO's boxes", odd)
        return rows
    for row, name, boxes in read:
        if isinstance(boxes, str):
            row.box_fault = f"has boxes in {name}, but {boxes}"
        else:
            row.boxes = boxes
    listing.format += ", with YOLO's boxes from .txt files"
    listing.detected = True
    return rest


def _names(folder: Path) -> dict[str, str]:
    try:
        names = os.listdir(folder)  # noqa: PTH208  Building a Path for each costs more than the call.
    except (OSError, ValueError):
        return {}
    return {lower: name for name in names if (lower := name.lower()).endswith((".txt", ".xml", ".json"))}


def _classes(folder: Path) -> _Classes | None:
    for name in ("data.yaml", "dataset.yaml", "classes.txt", "obj.names"):
        with suppress(OSError, ValueError, LookupError, TypeError, InputError):
            if name.endswith(".yaml"):
                about = read_yaml(folder / name)
            else:
                about = {"names": (folder / name).read_text("utf-8-sig").splitlines()}
            names = about["names"].items() if isinstance(about["names"], dict) else enumerate(about["names"])
            others = (int(number) for number, each in names if isinstance(each, str) and not is_animal(each))
            return _Classes(frozenset(others), "kpt_shape" in about)
    return None


def _read(path: Path, classes: _Classes, threshold: float | None) -> list[DrawnBox] | str:
    """The animals' boxes, or else what is wrong with the file."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            return f"it has more than {_MAX_BYTES:,} bytes"
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, ValueError):
        return "it cannot be read as UTF-8 text"
    boxes = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                kind, *values = (float(word.replace(",", ".")) for word in line.split())
                if not (kind.is_integer() and kind >= 0 and isfinite(sum(values))):
                    raise ValueError
                box, confidence = _box(values, classes.posed)
            except ValueError:
                return f"line {number} is not a class, a centre's x and y, a width and a height"
            if max(box) > 2:
                return f"line {number} is not in fractions of the image"
            if kind not in classes.others and confidence >= (threshold or 0) and 0 not in box[2:]:
                boxes.append(DrawnBox.of_fractions(box))
    return boxes


def _box(values: list[float], posed: bool) -> tuple[Numbers, float]:
    """The box and its confidence. A line holds a box, or the corners of an outline or of a turned box."""
    visible = values[6::3]
    posed = posed or (len(values) % 3 == 1 and 2 in visible and set(visible) <= {0, 1, 2})
    tracked = len(values) == 6 and values[5] >= 1 and values[5].is_integer()  # A track's number comes last.
    if len(values) < 6 or posed or tracked:
        x, y, width, height = values[:4]
        return (x - width / 2, y - height / 2, width, height), 1 if posed else [*values, 1][4]
    corners, confidence = (values[:-1], values[-1]) if len(values) % 2 else (values, 1)
    xs, ys = corners[::2], corners[1::2]
    if max(corners) <= 2:  # A turned box may reach well past the edge.
        xs, ys = ([min(max(each, 0), 1) for each in axis] for axis in (xs, ys))
    return (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)), confidence
