"""COCO Camera Traps: one JSON file of images, categories and annotations."""

from collections import defaultdict
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field
from pydantic.dataclasses import dataclass

from tdlib.data.detections import is_animal
from tdlib.own.listing import MISSING, DrawnBox, ImageRow, Listing
from tdlib.own.tables import LENIENT, MAX_ROWS, Numbers, limit, records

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
    if not labelled:
        content = {"categories": [], "annotations": []} | content
    names: dict[str, str] = {}
    for where, category in records(listing, content, "categories", _Category):
        if names.setdefault(category.id, category.name) != category.name:
            listing.faults.append(f"{where}: another category has the id {category.id!r}.")
    images: dict[str, tuple[str, _Image]] = {}
    for where, image in records(listing, content, "images", _Image):
        if images.setdefault(image.id, (where, image))[1] is not image:
            listing.faults.append(f"{where}: another image has the id {image.id!r}.")
    limit(listing.files[0], len(images), MAX_ROWS, "images")
    notes = defaultdict(list)
    for where, note in records(listing, content, "annotations", _Annotation):
        if note.image_id not in images:
            listing.faults.append(f"{where}: no image has the id {note.image_id!r}.")
        elif note.category_id not in names:
            listing.faults.append(f"{where}: no category has the id {note.category_id!r}.")
        else:
            notes[note.image_id].append(note)
    for key, (where, image) in images.items():
        listing.rows += _rows(where, image, notes.pop(key, []), names)
    return listing


def _rows(where: str, image: _Image, notes: list[_Annotation], names: dict[str, str]) -> list[ImageRow]:
    """A row for each label. A species outranks a mere `animal`."""
    frame = (image.width, image.height) if image.width and image.height else None
    frame = frame if frame and min(frame) >= 1 else None
    boxes = [DrawnBox(note.bbox, frame) for note in notes if note.bbox]
    boxes += [
        DrawnBox.of_fractions(note.bbox_relative) for note in notes if note.bbox_relative and not note.bbox
    ]
    row = ImageRow(image.file_name, where, MISSING, image.location or "", group=image.seq_id or "")
    row.boxes = [box for box in boxes if any(box.numbers[2:])]
    row.unusable = "marked as corrupt" if image.corrupt else ""
    labels = {(names[note.category_id], bool(note.sequence_level_annotation)) for note in notes}
    species = any(is_animal(label) and label.lower() != "animal" for label, _ in labels)
    kept = [(label, shared) for label, shared in labels if not (species and label.lower() == "animal")]
    return [replace(row, label=label or MISSING, by_sequence=shared) for label, shared in kept] or [row]
