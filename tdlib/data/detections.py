"""What MegaDetector's output says of how to read its detections."""

import re
from pathlib import Path, PureWindowsPath
from typing import Any

from tdlib.errors import InputError

_NOT_ANIMALS = ("person", "people", "human", "vehicle", "empty")


def is_animal(category: str) -> bool:
    return category.strip().lower() not in _NOT_ANIMALS


def usual_threshold(content: dict[str, Any], path: Path) -> float:
    """The one that the file recommends; else MegaDetector's own: 0.8 up to version 4, and 0.2 since."""
    info = content["info"] if isinstance(content.get("info"), dict) else {}
    detector = info["detector_metadata"] if isinstance(info.get("detector_metadata"), dict) else {}
    if (stated := detector.get("typical_detection_threshold")) is None:
        model = PureWindowsPath(str(info.get("detector"))).name.lower()
        return 0.8 if re.search(r"v[234](?!\d)", model) else 0.2
    if not (re.fullmatch(r"\d*\.?\d+", str(stated)) and float(stated) <= 1):
        raise InputError(f"In {path}, the typical_detection_threshold {stated!r} is not from 0 to 1.")
    return float(stated)
