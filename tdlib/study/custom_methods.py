"""Reading the methods that a params file defines, and giving values to their code's parameters."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import TypeAdapter, ValidationError

from tdlib import usercode
from tdlib.definition import FOR_AUGMENTATIONS, FOR_OBJECTIVES, SIZES, Definition, Part
from tdlib.errors import InputError, bad_value, match_name
from tdlib.kinds import Need
from tdlib.methods import HPARAMS, METHODS, Method
from tdlib.study.sections import PER_RUN, SETTINGS, Methods, MethodSection, Overrides

_SUPPLIED = {"augmentation": {"dataset", *FOR_AUGMENTATIONS}, "objective": {*SIZES, *FOR_OBJECTIVES}}
"""The names that training fills in, which are therefore no parameters."""
_RESERVED = {*SETTINGS, *PER_RUN, *MethodSection.model_fields, *Overrides.model_fields} - HPARAMS
_SAMPLERS = {method.sampler: name for name, method in METHODS.items() if method.family == "control"}
_PLAIN: dict[Any, type] = {key: kind for kind in (int, float, bool, str) for key in (kind, kind.__name__)}


def define_all(lists: Iterable[tuple[Methods, Path]]) -> dict[str, Definition]:
    """The methods that these lists define. Each list comes with the folder that its paths start from."""
    defined: dict[str, Definition] = {}
    for methods, folder in lists:
        for name, section in methods:
            if section.augmentation or section.objective or section.compose:
                defined[name] = _define(name, section, folder, defined)
    names = [*METHODS, *defined]
    return {
        name: each.model_copy(update={"control": each.control and match_name("control", each.control, names)})
        for name, each in defined.items()
    }


def _define(name: str, written: MethodSection, folder: Path, earlier: Mapping[str, Definition]) -> Definition:
    """It may compose the methods that were defined `earlier`."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise InputError(f"A method's name has up to 40 letters, digits, - and _. Rename {name!r:.60}.")
    with suppress(InputError):
        name = match_name("method", name, [*METHODS, *earlier])
    if name in METHODS or name in earlier:
        raise InputError(f"There is a method called {name} already. Give yours another name.")
    parts: list[Part] = []
    sampler = _SAMPLERS.get(match_name("sampler", written.sampler, ["shuffled", *_SAMPLERS]))
    needs = [match_name("need", each, get_args(Need)) for each, _ in written.needs]
    for typed, own in written.compose:
        if own:
            raise InputError(f"In {name}, give the settings of {typed} beside `compose`, not within it.")
        if (other := match_name("method", typed, [*METHODS, *earlier])) in METHODS:
            parts.append(Part(role="built-in", target=other))
        else:
            parts, needs = [*parts, *earlier[other].parts], [*needs, *earlier[other].needs]
            sampler = sampler or earlier[other].sampler
    if written.augmentation:
        parts.append(_part("augmentation", written.augmentation, folder, written.at_evaluation))
    if written.objective:
        parts.append(_part("objective", written.objective, folder, False))
    _check_composition(name, [part.method for part in parts])
    definition = Definition(parts=parts, sampler=sampler, needs=needs, control=written.control)  # type: ignore[arg-type]
    return with_values(definition, written.model_extra or {})


def with_values(definition: Definition, values: Mapping[str, Any]) -> Definition:
    """With those of `values` that its code takes. One that equals the code's own default is left out."""
    parts = []
    for part in definition.parts:
        parameters = dict(part.parameters)
        for name in (name for name in part.takes if name in values):
            wanted = usercode.arguments_of(usercode.load(part.target, part.source))[name]
            parameters[name] = _typed(values[name], wanted)
            if parameters[name] == wanted.default:
                del parameters[name]
        parts.append(part.model_copy(update={"parameters": parameters}))
    return definition.model_copy(update={"parts": tuple(parts)})


def _part(role: Literal["augmentation", "objective"], target: Any, folder: Path, always: bool) -> Part:
    reference, source = usercode.refer(target, folder)
    made = usercode.load(reference, source)
    names = list(usercode.arguments_of(made))[role == "augmentation" and not inspect.isclass(made) :]
    takes = tuple(name for name in names if name not in _SUPPLIED[role])
    if clash := sorted(_RESERVED.intersection(takes)):
        raise InputError(f"{reference} has a parameter '{clash[0]}', which is a key of a study. Rename it.")
    return Part(role=role, target=reference, source=source, takes=takes, at_evaluation=always)


def _check_composition(name: str, parts: list[Method]) -> None:
    for what in ("objective", "sampler"):
        if sum(getattr(part, what) != getattr(Method, what) for part in parts) > 1:
            raise InputError(f"Two parts of {name} each have their own {what}, and a method has one.")
    if len(staged := [part.title for part in parts if part.pretrain_stage]) > 1:
        raise InputError(
            f"{' and '.join(staged)} each have a stage that comes first, and {name} can have one."
        )
    augmenting = [part for part in parts if part.augmentation]
    if augmenting[1:] and (both := [part.title for part in parts if part.n_inputs > 1]):
        raise InputError(f"{both[0]} makes two images of one, so {name} cannot augment them further.")
    if staged and (boxed := [part.title for part in augmenting if part.layers != Method.layers]):
        raise InputError(f"{boxed[0]} needs boxes, which {staged[0]}'s unlabelled images do not have.")
    if late := [part.title for part in augmenting[1:] if part.layers != Method.layers]:
        raise InputError(f"{late[0]} needs the frame as it was taken, so it must come first in {name}.")


def _typed(value: Any, wanted: inspect.Parameter) -> Any:
    """As its annotation says, if that is a plain type; or else as it looks."""
    try:
        if kind := _PLAIN.get(wanted.annotation):
            return TypeAdapter(kind).validate_python(value)
        return json.loads(json.dumps(_as_it_looks(value), allow_nan=False))
    except ValidationError as error:
        raise bad_value(error, wanted.name) from None
    except (TypeError, ValueError):
        raise InputError(f"Bad value {value!r:.60} for {wanted.name}: give numbers, text or lists.") from None


def _as_it_looks(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_it_looks, value))
    if isinstance(value, dict):
        return {key: _as_it_looks(each) for key, each in value.items()}
    for kind in (int, float, bool) if isinstance(value, str) else ():
        with suppress(ValidationError):
            number = TypeAdapter(kind).validate_python(value)
            return float(number) if kind is int and "." in value else number
    return None if isinstance(value, str) and value.lower() in ("null", "none", "~") else value
