"""The sections of a params file. Beside its own keys, a section may hold any setting."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tdlib.checked import Checked
from tdlib.errors import InputError, match_name
from tdlib.methods import PowerOfTen, Uniform
from tdlib.settings import Settings

PER_RUN = {
    "seed": "--seeds",
    "method": "--methods",
    "dataset": "`datasets`",
    "fold": "folds",
    "all_images": "refit",
}
"""The settings that a study gives each run, and what the user can set instead."""
SETTINGS = [name for name in Settings.model_fields if name not in [*PER_RUN, "definition", "pretraining"]]
_RANGES = {"uniform": Uniform, "power_of_ten": PowerOfTen}
_OURS = ("job-name", "clusters", "array", "output", "error", "signal", "wait")
"""The options of sbatch that a study finds, follows and requeues its jobs by."""


def _mapping(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(key): value for key, value in given.items()}
    if given not in ("", "null", "~", None):
        raise ValueError("it must be `key: value` lines")
    return {}


def _named(given: Any) -> list[tuple[str, Any]]:
    """Names in a line, a list or a mapping, each with its own section."""
    items = [name for name in given.split(",") if name.strip()] if isinstance(given, str) else given or []
    pairs: list[tuple[str, Any]] = []
    for item in items if isinstance(items, list | tuple) else [items]:
        pairs += _mapping(item).items() if isinstance(item, Mapping) else [(str(item), {})]
    return [(name, {"augmentation": each} if callable(each) else each) for name, each in pairs]


def spelt(what: str, pairs: Any, names: Collection[str]) -> dict[str, Any]:
    """The pairs as a mapping, each under the one of `names` that it means."""
    result = {}
    for typed, value in pairs:
        if (name := match_name(what, typed, names)) in result:
            raise InputError(f"The {what} '{name}' is given twice.")
        result[name] = value
    return result


Count = Annotated[int, Field(ge=1, le=1000)]
Names = Annotated[Sequence[tuple[str, Any]], BeforeValidator(_named)]


class Section(Checked, frozen=True, extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> dict[str, Any]:
        """Any other key is left for `settings`, since it may be a parameter of the user's own code."""
        given, names = _mapping(given), list(cls.model_fields)
        for key in given if cls.model_config["extra"] == "allow" else ():
            with suppress(InputError):
                key = match_name("key", key, names)
            names += [key] * (key not in names)
        return spelt("key", given.items(), names)

    def settings(self, parameters: Collection[str]) -> dict[str, Any]:
        """The settings that it holds, still as text. `parameters` are those of the user's own code."""
        given = self.model_extra or {}
        for key in PER_RUN.keys() & given:
            raise InputError(f"'{key}' differs from run to run, so it cannot be set. Use {PER_RUN[key]}.")
        return spelt("key", given.items(), [*type(self).model_fields, *parameters, *SETTINGS])


class Slurm(Section, extra="forbid", frozen=True):
    partition: str | None = None
    minutes: int = Field(default=240, ge=1)
    memory_gb: int = Field(default=16, ge=1)
    gpus: int = Field(default=1, ge=0)
    cpus: int = Field(default=4, ge=1)
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpu_type: str | None = None
    options: Mapping[Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], str | bool] = {}
    """Further options for sbatch, by their long names. One that takes no value is given `true`."""

    @field_validator("options")
    @classmethod
    def _not_ours(cls, options: Mapping[str, str | bool]) -> Mapping[str, str | bool]:
        for name in {name.replace("_", "-") for name in options}.intersection(_OURS):
            raise InputError(f"A study cannot follow jobs with the option {name}. Take it out of `slurm`.")
        return options


class Line(Section, extra="forbid", frozen=True):
    """probit(OOD) = slope × probit(ID) + intercept."""

    slope: float
    intercept: float


class SearchSection(Section, frozen=True):
    """Each setting has a list of choices, `{uniform: [low, high]}` or `{power_of_ten: [low, high]}`."""

    def settings(self, parameters: Collection[str]) -> dict[str, Any]:
        return {name: _choices(name, each) for name, each in super().settings(parameters).items()}


def _choices(name: str, given: Any) -> Uniform | list:
    if isinstance(given, list) and given:
        return given
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        ((kind, (low, high)),) = given.items()
        return _RANGES[kind](*sorted([float(low), float(high)]))
    raise InputError(
        f"In a search, {name} is {given!r:.60}. Give a list of choices, "
        "{uniform: [low, high]} or {power_of_ten: [low, high]}."
    )


class VariantSection(Section, frozen=True):
    seeds: Count | None = None
    tune: bool | None = None
    search: SearchSection | None = None
    optional: bool | None = None


class MethodSection(VariantSection, frozen=True):
    variants: Annotated[Mapping[str, VariantSection], BeforeValidator(_mapping)] = {}
    # The rest defines a method of the user's own.
    augmentation: Any = None
    objective: Any = None
    compose: Names = ()
    at_evaluation: bool = False
    sampler: str = "shuffled"
    needs: Names = ()
    control: str | None = None

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        given = self.model_fields_set & {"at_evaluation", "sampler", "needs", "control"}
        if given and not (self.augmentation or self.objective or self.compose):
            raise InputError(f"`{min(given)}` goes with an `augmentation`, an `objective` or `compose`.")
        return self


Methods = Annotated[Sequence[tuple[str, MethodSection]], BeforeValidator(_named)]


class DatasetSection(Section, frozen=True):
    seeds: Count | None = None
    methods: Methods = ()


class ProbeSection(Section, frozen=True):
    search: SearchSection | None = None


class Overrides(Section, frozen=True):
    """What `--set` and `--seeds` give."""

    seeds: Count | None = None
    trials: Count | None = None
    refit: bool | None = None


class ParamsFile(Overrides, title="the study", frozen=True):
    title: str | None = None
    about: str = ""
    datasets: Annotated[Sequence[tuple[str, DatasetSection]], BeforeValidator(_named)] = ()
    methods: Methods = ()
    with_probe: ProbeSection | None = None
    slurm: Slurm = Slurm()
    line: Line | None = None
