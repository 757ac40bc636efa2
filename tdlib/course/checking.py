"""Checking a lesson's plain lines against the library, and a reader's exercise against worked cases."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tdlib.course import capstone
from tdlib.course.exercises import CASES
from tdlib.errors import match_name


def agree(lines: Any, library: Any, within: float = 1e-4) -> None:
    mine, theirs = (torch.as_tensor(each).detach().double() for each in (lines, library))
    if mine.shape != theirs.shape:
        raise AssertionError(
            f"These lines give the shape {tuple(mine.shape)}, and the library {tuple(theirs.shape)}."
        )
    if not (gap := (mine - theirs).abs().max()) <= within:
        raise AssertionError(f"These lines and the library differ by {gap:.3g}, and {within:g} is allowed.")
    print("These lines and the library agree.")


def same_gradient(lines: Tensor, library: Tensor, model: nn.Module) -> None:
    """Two losses train a model alike if they have the same gradient."""
    gradients = (
        torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        for loss in (lines, library)
    )
    mine, theirs = (torch.cat([part.flatten() for part in each]) for each in gradients)
    agree(mine, theirs, within=1e-4 * float(theirs.abs().max()))


def check(answer: Callable) -> None:
    """Say whether an exercise is right, and if not, what is wrong. The function's name says which it is."""
    name = match_name("exercise", getattr(answer, "__name__", answer), [*CASES, "my_augmentation"])
    try:
        fault = capstone.fault(answer) if name == "my_augmentation" else _fault(answer, name)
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
