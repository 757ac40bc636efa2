"""Camtrap DP, from 0.1.6 on: a `datapackage.json` with tables of deployments, media and observations."""

import os
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from typing import Any

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError
from tdlib.own.formats.camtrap_events import by_machine, event_of, observed_during
from tdlib.own.listing import MISSING, DrawnBox, ImageRow, Listing
from tdlib.own.paths import tidy
from tdlib.own.tables import MAX_ROWS, limit, named_rows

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
_LABELS = {"blank": EMPTY, "human": "human", "vehicle": "vehicle"}
_POINT = 1e-6
"""The standard forbids a side of 0, so some writers give a point the least side that it allows."""


def read(listing: Listing, package: dict[str, Any]) -> Listing:
    deployments, media, observations = (_table(listing, package, name) for name in _COLUMNS)
    places = {row.deploymentID: row.locationID or row.locationName or row.deploymentID for row in deployments}
    direct = _by_media(listing, media, observations)
    shared = observed_during(listing, media, [row for row in observations if _of_event(row)], direct)
    absent, videos, points, overlaps = [], [], [], []
    for file in media:
        path = f"media/{file.fileName}" if "://" in file.filePath else file.filePath
        if not (file.fileMediatype or "image").lower().startswith("image"):
            videos.append(file.fileName or file.filePath)
        elif "://" in file.filePath and not os.path.isfile(listing.folder / path):  # noqa: PTH113
            absent.append(file.fileName or file.filePath)
        elif file.deploymentID not in places:
            listing.faults.append(f"{file.where}: no deployment has the id {file.deploymentID!r}.")
        else:
            row = ImageRow(path, file.where, MISSING, places[file.deploymentID])
            events = [each for each in shared.get(file.mediaID, ()) if not by_machine(each)]
            overlaps += [path] * (len({(each.eventStart, each.eventEnd) for each in events}) > 1)
            points += [path] * _add_boxes(row, direct[file.mediaID])
            listing.rows += _labelled(row, file, [*direct[file.mediaID], *shared.get(file.mediaID, ())])
    listing.warn("Media left out, since they are not images", videos)
    listing.warn("Media left out, since they are URLs with no copy at media/<fileName>", absent)
    listing.warn("Images whose observations give a point with no width or height, which is no box", points)
    listing.warn("Images in overlapping events that no captureMethod tells apart", overlaps)
    with suppress(KeyError, TypeError, AttributeError):  # The package need not have common names.
        for taxon in package["taxonomic"]:
            for name in taxon.get("vernacularNames", {}).values():
                listing.synonyms[str(name)] = str(taxon["scientificName"])
    return listing


def _table(listing: Listing, package: dict[str, Any], name: str) -> list[Any]:
    try:
        resource = next(each for each in package["resources"] if each["name"] == name)
        paths = [resource["path"]] if isinstance(resource["path"], str) else resource["path"]
        files = [tidy(each.rpartition("/")[2] if "://" in each else each) for each in paths]
        schema, encoding = resource.get("schema"), str(resource.get("encoding") or "")
        stated = schema.get("missingValues", []) if isinstance(schema, dict) else []
        gaps = ["NaN", "nan", *(str(gap["value"] if isinstance(gap, dict) else gap) for gap in stated)]
    except (StopIteration, KeyError, TypeError, AttributeError):
        raise InputError(f"{listing.files[0]} has no resource named '{name}' with a path.") from None
    rows = []
    for path in (listing.files[0].parent / file for file in files):  # Wherever the images lie.
        rows += named_rows(listing, path, *_COLUMNS[name], *gaps, encoding=encoding)
        limit(path, len(rows), MAX_ROWS, "rows")
    return rows


def _by_media(listing: Listing, media: list[Any], observations: list[Any]) -> dict[str, list[Any]]:
    direct: dict[str, list[Any]] = {}
    for row in media:
        if row.mediaID in direct:
            listing.faults.append(f"{row.where}: another file has the id {row.mediaID!r}.")
        direct[row.mediaID] = []
    for row in (row for row in observations if not _of_event(row)):
        if row.mediaID in direct:
            direct[row.mediaID].append(row)
        else:
            listing.faults.append(f"{row.where}: no media file has the id {row.mediaID!r}.")
    return direct


def _of_event(row: Any) -> bool:
    return row.observationLevel.lower() == "event" or not row.mediaID


def _labelled(row: ImageRow, file: Any, observations: list[Any]) -> list[ImageRow]:
    """A row for each observation that classifies the image."""
    events = [each for each in observations if event_of(each)] or [file] * bool(event_of(file))
    row.group = min((f"{each.deploymentID}/{event_of(each)}" for each in events), default="")
    rows = []
    for each in observations:
        if (kind := each.observationType.lower()) != "unclassified":
            label = (each.scientificName if kind == "animal" else _LABELS.get(kind)) or MISSING
            rows.append(replace(row, label=label, by_model=by_machine(each), by_sequence=_of_event(each)))
    return rows or [row]


def _add_boxes(row: ImageRow, observations: list[Any]) -> bool:
    """Return whether any of the positions is a point, as distance sampling records them."""
    drawn = [cells for each in observations if any(cells := [getattr(each, column) for column in _BOX])]
    try:
        sized = [cells if any(cells[2:]) else [*cells[:2], "0", "0"] for cells in drawn]
        numbers = [[float(cell.replace(",", ".")) for cell in cells] for cells in sized]
        if not all(isfinite(sum(box)) for box in numbers):
            raise ValueError
    except ValueError:
        row.box_fault = f"has an observation whose {', '.join(_BOX)} are not four numbers"
        return False
    row.boxes = [DrawnBox.of_fractions(box) for box in numbers if not 0 <= min(box[2:]) < _POINT]
    return len(row.boxes) < len(numbers)
