"""SpeciesNet's predictions as labels. `megadetector.py` reads the boxes in the same file."""

from pathlib import Path
from typing import NamedTuple

from pydantic import Field, FiniteFloat
from pydantic.dataclasses import dataclass

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError
from tdlib.own.listing import LENIENT, Listing, load_json, records

_LABELS = {"blank": EMPTY, "no cv result": ""}


class Prediction(NamedTuple):
    path: str
    """As the file gives it, with forward slashes."""
    label: str
    """The common name, or `empty`. It is blank where SpeciesNet failed or gave no answer."""
    confidence: float | None


@dataclass(config=LENIENT, slots=True)
class _Ranking:
    classes: list[str]
    scores: list[FiniteFloat]


@dataclass(config=LENIENT, slots=True)
class _Final:
    name: str = Field(alias="class")
    score: FiniteFloat = Field()


@dataclass(config=LENIENT, slots=True)
class _Detection:
    processed_classification: _Final | None = None
    raw_classifications: _Ranking | None = None


@dataclass(config=LENIENT, slots=True)
class _Result:
    filepath: str
    failures: list[str] | None = None
    prediction: str | None = None
    prediction_score: FiniteFloat | None = None
    classifications: _Ranking | None = None
    detections: list[_Detection] | None = None


def read_predictions(path: Path) -> list[Prediction]:
    """One prediction for each image, in the file's order."""
    listing = Listing(path.parent, "SpeciesNet's predictions")
    results = [result for _, result in records(listing, path, load_json(path), "predictions", _Result)]
    if listing.faults:
        raise InputError(" ".join(listing.faults[:5]))
    answers = [_answer(result) for result in results]
    if not any(answers):
        raise InputError(f"{path} classifies no image. Was only SpeciesNet's detector run?")
    predictions = []
    for result, answer in zip(results, answers, strict=True):
        # Where detections are classified one by one, an image with none that is confident has no class.
        unseen = result.detections is not None and not result.failures
        taxon, confidence = answer or (EMPTY if unseen else "", None)
        name = taxon.rpartition(";")[2]  # After an id and five ranks.
        predictions.append(
            Prediction(result.filepath.replace("\\", "/"), _LABELS.get(name, name), confidence)
        )
    return predictions


def _answer(result: _Result) -> tuple[str, float | None] | None:
    """The ensemble's class, else the classifier's: for the image, else for its most confident detection."""
    if result.prediction:
        return result.prediction, result.prediction_score
    detections = result.detections or []
    for each in detections:
        if final := each.processed_classification:
            return final.name, final.score
    for ranking in (result.classifications, *(each.raw_classifications for each in detections)):
        if ranking and ranking.classes and ranking.scores:
            return ranking.classes[0], ranking.scores[0]
    return None
