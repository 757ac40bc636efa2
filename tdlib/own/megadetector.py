"""Boxes from the output of MegaDetector, or of SpeciesNet, which runs MegaDetector first."""

import mmap
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from pydantic import AliasChoices, Field, FiniteFloat
from pydantic.dataclasses import dataclass

from tdlib.data.dataset import EMPTY
from tdlib.data.detections import animal_categories, usual_threshold
from tdlib.errors import InputError
from tdlib.own.description import Description
from tdlib.own.listing import LENIENT, PERCENT, Entry, Listing, Numbers, load_json, percent, records

_SPECIESNET_THRESHOLD = 0.2
"""Its file states none. This is the one that its detector, MegaDetector 5, recommends."""


@dataclass(config=LENIENT, slots=True)
class _Detection:
    category: str
    conf: FiniteFloat
    bbox: Numbers


@dataclass(config=LENIENT, slots=True)
class _Result:
    file: str = Field(validation_alias=AliasChoices("file", "filepath"))
    detections: list[_Detection] | None = None
    failure: object = None
    failures: list[str] | None = None


class _Output(NamedTuple):
    tool: str
    threshold: float
    boxes: list[tuple[str, str, list[Numbers]]]
    """Each record's place, its image's path and its animals."""


def add_boxes(listing: Listing, entries: list[Entry], description: Description) -> None:
    """Give the animals that were found with confidence to these entries, which have no boxes yet."""
    folders = {listing.folder, *(file.parent for file in listing.files[:1])}
    beside = (path for folder in sorted(folders) for path in sorted(folder.iterdir()))
    paths = description.detections or [p for p in beside if p not in listing.files and is_output(p)]
    if not paths:
        if description.threshold is not None and not listing.detected:
            listing.warnings.append("`threshold` has no effect, since no detector's output was found.")
        return
    by_tool: dict[str, dict[str, list[Numbers]]] = {"SpeciesNet": {}, "MegaDetector": {}}
    for path in paths:
        try:
            output = _read(listing, path, description.threshold)
        except InputError as error:
            listing.faults.append(f"{error} It looks like a detector's output: mend it, or move it away.")
            continue
        listing.format += (
            f", with {output.tool}'s boxes from {path.name} at confidence {output.threshold:g} or more"
        )
        for where, name, boxes in output.boxes:
            if by_tool[output.tool].setdefault(name, boxes) != boxes:
                listing.faults.append(f"{where}: {name} has other detections elsewhere. Keep one set.")
    listing.files += paths

    names = {normalize("NFC", entry.path) for entry in listing.entries}
    matched: dict[str, list[Numbers]] = {}
    for found in by_tool.values():  # MegaDetector's own output comes last, and so outranks SpeciesNet's.
        matched |= {name: found[theirs] for name, theirs in _match(names, found).items()}
    listing.detected |= bool(matched)
    missed, unfound = [], []
    for entry in entries:
        if (animals := matched.get(normalize("NFC", entry.path))) is None:
            missed.append(entry.path)
        else:
            entry.boxes, entry.frame = animals, PERCENT
            unfound += [entry.path] * (not animals and entry.label.lower() not in ("", EMPTY, "blank"))
    listing.warn("Images that the detector failed on, or that match no single path in its output", missed)
    listing.warn(
        "Images with a label in which the detector is sure of no animal; "
        "`threshold` in a description file sets how sure it must be",
        unfound,
    )


def is_output(path: Path) -> bool:
    if path.suffix.lower() != ".json" or path.name.startswith("."):
        return False
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            return text.find(b'"detections"') >= 0 and any(
                all(text.find(key) >= 0 for key in keys)
                for keys in ([b'"file"'], [b'"filepath"', b'"predictions"'])
            )
    except (OSError, ValueError):  # Not a file of ours to read, or an empty one.
        return False


def _read(listing: Listing, path: Path, threshold: float | None) -> _Output:
    content = load_json(path)
    speciesnet = isinstance(content, dict) and "predictions" in content and "images" not in content
    results = records(listing, path, content, "predictions" if speciesnet else "images", _Result)
    try:
        animals = animal_categories(content)
        if threshold is None:
            threshold = _SPECIESNET_THRESHOLD if speciesnet else usual_threshold(content)
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    output = _Output("SpeciesNet" if speciesnet else "MegaDetector", threshold, [])
    for where, result in results:
        failed = result.failure or "DETECTOR" in (result.failures or ())
        if result.detections or not (failed or result.detections is None):
            sure = [
                each for each in result.detections or () if each.conf >= threshold and min(each.bbox[2:]) > 0
            ]
            boxes = sorted(percent(each.bbox) for each in sure if each.category in animals)
            output.boxes.append((where, normalize("NFC", listing.name(result.file)), boxes))
    return output


def _match(ours: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """Pair the paths that are equal, or of which one ends the other and neither has a second partner.

    MegaDetector may have been run from another folder, or on another machine.
    """

    def ending(path: str, among: Collection[str]) -> str | None:
        parts = path.split("/")[-64:]
        return next((end for start in range(len(parts)) if (end := "/".join(parts[start:])) in among), None)

    pairs = {(path, end) for path in ours if (end := ending(path, theirs))}
    pairs |= {(end, path) for path in theirs if (end := ending(path, ours))}
    left, right = Counter(our for our, _ in pairs), Counter(their for _, their in pairs)
    return {our: their for our, their in pairs if our == their or left[our] == right[their] == 1}
