"""Putting the objects that were given to `train` into a run's settings, so that they name the run."""

import re
from contextlib import suppress
from typing import Any, Literal

from tdlib import usercode
from tdlib.augment.build import make_augmentation
from tdlib.data.dataset import Dataset
from tdlib.definition import Definition, Part
from tdlib.errors import InputError
from tdlib.livehash import of_object
from tdlib.methods import HPARAMS, METHODS, REFERENCE, Method
from tdlib.settings import Settings, make_settings


def with_objects(settings: Settings, dataset: Dataset, augmentation: Any, objective: Any) -> Settings:
    """The library's objects are said as settings. Any other makes a custom method, in place of that part."""
    if augmentation is not None:
        for held in getattr(augmentation, "__dict__", {}).values():
            if isinstance(held, Dataset) and held.hashed_as != dataset.hashed_as:
                raise InputError(
                    "The augmentation was built on another size, fold or selection of the images than the "
                    "run trains on. Build it on `tdlib.run.prepare(settings, dataset).dataset`."
                )
        settings = _as_settings(settings, dataset, augmentation) or _replacing(
            settings, "augmentation", augmentation
        )
    usual = f"tdlib.train.objectives.{settings.spec.objective}"
    if objective is None or usual == f"{objective.__module__}:{getattr(objective, '__qualname__', '')}":
        return settings
    if hasattr(objective, "scored_model") and not isinstance(objective, type):
        raise InputError(f"Give the class {type(objective).__name__} itself: it is built around the model.")
    return _replacing(settings, "objective", objective)


def _as_settings(settings: Settings, dataset: Dataset, augmentation: Any) -> Settings | None:
    """The settings for which the library builds this very augmentation, if there are any."""
    if not type(augmentation).__module__.startswith("tdlib.augment."):
        return None
    held = {name: value for name, value in vars(augmentation).items() if name in settings.spec.parameters}
    with suppress(InputError):
        same = make_settings(settings.model_dump() | held)
        if of_object(make_augmentation(same, dataset)) == of_object(augmentation):
            return same
    return None


def _replacing(settings: Settings, role: Literal["augmentation", "objective"], thing: Any) -> Settings:
    """The method keeps all else: its other part, its sampler, its first stage and its hyperparameters."""
    if not callable(thing):
        raise InputError(f"The {role} must be a function, a class or a callable object, not {thing!r:.60}.")
    name = re.sub(r"[^A-Za-z0-9_]", "", getattr(thing, "__name__", type(thing).__name__)).strip("_")
    reference, source = usercode.hand_over(thing, f"{usercode.GIVEN}:{name}")
    takes = usercode.arguments_of(thing)
    asked = [key for key in takes if key in HPARAMS and takes[key].default is takes[key].empty]
    new = Part(
        role=role,
        target=reference,
        source=source,
        takes=tuple(key for key in takes if key in HPARAMS),
        parameters={key: settings.hparam(key) for key in asked},
        at_evaluation=role == "augmentation" and settings.spec.at_evaluation,
    )
    old = settings.definition or Definition(
        parts=(Part(role="built-in", target=settings.method),), control=settings.spec.control
    )
    kept = [part.without(role) for part in old.parts if part.role != role]
    definition = old.model_copy(update={"parts": (*kept, new)})
    values = settings.model_dump() | {"method": _method_name(settings, kept, name), "definition": definition}
    if role == "augmentation" and "p" in definition.method(name).parameters:
        values["p"] = getattr(thing, "p", settings.p) if hasattr(thing, "with_targets") else settings.p
    return make_settings(values)


def _method_name(settings: Settings, kept: list[Part], name: str) -> str:
    """`blur` where that is all of the method, and `dann_blur` where DANN is left."""
    plain = METHODS[REFERENCE]

    def adds(part: Method) -> bool:
        trains = (part.objective, part.sampler, part.pretrain_stage) != (plain.objective, plain.sampler, None)
        return trains or bool(part.augmentation)

    name = f"{settings.method}_{name}" if any(adds(part.method) for part in kept) else name
    return f"my_{name}" if name.lower() in (*METHODS, "lambda", "") else name
