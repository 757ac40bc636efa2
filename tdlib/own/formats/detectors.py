"""The JSON that MegaDetector, SpeciesNet and PytorchWildlife write: each image's boxes, and its class."""

from itertools import compress
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, FiniteFloat
from pydantic.dataclasses import dataclass
from typing_extensions import TypedDict

from tdlib.data.dataset import EMPTY
from tdlib.data.detections import is_animal, usual_threshold
from tdlib.errors import InputError
from tdlib.own.listing import DrawnBox, ImageRow, Listing
from tdlib.own.tables import LENIENT, Numbers, head, inner_suffix, records

_CATEGORIES = ("animal", "person", "vehicle")
_LISTS = ("images", "annotations")
_LABELS = {"blank": EMPTY, "no cv result": ""}
_SIGNS = (b'"detections"', b'"file"'), (b'"detections"', b'"filepath"'), (b'"img_id"', b'"confidence"')
_Ranking = TypedDict("_Ranking", {"classes": list[str]})  # noqa: UP013
_Final = TypedDict("_Final", {"class": str})


@dataclass(config=LENIENT, slots=True)
class _Detection:
    category: str
    conf: FiniteFloat
    bbox: Numbers
    classifications: list[tuple[str, FiniteFloat]] | None = None
    processed_classification: _Final | None = None
    raw_classifications: _Ranking | None = None


@dataclass(config=LENIENT, slots=True)
class _Result:
    file: str = Field(validation_alias=AliasChoices("filepath", "file"))
    detections: list[_Detection] | None = None
    failure: object = None
    failures: list[str] | None = None
    prediction: str | None = None
    classifications: _Ranking | None = None


@dataclass(config=LENIENT, slots=True)
class _Annotation:
    """PytorchWildlife's, whose boxes are corners in pixels."""

    img_id: str
    bbox: list[Numbers]
    category: list[str]
    confidence: list[FiniteFloat]


def is_output(path: Path) -> bool:
    text = head(path) if inner_suffix(path) == ".json" else b""
    return any(all(sign in text for sign in signs) for signs in _SIGNS)


def tool_of(content: dict[str, Any]) -> str:
    images, notes = (str(each[:9]) if isinstance(each := content.get(key), list) else "" for key in _LISTS)
    if "detection_categories" in content or "'detections'" in images:
        return "MegaDetector"
    if "'img_id'" in notes:
        return "PytorchWildlife"
    return "SpeciesNet" if "predictions" in content and "images" not in content else ""


def common_name(label: str, listing: Listing) -> str:
    """SpeciesNet's classes are an id, five ranks and a common name. The scientific name becomes a synonym."""
    if label.count(";") != 6:
        return label
    *_, genus, species, name = label.split(";")
    if genus:
        listing.synonyms[f"{genus} {species}".strip()] = name
    return _LABELS.get(name, name)


def read(listing: Listing, content: dict[str, Any], threshold: float | None) -> Listing:
    tool, path = listing.format, listing.files[0]
    threshold = usual_threshold(content, path) if threshold is None else threshold
    listing.format, listing.detected = f"{tool}'s output at confidence {threshold:g} or more", True
    if tool == "PytorchWildlife":
        kinds = _names(content, "categories", path) or {str(n): name for n, name in enumerate(_CATEGORIES)}
        for where, each in records(listing, content, "annotations", _Annotation):
            wanted = [is_animal(kinds.get(kind, EMPTY)) for kind in each.category]
            found = compress(zip(each.bbox, each.confidence, strict=False), wanted)
            boxes = [DrawnBox((x, y, x2 - x, y2 - y)) for (x, y, x2, y2), conf in found if conf >= threshold]
            listing.rows.append(
                ImageRow(each.img_id, where, boxes=[b for b in boxes if min(b.numbers[2:]) > 0])
            )
        return listing

    kinds = _names(content, "detection_categories", path) or {str(n): k for n, k in enumerate(_CATEGORIES, 1)}
    classes = _names(content, "classification_categories", path)
    for key, taxon in _names(content, "classification_category_descriptions", path).items():
        classes[key] = taxon if taxon.count(";") == 6 else classes.get(key, key)
    unclassified, key = [], "predictions" if tool == "SpeciesNet" else "images"
    for where, result in records(listing, content, key, _Result):
        seen = sorted((d for d in result.detections or () if d.conf >= threshold), key=lambda d: -d.conf)
        animals = [d.bbox for d in seen if is_animal(kinds.get(d.category, EMPTY)) and min(d.bbox[2:]) > 0]
        row = ImageRow(result.file, where, _class_of(result, seen, classes))
        row.boxes = [DrawnBox.of_fractions(box) for box in sorted(animals)]
        failed = result.failure or "DETECTOR" in (result.failures or ()) or result.detections is None
        row.unusable = "failed" if failed and not result.detections else ""
        if not (row.label or failed or result.failures):
            unclassified.append((row, kinds.get(seen[0].category, "") if seen else EMPTY))
        listing.rows.append(row)
    if any(row.label for row in listing.rows) or set(kinds.values()) - {*_CATEGORIES}:  # It names species.
        for row, label in unclassified:
            row.label = label
    return listing


def _class_of(result: _Result, seen: list[_Detection], classes: dict[str, str]) -> str:
    """The ensemble's class, else the classifier's: for the image, else for its most confident detection."""
    finals = [each.processed_classification["class"] for each in seen if each.processed_classification]
    rankings = [result.classifications, *(each.raw_classifications for each in seen)]
    tops = [max(each.classifications, key=lambda pair: pair[1])[0] for each in seen if each.classifications]
    found = [result.prediction, *finals, *(name for each in rankings if each for name in each["classes"])]
    return next(filter(None, [*found, *(classes.get(top, top) for top in tops)]), "")


def _names(content: dict[str, Any], key: str, path: Path) -> dict[str, str]:
    names = content.get(key) or {}
    if not isinstance(names, dict | list):
        raise InputError(f"Cannot read {path}: its {key} are not a mapping from id to name.")
    return {str(n): str(name) for n, name in (names.items() if isinstance(names, dict) else enumerate(names))}
