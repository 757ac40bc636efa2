"""COCO Camera Traps: one JSON file of images, categories and annotations."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic.dataclasses import dataclass

from tdlib.data.dataset import EMPTY
from tdlib.data.detections import is_animal
from tdlib.own.listing import LENIENT, PERCENT, Entry, Listing, Numbers, percent, records
from tdlib.own.manifest import MAX_ROWS, limit

_Side = Annotated[float, Field(ge=-1, lt=1e9)]


@dataclass(config=LENIENT, slots=True)
class _Image:
    id: str
    file_name: str
    location: str | None = None
    seq_id: str | None = None
    width: _Side | None = None
    height: _Side | None = None
    corrupt: bool | None = None


@dataclass(config=LENIENT, slots=True)
class _Category:
    id: str
    name: str


@dataclass(config=LENIENT, slots=True)
class _Annotation:
    image_id: str
    category_id: str
    bbox: Numbers | tuple[()] | None = None
    bbox_relative: Numbers | tuple[()] | None = None
    sequence_level_annotation: bool | None = None


def read(listing: Listing, content: dict[str, Any], labelled: bool) -> Listing:
    path = listing.files[0]
    if not labelled:
        content = {"categories": [], "annotations": []} | content
    names: dict[str, str] = {}
    for where, category in records(listing, path, content, "categories", _Category):
        if names.setdefault(category.id, category.name) != category.name:
            listing.faults.append(f"{where}: another category has the id {category.id!r}.")

    entries: dict[str, Entry] = {}
    for where, image in records(listing, path, content, "images", _Image):
        entry = Entry(
            listing.name(image.file_name), where, "", image.location or "", group=image.seq_id or ""
        )
        if image.width and image.height and min(image.width, image.height) >= 1:
            entry.frame = image.width, image.height
        entry.unusable = "marked as corrupt" if image.corrupt else ""
        if entries.setdefault(image.id, entry) is not entry:
            listing.faults.append(f"{where}: another image has the id {image.id!r}.")
    limit(path, len(entries), MAX_ROWS, "images")

    notes = defaultdict(list)
    for where, note in records(listing, path, content, "annotations", _Annotation):
        if note.image_id not in entries:
            listing.faults.append(f"{where}: no image has the id {note.image_id!r}.")
        elif note.category_id not in names:
            listing.faults.append(f"{where}: no category has the id {note.category_id!r}.")
        else:
            notes[note.image_id].append(note)
    for key, entry in entries.items():
        _annotate(entry, notes.pop(key, []), names)
    listing.entries = list(entries.values())
    _find_images(listing)
    return listing


def _annotate(entry: Entry, notes: list[_Annotation], names: dict[str, str]) -> None:
    """An image's own labels outrank its sequence's, and a species outranks a mere `animal`."""
    kinds = {names[note.category_id].lower() for note in notes} - {"animal", EMPTY}
    species = any(map(is_animal, kinds))
    usable = [note for note in notes if not (species and names[note.category_id].lower() == "animal")]
    own = [note for note in usable if not note.sequence_level_annotation]
    entry.take_label({names[note.category_id] for note in own or usable})
    entry.by_sequence = not own

    pixels = [note.bbox for note in notes if note.bbox and any(note.bbox[2:])]
    relative = [note.bbox_relative for note in notes if note.bbox_relative and not note.bbox]
    relative = [box for box in relative if any(box[2:])]
    if not relative:
        entry.boxes = pixels or ()
    elif not pixels:
        entry.boxes, entry.frame = [percent(box) for box in relative], PERCENT
    elif entry.frame:
        across, down = entry.frame
        entry.boxes = pixels + [(x * across, y * down, w * across, h * down) for x, y, w, h in relative]
    else:
        entry.box_fault = "has both a bbox and a bbox_relative, which needs its width and height"


def _find_images(listing: Listing) -> None:
    """Archives often unpack into a folder beside the JSON file, which `file_name` leaves out."""

    def holds(folder: Path) -> bool:
        return any(os.path.isfile(folder / entry.path) for entry in listing.entries[:100])  # noqa: PTH113

    if not holds(listing.folder) and len(found := list(filter(holds, listing.folder.iterdir()))) == 1:
        for entry in listing.entries:
            entry.path = f"{found[0].name}/{entry.path}"
