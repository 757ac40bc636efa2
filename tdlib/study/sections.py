"""The parts of a params file: mappings whose keys are checked by name, and whose values are still text."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tdlib.errors import InputError, bad_value, match_name
from tdlib.methods import PowerOfTen, Space, Uniform
from tdlib.settings import Settings

_PER_RUN = {
    "seed": "--seeds",
    "method": "--methods",
    "dataset": "`datasets`",
    "fold": "folds",
    "all_images": "refit",
}
SETTINGS = [name for name in Settings.model_fields if name not in [*_PER_RUN, "definition", "pretraining"]]
_RANGES = {"uniform": Uniform, "power_of_ten": PowerOfTen}
_Model = TypeVar("_Model", bound=BaseModel)


def mapping(given: Any, where: str) -> dict[str, Any]:
    if not isinstance(given, Mapping) and given not in ("", "null", "~", None):
        raise InputError(f"Expected `key: value` lines for {where}, and found {given!r:.60}.")
    return dict(given) if isinstance(given, Mapping) else {}


def keys(given: Any, extra: Collection[str], where: str) -> dict[str, Any]:
    """A mapping of settings, and of the `extra` keys."""
    result = {}
    for key, value in mapping(given, where).items():
        if key in _PER_RUN:
            raise InputError(
                f"'{key}' differs from run to run, so {where} cannot set it. Use {_PER_RUN[key]}."
            )
        if (name := match_name("key", key, [*extra, *SETTINGS])) in result:
            raise InputError(f"'{name}' is given twice in {where}.")
        result[name] = value
    return result


def listed(given: Any) -> list[tuple[str, Any]]:
    """Names in a line, a list or a mapping, each with its own section."""
    items = [name for name in given.split(",") if name.strip()] if isinstance(given, str) else given or []
    pairs: list[tuple[str, Any]] = []
    for item in items if isinstance(items, list | tuple) else [items]:
        pairs += item.items() if isinstance(item, Mapping) else [(str(item), {})]
    return pairs


def named(what: str, given: Any, names: Collection[str]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for typed, section in listed(given):
        if (name := match_name(what, typed, names)) in result:
            raise InputError(f"The {what} {name} is listed twice.")
        result[name] = section
    return result


def validated(model: type[_Model], given: Any) -> _Model:
    where = model.__name__.lower()
    values = {
        match_name("key", key, model.model_fields): value for key, value in mapping(given, where).items()
    }
    try:
        return model(**values)
    except ValidationError as error:
        raise bad_value(error) from None


def space(given: dict[str, Any], where: str) -> Space:
    """Each setting has a list of choices, `{uniform: [low, high]}` or `{power_of_ten: [low, high]}`."""
    result: dict[str, Uniform | list] = {}
    for name, choices in given.items():
        try:
            if isinstance(choices, dict):
                ((kind, (low, high)),) = choices.items()
                result[name] = _RANGES[kind](*sorted([float(low), float(high)]))
            elif isinstance(choices, list) and choices:
                result[name] = choices
            else:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"In {where}, {name} is {choices!r:.60}. Give a list of choices, "
                "{uniform: [low, high]} or {power_of_ten: [low, high]}."
            ) from None
    return result
