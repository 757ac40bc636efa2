"""What MegaDetector's output says of how to read its detections."""

from typing import Any

from tdlib.data.dataset import MIN_CONFIDENCE

_NOT_ANIMALS = ("person", "people", "human", "vehicle", "empty")


def is_animal(category: object) -> bool:
    return str(category).strip().lower() not in _NOT_ANIMALS


def animal_categories(output: dict[str, Any]) -> set[str]:
    categories = output.get("detection_categories", {"1": "animal"})
    if not isinstance(categories, dict):
        raise ValueError("its detection_categories are not a mapping from id to name")
    return {key for key, name in categories.items() if is_animal(name)}


def usual_threshold(output: dict[str, Any]) -> float:
    """The confidence that the file recommends, if it does: the detector's versions differ widely in it."""
    try:
        stated = output["info"]["detector_metadata"]["typical_detection_threshold"]
    except (KeyError, TypeError):
        stated = None
    try:
        if 0 <= (threshold := MIN_CONFIDENCE if stated is None else float(stated)) <= 1:
            return threshold
    except (ValueError, TypeError):
        pass
    raise ValueError(f"its typical_detection_threshold {stated!r} is not a number from 0 to 1")
