"""From a run's settings to its augmentation: a built-in one, a user's own, or several in a row."""

import inspect
import random
from collections.abc import Mapping, Sequence
from copy import copy
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

from tdlib import usercode
from tdlib.augment.base import Augmentation
from tdlib.data.dataset import Dataset, Rows
from tdlib.definition import FOR_AUGMENTATIONS
from tdlib.errors import InputError
from tdlib.methods import Method
from tdlib.settings import Settings
from tdlib.tensors import send


def make_augmentation(settings: Settings, dataset: Dataset, scoring: bool = False, **fitted: Any) -> Any:
    """None if the method has none; or with `scoring`, none that is applied in evaluation.

    `fitted` is what a run kept of its training rows, where `dataset` holds other images.
    """
    parts = [part for part in settings.spec.each_part if part.augmentation]
    made = [_make(part, settings, dataset, fitted) for part in parts if part.at_evaluation or not scoring]
    return Chain(made) if len(made) > 1 else next(iter(made), None)


def draw(augmentation: Any, dataset: Dataset, rows: ArrayLike, seed: int = 0) -> Tensor:
    """The rows' images under any augmentation, the library's or not, called as training calls it."""
    rows = np.asarray(rows)
    images = torch.from_numpy(dataset.images(rows))
    if augmentation is None:
        return images
    if inspect.isclass(augmentation) or not hasattr(augmentation, "with_targets"):
        reference, source = usercode.hand_over(augmentation, f"{usercode.GIVEN}:The augmentation")
        augmentation = CustomAugmentation(reference, source, {}, dataset)
    targets = torch.from_numpy(dataset.one_hot(rows))
    return augmentation.with_targets(images, targets, rows, np.random.default_rng(seed))[0]


def _make(part: Method, settings: Settings, dataset: Dataset, fitted: dict[str, Any]) -> Any:
    if not part.source:
        kind = resolve_name(f"tdlib.augment.{part.augmentation}")
        offered = {**settings.model_dump(), "dataset": dataset, **part.arguments, **fitted}
        return kind(**{name: offered[name] for name in inspect.signature(kind).parameters if name in offered})
    reference, p = str(part.augmentation), settings.hparam("p") if part.parameters else 1
    if inspect.isclass(made := usercode.load(reference, part.source)) or not hasattr(made, "with_targets"):
        return CustomAugmentation(reference, part.source, part.arguments, dataset, p)
    if part.parameters and getattr(made, "p", p) != p:  # The probe asks for copies that are all augmented.
        vars(made := copy(made)).update(p=p)
    return made


class Chain:
    def __init__(self, parts: Sequence[Augmentation]) -> None:
        self.parts, self.mixes = parts, any(part.mixes for part in parts)
        self.fitted = {name: value for part in parts for name, value in getattr(part, "fitted", {}).items()}

    def with_targets(
        self, images: Tensor, targets: Tensor, rows: Rows, rng: Generator
    ) -> tuple[Tensor, Tensor]:
        for part in self.parts:
            images, targets = part.with_targets(images, targets, rows, rng)
        return images, targets


class CustomAugmentation:
    """A user's augmentation. It gets the images, and any of `targets`, `rows` and `rng` that it names."""

    def __init__(
        self, reference: str, source: str, parameters: Mapping[str, Any], dataset: Dataset, p: float = 1
    ) -> None:
        self.name, self.p = reference.removeprefix(f"{usercode.GIVEN}:"), p
        self.made_of = source, parameters, dataset
        self.change = usercode.build(reference, source, parameters, dataset=dataset)
        self.wants = set(FOR_AUGMENTATIONS).intersection(usercode.arguments_of(self.change))
        self.mixes = "targets" in self.wants

    @property
    def hashed_as(self) -> tuple:
        return self.made_of, self.p

    def with_targets(
        self, images: Tensor, targets: Tensor, rows: Rows, rng: Generator
    ) -> tuple[Tensor, Tensor]:
        if not len(chosen := np.flatnonzero(rng.random(len(images)) < self.p)):
            return images, targets
        # Whichever generator it draws from follows the seed and the step, so a resumed run repeats.
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(int(rng.integers(2**32)))
        if isinstance(self.change, torch.nn.Module):
            self.change.to(images.device)
        index = send(chosen, images.device)
        offered = {"targets": targets[index], "rows": rows[chosen], "rng": rng}
        with usercode.user_traceback():
            result = self.change(images[index], **{name: offered[name] for name in self.wants})
        new, mixed = result if self.mixes and isinstance(result, tuple) else (result, offered["targets"])
        shape = (len(chosen), *images.shape[1:])
        if not (isinstance(new, Tensor) and new.dtype == torch.uint8 and new.shape == shape):
            found = f"{new.dtype} of shape {tuple(new.shape)}" if hasattr(new, "dtype") else repr(new)[:60]
            raise InputError(f"{self.name} must return a uint8 tensor of shape {shape}, not {found}.")
        return images.index_copy(0, index, new.to(images)), targets.index_copy(0, index, mixed.to(targets))
