"""Camtrap DP 1.0: a `datapackage.json` with tables of deployments, media and observations."""

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import datetime
from math import isfinite
from pathlib import Path
from typing import Any

from tdlib.data.manifest import MAX_ROWS, limit, read_manifest
from tdlib.data.own.listing import PERCENT, Entry, Listing, percent
from tdlib.errors import InputError

_BOX = ["bboxX", "bboxY", "bboxWidth", "bboxHeight"]
_EVENT = ["eventID", "eventStart", "eventEnd"]
_COLUMNS = {
    "deployments": (["deploymentID"], ["locationID", "locationName"]),
    "media": (["mediaID", "deploymentID", "filePath"], ["timestamp", "fileName", "fileMediatype"]),
    "observations": (
        ["deploymentID", "observationType"],
        ["mediaID", "observationLevel", "scientificName", "classificationMethod", *_EVENT, *_BOX],
    ),
}
_LABELS = {"blank": "empty", "human": "human", "vehicle": "vehicle"}


def read(path: Path, package: dict[str, Any]) -> Listing:
    listing = Listing(path.parent, "Camtrap DP", [path])
    deployments, media, observations = (_rows(listing, package, name) for name in _COLUMNS)
    places = {row.deploymentID: row.locationID or row.locationName or row.deploymentID for row in deployments}
    seen = _observed(listing, media, observations)
    absent, videos = [], []
    for row in media:
        if not (row.fileMediatype or "image").lower().startswith("image"):
            videos.append(row.fileName or row.filePath)
        elif (name := _on_disk(listing, row)) is None:
            absent.append(row.fileName or row.filePath)
        elif row.deploymentID not in places:
            listing.faults.append(f"{row.where}: no deployment has the id {row.deploymentID!r}.")
        else:
            listing.entries.append(Entry(name, row.where, domain=places[row.deploymentID]))
            _describe(listing.entries[-1], seen[row.mediaID])
    listing.warn("Media left out, since they are not images", videos)
    listing.warn("Media left out, since they are URLs with no copy at media/<fileName>", absent)
    return listing


def _rows(listing: Listing, package: dict[str, Any], name: str) -> list[Any]:
    try:
        paths = next(each["path"] for each in package["resources"] if each["name"] == name)
        files = [
            listing.folder / listing.name(each) for each in ([paths] if isinstance(paths, str) else paths)
        ]
    except (StopIteration, KeyError, TypeError, AttributeError):
        raise InputError(f"{listing.files[0]} has no resource named '{name}' with a path.") from None
    rows: list[Any] = []
    for file in files:
        needed, optional = _COLUMNS[name]
        table = read_manifest(file, needed, optional, listing.faults)
        table[optional] = table[optional].replace(["NA", "NaN", "nan"], "")  # How the standard spells a gap.
        rows += table.assign(where=[f"{file.name}, line {line}" for line in table.index]).itertuples(False)
        limit(file, len(rows), MAX_ROWS, "rows")
    listing.files += files
    return rows


def _on_disk(listing: Listing, row: Any) -> str | None:
    if "://" not in row.filePath:
        return listing.name(row.filePath)
    copy = listing.name(f"media/{row.fileName}")
    return copy if os.path.isfile(listing.folder / copy) else None  # noqa: PTH113


def _observed(listing: Listing, media: list[Any], observations: list[Any]) -> dict[str, list[Any]]:
    """Each media file's observations: its own, and those of the events that it was taken during."""
    seen: dict[str, list[Any]] = {}
    for row in media:
        if row.mediaID in seen:
            listing.faults.append(f"{row.where}: another file has the id {row.mediaID!r}.")
        seen[row.mediaID] = []
    events = [row for row in observations if _of_event(row)]
    for row in observations:
        if not _of_event(row) and row.mediaID not in seen:
            listing.faults.append(f"{row.where}: no media file has the id {row.mediaID!r}.")
        elif not _of_event(row):
            seen[row.mediaID].append(row)

    taken, links = defaultdict(list), 0
    for row in media if events else []:
        if time := _time(listing, row, "timestamp"):
            taken[row.deploymentID].append((time, row.mediaID))
    for files in taken.values():
        files.sort()
    for row in events:
        if (start := _time(listing, row, "eventStart")) and (end := _time(listing, row, "eventEnd")):
            files = taken[row.deploymentID]
            first, last = bisect_left(files, start, key=_first), bisect_right(files, end, key=_first)
            limit(listing.files[0], links := links + last - first, 10 * MAX_ROWS, "pairs of event and image")
            for _, key in files[first:last]:
                seen[key].append(row)
    return seen


def _first(pair: tuple[datetime, str]) -> datetime:
    return pair[0]


def _of_event(row: Any) -> bool:
    return row.observationLevel.lower() == "event" or not row.mediaID


def _time(listing: Listing, row: Any, column: str) -> datetime | None:
    try:
        if (time := datetime.fromisoformat(getattr(row, column))).tzinfo:
            return time
    except ValueError:
        pass
    listing.faults.append(
        f"{row.where}: {column} {getattr(row, column)!r} is not a zoned time like 2020-05-30T02:57:37Z."
    )
    return None


def _describe(entry: Entry, rows: list[Any]) -> None:
    """People's observations outrank a model's, and then an image's own outrank its event's."""
    entry.group = min((f"{row.deploymentID}/{row.eventID}" for row in rows if row.eventID), default="")
    ranked = defaultdict(set)
    for row in rows:
        kind = row.observationType.lower()
        if kind != "unclassified":
            label = row.scientificName if kind == "animal" else _LABELS.get(kind, "")
            ranked[row.classificationMethod.lower() == "machine", _of_event(row)].add(label)
    entry.take_label(ranked[min(ranked)] if ranked else set())

    drawn = [[getattr(row, column) for column in _BOX] for row in rows if not _of_event(row)]
    try:
        entry.boxes = [percent([float(cell.replace(",", ".")) for cell in box]) for box in drawn if any(box)]
        if not all(isfinite(sum(box)) for box in entry.boxes):
            raise ValueError
    except ValueError:
        entry.box_fault = f"has an observation whose {', '.join(_BOX)} are not four numbers"
    entry.frame = PERCENT
