"""What the layers below know of the user's own images: how to read them, and what a study adds for them.

Training reads the images too, so whatever draws or plans is imported only when it is called.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from tdlib.extensions import Extension


def _later(function: str) -> Callable[..., Any]:
    return lambda *arguments, **named: resolve_name(f"tdlib.own.{function}")(*arguments, **named)


_READ, _AFTER_RUNS, _SECTION = _later("dataset:read"), _later("refit:refit"), _later("review:section")

CAMERA_TRAPS = Extension("cameras", partial(_READ, name="camera-traps"), _AFTER_RUNS, _SECTION)
HISTOLOGY = Extension("pathology", partial(_READ, name="histology"), _AFTER_RUNS, _SECTION)
IMAGES = Extension("images", partial(_READ, name="images"), _AFTER_RUNS, _SECTION)
