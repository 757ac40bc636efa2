"""Reading a params file, and the command line's changes to it, into a study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

import tdlib
from tdlib.data.sources import SOURCES
from tdlib.errors import InputError, known, some
from tdlib.folder import DEFAULT_VARIANT
from tdlib.methods import METHODS, OWN_SETTINGS, PowerOfTen, Space, Uniform
from tdlib.settings import Settings, make_settings

_PER_RUN = {"seed": "--seeds", "method": "--methods", "dataset": "`datasets`", "fold": "folds"}
_SETTINGS = [name for name in Settings.model_fields if name not in _PER_RUN]
_RANGES = {"uniform": Uniform, "power_of_ten": PowerOfTen}
_STUDY_KEYS = ["title", "about", "datasets", "methods", "seeds", "trials", "slurm", "line"]


class _Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Slurm(_Section):
    partition: str | None = None
    minutes: int = Field(240, ge=1)
    memory_gb: int = Field(16, ge=1)
    gpus: int = Field(1, ge=0)
    cpus: int = Field(4, ge=1)
    account: str | None = None


class Line(_Section):
    """probit(OOD) = slope × probit(ID) + intercept."""

    slope: float
    intercept: float


class _Budget(_Section):
    seeds: int = Field(3, ge=1, le=1000)
    trials: int = Field(10, ge=1, le=1000)
    tune: bool = False


_Model = TypeVar("_Model", bound=_Section)


@dataclass(frozen=True)
class Arm:
    """One variant of one method on one dataset: a row of the report."""

    dataset: str
    method: str
    variant: str
    values: dict[str, Any]
    seeds: int
    tune: bool
    """Whether `replicate` must run its search first."""
    wanted: bool
    """False if `--methods` leaves it out."""
    search: Space | None = None
    """What the params file searches, in place of the method's own space."""

    def settings(self, **changes: Any) -> Settings:
        return make_settings({**self.values, "dataset": self.dataset, "method": self.method, **changes})


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    about: str
    arms: list[Arm]
    trials: int
    pinned: set[str]
    """The settings given with `--set`, which a search leaves alone."""
    slurm: Slurm
    line: Line | None


def packaged(folder: str) -> Path:
    """`params` or `notebooks`: within an installed package, or beside it in a checkout."""
    package = Path(tdlib.__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_study(
    study: str, methods: str | None = None, seeds: int | None = None, overrides: Sequence[str] = ()
) -> Study:
    path = _find(study)
    top = _keys(_load(path), _STUDY_KEYS, "the study")
    forced = _keys(dict(map(_split, overrides)), ["trials"], "--set")
    budget = {key: value for key, value in (top | forced).items() if key in ("seeds", "trials")}
    only = [known("method", name, METHODS) for name in methods.split(",")] if methods is not None else None

    arms = []
    for dataset, method, variant, layers in _layers(top):
        values: dict[str, Any] = {}
        for layer in [*layers, forced]:
            values = {key: value for key, value in values.items() if key != "epochs" or "steps" not in layer}
            values |= layer
        count = {"seeds": seeds} if seeds is not None else {}
        own = _section(_Budget, {key: values[key] for key in ("seeds", "tune") if key in values} | count)
        usable = set(_SETTINGS) - (OWN_SETTINGS - set(METHODS[method].parameters))
        search = _space(method, values["search"]) if "search" in values else None
        tune = own.tune if "tune" in values else bool(search)
        values = {key: value for key, value in values.items() if key in usable}
        wanted = not only or method in only
        arms.append(Arm(dataset, method, variant, values, own.seeds, tune, wanted, search))
        arms[-1].settings()

    present = list(dict.fromkeys(arm.method for arm in arms))
    if absent := [name for name in only or [] if name not in present]:
        raise InputError(f"The study {path.stem} has no method {absent[0]}. It has {some(present, 20)}.")
    for name in OWN_SETTINGS.intersection(top | forced):
        if not any(name in METHODS[method].parameters for method in present):
            raise InputError(f"No method of the study {path.stem} has the setting '{name}'.")
    return Study(
        name=path.stem,
        title=str(top.get("title", path.stem)),
        about=str(top.get("about", "")),
        arms=arms,
        trials=_section(_Budget, budget).trials,
        pinned=set(forced),
        slurm=_section(Slurm, top.get("slurm") or {}),
        line=_section(Line, top["line"]) if "line" in top else None,
    )


def _layers(top: dict[str, Any]) -> Iterator[tuple[str, str, str, list[dict[str, Any]]]]:
    """Each dataset, method and variant, with its settings from the most general to the most particular."""
    datasets, shared = _named("dataset", top.get("datasets"), SOURCES), _methods(top)
    used = set()
    for dataset, given in datasets.items():
        about_dataset = _keys(given, ["methods", "seeds"], dataset)
        own = _methods(about_dataset)
        for method in shared | own:
            if not METHODS[method].suits(SOURCES[dataset].kind) and method not in own:
                continue
            used |= {dataset, method}
            layers = [top, about_dataset, shared.get(method, {}), own.get(method, {})]
            variants = layers[3].get("variants") or layers[2].get("variants") or {DEFAULT_VARIANT: {}}
            for variant, settings in _mapping(variants, f"the variants of {method}").items():
                last = _for_method(
                    method, _keys(settings, ["seeds", "tune", "search"], f"the variant '{variant}'")
                )
                yield dataset, method, variant, [*layers, last]
    if not datasets or not (shared or used):
        raise InputError("A study needs `datasets` and `methods`, such as [sim-cameras] and [erm, flip].")
    if idle := [name for name in (*shared, *datasets) if name not in used]:
        raise InputError(f"Nothing else in the study suits {some(idle)}, so it would have no runs.")


def _methods(section: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        method: _for_method(method, _keys(given, ["seeds", "tune", "search", "variants"], method))
        for method, given in _named("method", section.get("methods"), METHODS).items()
    }


def _for_method(method: str, values: dict[str, Any]) -> dict[str, Any]:
    if foreign := sorted(OWN_SETTINGS.intersection(values).difference(METHODS[method].parameters)):
        raise InputError(f"{method} has no setting '{foreign[0]}'.")
    return values


def _space(method: str, given: Any) -> Space:
    """Each setting has a list of choices, `{uniform: [low, high]}` or `{power_of_ten: [low, high]}`."""
    space: dict[str, Uniform | list] = {}
    for name, choices in _for_method(method, _keys(given, [], f"the search of {method}")).items():
        try:
            if isinstance(choices, dict):
                ((kind, (low, high)),) = choices.items()
                space[name] = _RANGES[kind](float(low), float(high))
            elif isinstance(choices, list) and choices:
                space[name] = choices
            else:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"The search of {method} gives {name} {choices!r:.60}. Give a list of choices, "
                "{uniform: [low, high]} or {power_of_ten: [low, high]}."
            ) from None
    return space


def _named(what: str, given: Any, names: dict[str, Any]) -> dict[str, Any]:
    """Names in a line, a list or a mapping, each with its own section."""
    items = [name for name in given.split(",") if name.strip()] if isinstance(given, str) else given or []
    result: dict[str, Any] = {}
    for item in items if isinstance(items, list) else [items]:
        sections: dict = item if isinstance(item, dict) else {str(item): {}}
        for name, section in sections.items():
            if (name := known(what, name, names)) in result:
                raise InputError(f"The {what} {name} is listed twice.")
            result[name] = section
    return result


def _keys(given: Any, extra: list[str], where: str) -> dict[str, Any]:
    result = {}
    for key, value in _mapping(given, where).items():
        if key in _PER_RUN:
            raise InputError(
                f"'{key}' differs from run to run, so {where} cannot set it. Use {_PER_RUN[key]}."
            )
        if (name := known("key", key, [*extra, *_SETTINGS])) in result:
            raise InputError(f"'{name}' is given twice in {where}.")
        result[name] = value
    return result


def _mapping(given: Any, where: str) -> dict[str, Any]:
    if not isinstance(given, dict) and given not in ("", "null", "~"):
        raise InputError(f"Expected `key: value` lines for {where}, and found {given!r:.60}.")
    return given if isinstance(given, dict) else {}


def _section(model: type[_Model], given: Any) -> _Model:
    where = model.__name__.lower()
    values = {known("key", key, model.model_fields): value for key, value in _mapping(given, where).items()}
    try:
        return model(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].replace("Input should", "it must")
        raise InputError(f"Bad value {fault['input']!r} for {fault['loc'][0]}: {reason}.") from None


def _split(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as steps=100, and not {override!r}.")
    return key.strip(), value.strip()


def _find(study: str) -> Path:
    if (path := Path(study).expanduser()).is_file():
        return path
    if path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
        raise InputError(f"There is no file {path}.")
    studies = {each.stem: each for each in sorted(packaged("params").glob("*.yaml"))}
    return studies[known("study", study, studies)]


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, for pydantic to read, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise yaml.YAMLError(f"'{key.value}' is given again on line {key.start_mark.line + 1}")
        return super().construct_mapping(node, deep)


def _load(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"Cannot read {path} as YAML: {reason}") from None
