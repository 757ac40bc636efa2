"""Reading a params file, and the command line's changes to it, into a study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

import tdlib
from tdlib.backbones import located
from tdlib.data.sources import SOURCES
from tdlib.definition import Definition
from tdlib.errors import InputError, match_name, some
from tdlib.files import read_yaml
from tdlib.folder import DEFAULT_VARIANT
from tdlib.methods import HPARAMS, METHODS, Method, Space
from tdlib.settings import Settings, make_settings
from tdlib.study import custom_methods, sections

_STUDY_KEYS = [
    "title",
    "about",
    "datasets",
    "methods",
    "seeds",
    "trials",
    "slurm",
    "line",
    "refit",
    "with_probe",
]
_VARIANT_KEYS = ["seeds", "tune", "search", "optional"]


class _Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Slurm(_Section):
    partition: str | None = None
    minutes: int = Field(240, ge=1)
    memory_gb: int = Field(16, ge=1)
    gpus: int = Field(1, ge=0)
    cpus: int = Field(4, ge=1)
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpu_type: str | None = None
    options: dict[Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], str] = {}
    """Further options for sbatch, by their long names. One that takes no value is given `true`."""


class Line(_Section):
    """probit(OOD) = slope × probit(ID) + intercept."""

    slope: float
    intercept: float


class _Budget(_Section):
    seeds: int = Field(3, ge=1, le=1000)
    trials: int = Field(10, ge=1, le=1000)
    tune: bool = False
    optional: bool = False
    refit: bool | None = None


class _Switches(_Section):
    probe: bool | None = None
    pretrained: bool = True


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
    definition: Definition | None = None
    optional: bool = False
    """Whether it is left out, and not refused, where the data lacks what it needs."""

    @property
    def spec(self) -> Method:
        return self.definition.method(self.method) if self.definition else METHODS[self.method]

    def settings(self, **changes: Any) -> Settings:
        values = {**self.values, "dataset": self.dataset, "method": self.method, **changes}
        if self.definition:
            definition, taken = custom_methods.with_values(self.definition, values), self.definition.takes
            taken -= set(self.spec.parameters)
            values = {key: values[key] for key in values if key not in taken} | {"definition": definition}
        return make_settings(values)


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    about: str
    arms: list[Arm]
    spare: list[Arm]
    """The other built-in methods, whose runs an earlier `--methods` may have left in the study's folder."""
    trials: int
    pinned: set[str]
    """The settings given with `--set`, which a search leaves alone."""
    slurm: Slurm
    line: Line | None
    refit: bool | None

    def refits(self, dataset: str) -> bool:
        """Whether it ends with a final model. Unless the study says, one on the user's own images does."""
        return SOURCES[dataset].files == "own" if self.refit is None else self.refit


def packaged(folder: str) -> Path:
    """`params` or `notebooks`: within an installed package, or beside it in a checkout."""
    package = Path(tdlib.__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_study(
    study: str | Path | Mapping[str, Any],
    methods: Any = None,
    seeds: int | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> Study:
    """`study` is a name, a file, or what such a file holds. `methods` is written as in one, too."""
    path = Path("study") if isinstance(study, Mapping) else _find(str(study))
    given = sections.mapping(study if isinstance(study, Mapping) else read_yaml(path), "the study")
    reader = _Reader(given, methods, path.parent)
    top = reader.keys(given, _STUDY_KEYS, "the study")
    forced = dict(overrides) if isinstance(overrides, Mapping) else dict(map(_split, overrides))
    forced = sections.keys(forced, ["trials", "refit", *reader.takes], "--set")
    top = _with_probe(top, forced, reader)
    only = reader.methods(reader.asked) if methods is not None else None
    if only == {}:
        raise InputError("--methods names no method.")

    layers = list(reader.layers(top, only or {}))
    present = {method for _, method, _, _ in layers}
    arms = [reader.arm(*each, forced, seeds, wanted=not only or each[1] in only) for each in layers]
    for arm in arms:
        arm.settings()
    for name in (HPARAMS | reader.takes).intersection(top | forced):
        if not any(name in reader.parameters(method) for method in present):
            raise InputError(f"No method of the study {path.stem} has the setting '{name}'.")
    others: dict[str, dict] = {name: {} for name in METHODS if name not in present}
    spare = [each for each in reader.layers(top, others, strict=False) if each[1] in others]
    budget = {key: value for key, value in (top | forced).items() if key in ("seeds", "trials", "refit")}
    return Study(
        name=path.stem,
        title=str(top.get("title", path.stem)),
        about=str(top.get("about", "")),
        arms=arms,
        spare=[reader.arm(*each, forced, seeds, wanted=False) for each in spare],
        trials=sections.validated(_Budget, budget).trials,
        refit=sections.validated(_Budget, budget).refit,
        pinned=set(forced),
        slurm=sections.validated(Slurm, top.get("slurm") or {}),
        line=sections.validated(Line, top["line"]) if "line" in top else None,
    )


class _Reader:
    """Reads sections, knowing the built-in methods and those that the study defines."""

    def __init__(self, given: dict[str, Any], asked: Any, folder: Path) -> None:
        self.folder, self.defined = folder, dict[str, Definition]()
        self.asked = [
            {name: {"augmentation": each} if callable(each) else each}
            for name, each in sections.listed(asked)
        ]
        top = {str(key).lower(): value for key, value in given.items()}
        within = [each for _, each in sections.listed(top.get("datasets")) if isinstance(each, Mapping)]
        lists = [(each.get("methods"), folder) for each in [top, *within]] + [(self.asked, Path())]
        for methods, start in lists:
            for name, section in sections.listed(methods):
                if custom_methods.defines(section):
                    self.defined[name] = custom_methods.define(name, section, start, self.defined)
        self.names = [*METHODS, *self.defined]
        for name, each in self.defined.items():
            control = each.control and match_name("control", each.control, self.names)
            self.defined[name] = each.model_copy(update={"control": control})
        self.takes = {name for each in self.defined.values() for name in each.takes}

    def spec(self, method: str) -> Method:
        return self.defined[method].method(method) if method in self.defined else METHODS[method]

    def parameters(self, method: str) -> set[str]:
        return {
            *self.spec(method).parameters,
            *(self.defined[method].takes if method in self.defined else ()),
        }

    def keys(self, given: Any, extra: list[str], where: str, method: str | None = None) -> dict[str, Any]:
        values = sections.keys(given, [*extra, *self.takes], where)
        particular = (HPARAMS | self.takes).intersection(values)
        if method and (foreign := sorted(particular - self.parameters(method))):
            raise InputError(f"{method} has no setting '{foreign[0]}'.")
        return values | ({"model": located(values["model"], self.folder)} if "model" in values else {})

    def methods(self, given: Any) -> dict[str, dict[str, Any]]:
        extra = [*_VARIANT_KEYS, "variants"]
        for name, section in sections.listed(given):
            if isinstance(
                section, Mapping
            ):  # A misspelt `augmentation` is named before its method is missed.
                sections.keys(section, [*extra, *custom_methods.DEFINING_KEYS, *self.takes], name)
        return {
            name: self.keys(
                section, extra + custom_methods.DEFINING_KEYS * custom_methods.defines(section), name, name
            )
            for name, section in sections.named("method", given, self.names).items()
        }

    def layers(
        self, top: dict[str, Any], added: dict[str, dict[str, Any]], strict: bool = True
    ) -> Iterator[tuple[str, str, str, list[dict[str, Any]]]]:
        """Each dataset, method and variant, with its settings from the general to the particular."""
        shared = self.methods(top.get("methods"))
        datasets = {
            name: self.keys(given, ["methods", "seeds"], name)
            for name, given in sections.named("dataset", top.get("datasets"), SOURCES).items()
        }
        own = {name: self.methods(section.get("methods")) for name, section in datasets.items()}
        shared |= {name: {} for name in added if not any(name in each for each in [shared, *own.values()])}
        used = set()
        for dataset, section in datasets.items():
            for method in shared | own[dataset]:
                if not self.spec(method).suits(SOURCES[dataset].kind) and method not in own[dataset]:
                    continue
                used |= {dataset, method}
                layers = [top, section, *(each.get(method, {}) for each in (shared, own[dataset], added))]
                variants = next((each["variants"] for each in layers[::-1] if each.get("variants")), None)
                variants = sections.mapping(variants or {DEFAULT_VARIANT: {}}, f"the variants of {method}")
                for variant, given in variants.items():
                    last = self.keys(given, _VARIANT_KEYS, f"the variant '{variant}'", method)
                    yield dataset, method, str(variant), [*layers, last]
        if not datasets or not (shared or used):
            raise InputError("A study needs `datasets` and `methods`, such as [sim-cameras] and [erm, flip].")
        if strict and (idle := [name for name in (*shared, *datasets) if name not in used]):
            raise InputError(f"Nothing else in the study suits {some(idle)}, so it would have no runs.")

    def arm(
        self,
        dataset: str,
        method: str,
        variant: str,
        layers: list[dict[str, Any]],
        forced: dict[str, Any],
        seeds: int | None,
        wanted: bool,
    ) -> Arm:
        values: dict[str, Any] = {}
        for layer in [*layers, forced, {} if seeds is None else {"seeds": seeds}]:
            values = {key: value for key, value in values.items() if key != "epochs" or "steps" not in layer}
            values |= layer
        search, where = None, f"the search of {method}"
        if "search" in values:
            search = sections.space(self.keys(values["search"], [], where, method), where)
        budget = {"tune": bool(search)} | {
            key: values[key] for key in ("seeds", "tune", "optional") if key in values
        }
        own = sections.validated(_Budget, budget)
        usable = set(sections.SETTINGS) - HPARAMS | self.parameters(method)
        values = {key: value for key, value in values.items() if key in usable}
        definition, optional = self.defined.get(method), own.optional and not self.asked
        return Arm(
            dataset, method, variant, values, own.seeds, own.tune, wanted, search, definition, optional
        )


def _with_probe(top: dict[str, Any], forced: dict[str, Any], reader: _Reader) -> dict[str, Any]:
    """`with_probe` applies while `probe` is on. `--set pretrained=false` turns such a probe off."""
    if "with_probe" not in top:
        return top
    section = reader.keys(top.pop("with_probe"), ["search"], "with_probe")
    switches = sections.validated(
        _Switches, {key: forced[key] for key in forced if key in _Switches.model_fields}
    )
    usual = sections.validated(_Switches, {"probe": top.get("probe", False)}).probe and switches.pretrained
    on = usual if switches.probe is None else switches.probe
    if on and "steps" in section:
        top.pop("epochs", None)
    return top | {"probe": on} | (section if on else {})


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
    return studies[match_name("study", study, studies)]
