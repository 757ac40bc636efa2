"""Boxes from MegaDetector's output, which lies beside the listing."""

import mmap
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from unicodedata import normalize

from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

from tdlib.data.dataset import MIN_CONFIDENCE
from tdlib.data.own.listing import LENIENT, PERCENT, Listing, Numbers, load_json, percent, records
from tdlib.errors import InputError


@dataclass(config=LENIENT, slots=True)
class _Detection:
    category: str
    conf: FiniteFloat
    bbox: Numbers


@dataclass(config=LENIENT, slots=True)
class _Result:
    file: str
    detections: list[_Detection] | None = None


def add_boxes(listing: Listing) -> None:
    """Give the animals that were found with confidence to the images that have no boxes yet."""
    paths = [
        path for path in sorted(listing.folder.iterdir()) if path not in listing.files and is_output(path)
    ]
    if not paths:
        return
    found: dict[str, list[Numbers]] = {}
    for path in paths:
        try:
            for where, name, boxes in _results(listing, path):
                if found.setdefault(name, boxes) != boxes:
                    listing.faults.append(f"{where}: {name} has other detections elsewhere. Keep one set.")
        except InputError as error:
            listing.faults.append(f"{error} It looks like MegaDetector's output: mend it, or move it away.")
    listing.files += paths
    listing.format += f", with MegaDetector's boxes from {', '.join(path.name for path in paths)}"
    names = [normalize("NFC", entry.path) for entry in listing.entries]
    matches, missed = _match(set(names), found), []
    listing.detected = bool(matches)
    for entry, name in zip(listing.entries, names, strict=True):
        if not entry.boxes and name in matches:
            entry.boxes, entry.frame = found[matches[name]], PERCENT
        elif not entry.boxes:
            missed.append(entry.path)
    listing.warn("Images that MegaDetector failed on, or that match no single path in its output", missed)


def is_output(path: Path) -> bool:
    if path.suffix.lower() != ".json" or path.name.startswith("."):
        return False
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            return text.find(b'"detections"') >= 0 and text.find(b'"file"') >= 0
    except (OSError, ValueError):  # Not a file of ours to read, or an empty one.
        return False


def _results(listing: Listing, path: Path) -> Iterator[tuple[str, str, list[Numbers]]]:
    content = load_json(path)
    results = records(listing, path, content, "images", _Result)
    categories = content.get("detection_categories", {"1": "animal"})
    if not isinstance(categories, dict):
        raise InputError(f"{path} has detection_categories that are not a mapping from id to name.")
    animals = {
        key for key, name in categories.items() if str(name).lower() not in ("person", "vehicle", "empty")
    }
    for where, result in results:
        if result.detections is not None:
            sure = [
                each for each in result.detections if each.conf >= MIN_CONFIDENCE and min(each.bbox[2:]) > 0
            ]
            boxes = sorted(percent(each.bbox) for each in sure if each.category in animals)
            yield where, normalize("NFC", listing.name(result.file)), boxes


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
