"""The one registration, by which a leaf such as `own/` hands the layers below it a dataset.

Each is an entry point named after its dataset, so a study of the papers' datasets imports none of them.
"""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, NamedTuple

from tdlib.kinds import Kind


class Extension(NamedTuple):
    kind: Kind
    read: Callable[..., Any]
    """From the path that `--data` gives to a `Dataset`."""
    after_runs: Callable[..., Any]
    """What a study does once its runs are collected."""
    section: Callable[..., Any]
    """What opens the report."""


@cache
def registered() -> EntryPoints:
    return entry_points(group="tdlib.datasets")


def extension(dataset: str, refit: bool = False) -> Extension | None:
    """None for the papers' datasets; unless a study asks to `refit` one, which any extension can do."""
    names = sorted(registered().names)
    if dataset in names or (refit and names):
        return registered()[dataset if dataset in names else names[0]].load()
    return None
