"""Which trains: the library's method, or the reader's edit of the plain lines that a notebook shows."""

import inspect
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tdlib.course import toys
from tdlib.course.parameters import Job
from tdlib.data.dataset import Dataset, Rows
from tdlib.errors import InputError, match_name
from tdlib.methods import HPARAMS
from tdlib.run import prepare
from tdlib.settings import Settings
from tdlib.train.objectives.erm import Erm

_HELD = {*HPARAMS, "reference"}
"""What a function may ask for of the library's object."""


def library_or_edit(library: Any, lines: Any, settings: Settings, dataset: Dataset, job: Job) -> Any:
    """The library's augmentation or objective if `lines` compute the same, and else the lines.

    The lines are a subclass of the library's, or a function that stands in for an augmentation's own step.
    So an edit keeps all that it does not touch: `p`, the flip, the sampler and the rates.
    """
    role = "objective" if inspect.isclass(library) else "augmentation"
    if role == "objective":
        same = torch.allclose(_moved_by(library, settings), _moved_by(lines, settings), atol=1e-11)
    else:
        lines = _in_place_of(library, lines, dataset) if inspect.isfunction(lines) else lines
        same = _augment_alike(library, lines, dataset)
    chosen = library if same else lines
    job.check_plan(prepare(settings, dataset, **{role: chosen}).name)
    if same:
        print("These lines and the library agree, so the library's version trains.")
    else:
        print("These lines differ from the library. YOUR EDIT trains, as a method of its own.")
    return chosen


def trial_batches(dataset: Dataset) -> Iterator[tuple[Tensor, Tensor, Rows]]:
    """Images, targets and rows: the examples, and then others at random. Large ones come a few at a time."""
    count = int(np.clip(2**17 // np.prod(dataset.size), 2, 24))
    for rows in (
        dataset.examples(count),
        *np.random.default_rng(0).choice(dataset.rows("train"), (2, count)),
    ):
        targets = torch.from_numpy(dataset.one_hot(rows))
        yield torch.from_numpy(dataset.images(rows)), targets, rows


def _augment_alike(library: Any, lines: Any, dataset: Dataset) -> bool:
    """With the same draws. They may round a few values the other way."""
    for seed, (images, targets, rows) in enumerate(trial_batches(dataset)):
        results = []
        for each in map(copy, (library, lines)):
            each.p = 1.0 if seed else each.p
            results.append(
                each.with_targets(images.clone(), targets.clone(), rows, np.random.default_rng(seed))
            )
        (theirs, their_targets), (mine, my_targets) = results
        gap = (theirs.int() - mine.int()).abs()
        if (
            gap.max() > 1
            or gap.float().mean() > 0.1
            or not torch.allclose(their_targets, my_targets, atol=1e-5)
        ):
            return False
    return True


def _moved_by(kind: type[Erm], settings: Settings) -> Tensor:
    """How a few steps of gradient descent on a toy move the weights that are trained, and those scored."""
    torch.manual_seed(0)
    objective = kind(toys.small_model(), settings, 3, 1).double()
    before = _flat(objective, 1)
    for step in [*range(1, (settings.inner_steps or 1) + 2), 10**6]:
        objective.zero_grad()
        objective.loss(toys.batch(step), step).backward()
        for group in objective.parameter_groups():
            for weight in (each for each in group["params"] if each.grad is not None):
                weight.data -= group["lr"] * weight.grad
        objective.after_step(step)
    return _flat(objective, step) - before


def _flat(objective: Erm, step: int) -> Tensor:
    weights = [*objective.model.parameters(), *objective.scored_model(step).parameters()]
    return torch.nn.utils.parameters_to_vector(weights).detach()


def _in_place_of(library: Any, function: Callable[..., Any], dataset: Dataset) -> Any:
    """A copy of the library's object in which `function` changes the images. It gets what it names."""

    def call(self: Any, images: Tensor, **given: Any) -> Any:
        # A function that draws from torch or NumPy itself follows the seed too. `rng` is left as it was.
        for seed in (torch.manual_seed, np.random.seed):
            seed(int(given["rng"].spawn(1)[0].integers(2**32)))
        offered = {"dataset": self.source, **given} | {k: v for k, v in vars(self).items() if k in _HELD}
        _, *wanted = inspect.signature(self.function).parameters.values()
        names = [each.name for each in wanted if each.default is each.empty]
        result = self.function(
            images, **{name: offered[match_name("argument", name, offered)] for name in names}
        )
        new = result[0] if self.mixes else result
        if not (isinstance(new, Tensor) and new.dtype == torch.uint8 and new.shape == images.shape):
            raise InputError(
                f"{self.__name__} must return a uint8 tensor of the shape that it was given. "
                "End with `.clamp(0, 255).round().byte()`."
            )
        return result

    def change(self: Any, images: Tensor, chosen: Rows, rows: Rows, rng: Generator) -> None:
        images[chosen] = call(self, images[chosen], rows=rows[chosen], rng=rng).to(images.device)

    def mix(self: Any, images: Tensor, targets: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        if rng.random() >= self.p:
            return images, targets
        return call(self, images.clone(), targets=targets, rng=rng)

    edited = copy(library)
    edited.__class__ = type(
        "Edited", (type(library),), {"__call__": mix} if library.mixes else {"change": change}
    )
    edited.function, edited.source, edited.__name__ = function, dataset, function.__name__
    return edited
