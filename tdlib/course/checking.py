"""Checking a lesson's arithmetic against the library, and a reader's exercise against worked cases."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tdlib.course.exercises import CASES
from tdlib.errors import InputError, match_name


def agree(lines: Any, library: Any, within: float = 1e-4) -> None:
    """For lines that only explain the library, and so cannot be trained in its place."""
    mine, theirs = (torch.as_tensor(each).detach().double() for each in (lines, library))
    if mine.shape != theirs.shape or not torch.allclose(mine, theirs, rtol=0, atol=within, equal_nan=True):
        raise InputError(
            "These lines and the library differ. They only explain it: an edit to them would not be trained."
        )
    print("These lines and the library agree.")


def check(answer: Callable) -> None:
    """Say whether an exercise is right, and if not, what is wrong. The function's name says which it is."""
    name = match_name("exercise", getattr(answer, "__name__", answer), CASES)
    try:
        fault = _fault(answer, name)
    except Exception as error:  # The reader's code may raise anything.
        fault = f"It raises {type(error).__name__}: {error}"
    print(f"Not yet. {fault}" if fault else "Right.")


def _fault(answer: Callable, name: str) -> str:
    for arguments, expected, hint in CASES[name]:
        found = answer(*(np.array(each) if isinstance(each, list) else each for each in arguments))
        if found is None:
            return "It returns nothing. Write your code in place of the dots, and end it with `return`."
        found = np.asarray(sorted(found) if isinstance(found, set) else found)
        if not _equal(found, np.asarray(expected)):
            shown = found.round(3) if found.dtype.kind == "f" else found
            call = f"{name}({', '.join(map(repr, arguments))})"
            return f"{call} gives {shown.tolist()!r:.200}, and should give {expected!r}.\n{hint}"
    return ""


def _equal(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape != expected.shape or "U" in (found.dtype.kind, expected.dtype.kind):
        return found.tolist() == expected.tolist()
    return np.allclose(found.astype(float), expected, atol=2e-3)
