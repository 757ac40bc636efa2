"""Camtrap DP, from 0.1.6 on: a `datapackage.json` with tables of deployments, media and observations."""

import os
from collections import defaultdict
from math import isfinite
from typing import Any

from tdlib.errors import InputError
from tdlib.own.camtrap_events import by_machine, event_of, observed_during
from tdlib.own.listing import PERCENT, SEVERAL_LABELS, Entry, Listing, percent
from tdlib.own.manifest import MAX_ROWS, limit, read_manifest

_BOX = ["bboxX", "bboxY", "bboxWidth", "bboxHeight"]
_EVENT = ["eventID", "sequenceID"]
_CLASSIFICATION = ["observationLevel", "scientificName", "classificationMethod"]
_COLUMNS = {
    "deployments": (["deploymentID"], ["locationID", "locationName"]),
    "media": (
        ["mediaID", "deploymentID", "filePath"],
        ["timestamp", "fileName", "fileMediatype", "captureMethod", *_EVENT],
    ),
    "observations": (
        ["deploymentID", "observationType"],
        ["mediaID", "eventStart", "eventEnd", *_CLASSIFICATION, *_EVENT, *_BOX],
    ),
}
_LABELS = {"blank": "empty", "human": "human", "vehicle": "vehicle"}
_GAPS = ["NA", "NaN", "nan"]
_POINT = 1e-6
"""The standard forbids a side of 0, so some writers give a point the least side that it allows."""


def read(listing: Listing, package: dict[str, Any]) -> Listing:
    deployments, media, observations = (_rows(listing, package, name) for name in _COLUMNS)
    places = {row.deploymentID: row.locationID or row.locationName or row.deploymentID for row in deployments}
    own = _own_observations(listing, media, observations)
    shared = observed_during(listing, media, [row for row in observations if _of_event(row)], own)
    absent, videos, points = [], [], []
    for row in media:
        if not (row.fileMediatype or "image").lower().startswith("image"):
            videos.append(row.fileName or row.filePath)
        elif (name := _on_disk(listing, row)) is None:
            absent.append(row.fileName or row.filePath)
        elif row.deploymentID not in places:
            listing.faults.append(f"{row.where}: no deployment has the id {row.deploymentID!r}.")
        else:
            listing.entries.append(entry := Entry(name, row.where, domain=places[row.deploymentID]))
            _label(entry, row, [*own[row.mediaID], *shared.get(row.mediaID, ())])
            points += [name] * _add_boxes(entry, own[row.mediaID])
    listing.warn("Media left out, since they are not images", videos)
    listing.warn("Media left out, since they are URLs with no copy at media/<fileName>", absent)
    listing.warn("Images whose observations give a point with no width or height, which is no box", points)
    return listing


def _rows(listing: Listing, package: dict[str, Any], name: str) -> list[Any]:
    home = Listing(listing.files[0].parent, "")  # The tables lie by the package, wherever the images do.
    try:
        resource = next(each for each in package["resources"] if each["name"] == name)
        paths = [resource["path"]] if isinstance(resource["path"], str) else resource["path"]
        files = [
            home.folder / home.name(each.rpartition("/")[2] if "://" in each else each) for each in paths
        ]
        schema, encoding = resource.get("schema"), str(resource.get("encoding") or "utf-8")
        stated = schema.get("missingValues", []) if isinstance(schema, dict) else []
        gaps = [*_GAPS, *(str(gap["value"] if isinstance(gap, dict) else gap) for gap in stated)]
    except (StopIteration, KeyError, TypeError, AttributeError):
        raise InputError(f"{listing.files[0]} has no resource named '{name}' with a path.") from None
    rows: list[Any] = []
    for file in files:
        needed, optional = _COLUMNS[name]
        table = read_manifest(file, needed, optional, listing.faults, encoding)
        table[optional] = table[optional].mask(table[optional].isin(gaps), "")
        rows += table.assign(where=[f"{file.name}, line {line}" for line in table.index]).itertuples(False)
        limit(file, len(rows), MAX_ROWS, "rows")
    listing.files += files
    return rows


def _on_disk(listing: Listing, row: Any) -> str | None:
    if "://" not in row.filePath:
        return listing.name(row.filePath)
    copy = listing.name(f"media/{row.fileName}")
    return copy if os.path.isfile(listing.folder / copy) else None  # noqa: PTH113


def _own_observations(listing: Listing, media: list[Any], observations: list[Any]) -> dict[str, list[Any]]:
    own: dict[str, list[Any]] = {}
    for row in media:
        if row.mediaID in own:
            listing.faults.append(f"{row.where}: another file has the id {row.mediaID!r}.")
        own[row.mediaID] = []
    for row in observations:
        if not _of_event(row) and row.mediaID not in own:
            listing.faults.append(f"{row.where}: no media file has the id {row.mediaID!r}.")
        elif not _of_event(row):
            own[row.mediaID].append(row)
    return own


def _of_event(row: Any) -> bool:
    return row.observationLevel.lower() == "event" or not row.mediaID


def _label(entry: Entry, file: Any, rows: list[Any]) -> None:
    """People's observations outrank a model's, and then an image's own outrank its event's."""
    events = [row for row in rows if event_of(row)] or [file] * bool(event_of(file))
    entry.group = min((f"{row.deploymentID}/{event_of(row)}" for row in events), default="")
    ranked = defaultdict(list)
    for row in rows:
        if row.observationType.lower() != "unclassified":
            ranked[by_machine(row), _of_event(row)].append(row)
    best = ranked[min(ranked)] if ranked else []
    kinds = [(row.observationType.lower(), row.scientificName) for row in best]
    entry.take_label({name if kind == "animal" else _LABELS.get(kind, "") for kind, name in kinds})
    entry.by_sequence = any(map(_of_event, best))
    spans = {(row.eventStart, row.eventEnd) for row in best if _of_event(row)}
    if entry.unusable == SEVERAL_LABELS and len(spans) > 1:
        entry.unusable = "with several labels from overlapping events that no captureMethod tells apart"


def _add_boxes(entry: Entry, rows: list[Any]) -> bool:
    """Return whether any of the positions is a point, as distance sampling records them."""
    drawn = [cells for row in rows if any(cells := [getattr(row, column) for column in _BOX])]
    try:
        sized = [cells if any(cells[2:]) else [*cells[:2], "0", "0"] for cells in drawn]
        numbers = [[float(cell.replace(",", ".")) for cell in cells] for cells in sized]
        if not all(isfinite(sum(box)) for box in numbers):
            raise ValueError
    except ValueError:
        entry.box_fault = f"has an observation whose {', '.join(_BOX)} are not four numbers"
        return False
    entry.boxes = [percent(box) for box in numbers if not 0 <= min(box[2:]) < _POINT]
    entry.frame = PERCENT
    return len(entry.boxes) < len(numbers)
