"""Reading a params file, and the command line's changes to it, into a study."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tdlib
from tdlib.analyse.scores import Variant
from tdlib.backbones import located
from tdlib.data.sources import dataset_names, source
from tdlib.definition import Definition, method_named
from tdlib.errors import InputError, match_name, some
from tdlib.files import read_yaml
from tdlib.folder import DEFAULT_VARIANT
from tdlib.methods import HPARAMS, METHODS, Method, Space
from tdlib.settings import Settings, make_settings
from tdlib.study import custom_methods
from tdlib.study.sections import (
    SETTINGS,
    DatasetSection,
    Methods,
    MethodSection,
    Overrides,
    ParamsFile,
    Section,
    VariantSection,
    spelt,
)

SEEDS, TRIALS = 3, 10


@dataclass(frozen=True, eq=False)
class Config:
    """What a study says of one variant on one dataset."""

    dataset: str
    variant: Variant
    values: dict[str, Any]
    definition: Definition | None
    seeds: int
    space: Space
    """What is searched. A setting that `--set` gives is not."""
    own_space: bool
    """Whether the params file gives that space, in place of the method's."""
    tune: bool
    """Whether `replicate` must run the search first."""
    optional: bool
    """Whether it is left out, and not refused, where the data lacks what it needs."""
    wanted: bool
    """False if `--methods` leaves it out."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.dataset, self.variant.method, self.variant.name

    @property
    def spec(self) -> Method:
        return method_named(self.variant.method, self.definition)

    def settings(self, **changes: Any) -> Settings:
        values = {**self.values, "dataset": self.dataset, "method": self.variant.method, **changes}
        if self.definition:
            definition = custom_methods.with_values(self.definition, values)
            taken = self.definition.takes - set(self.spec.parameters)
            values = {key: values[key] for key in values if key not in taken} | {"definition": definition}
        return make_settings(values)


class Study:
    """A params file, with the methods that were asked for and the values that `--seeds` and `--set` force."""

    def __init__(self, path: Path, file: ParamsFile, asked: Methods, forced: Overrides) -> None:
        self.path, self.name, self.file, self.forced = path, path.stem, file, forced
        self.trials = forced.trials or file.trials or TRIALS
        self.refit = file.refit if forced.refit is None else forced.refit
        self._datasets: dict[str, DatasetSection] = spelt("dataset", file.datasets, dataset_names())
        lists = [file.methods, *(each.methods for each in self._datasets.values())]
        self._defined = custom_methods.define_all([*((each, path.parent) for each in lists), (asked, Path())])
        self._takes = {name for each in self._defined.values() for name in each.takes}
        self._asked, self.pinned = self._methods(asked), forced.settings(self._takes)
        self._top = self._with_probe(self._layer(file))
        self._forced = self.pinned | ({"seeds": forced.seeds} if forced.seeds else {})
        self.configs = self.with_methods(())
        self._check()

    def with_methods(self, others: Collection[str]) -> list[Config]:
        """Each dataset's variants, in the report's order. `others` are further built-in methods to add."""
        shared = self._methods(self.file.methods)
        own = {name: self._methods(section.methods) for name, section in self._datasets.items()}
        listed = set(shared).union(*own.values())
        added = [*self._asked, *(name for name in others if name in METHODS)]
        shared |= {name: MethodSection() for name in added if name not in listed}
        configs: list[Config] = []
        for dataset in self._datasets:
            for method in shared | own[dataset]:
                if method in own[dataset] or self._spec(method).suits(source(dataset).kind):
                    sections = [
                        each[method] for each in (shared, own[dataset], self._asked) if method in each
                    ]
                    configs += self._variants(dataset, method, sections)
        return configs

    def _variants(self, dataset: str, method: str, sections: list[MethodSection]) -> Iterator[Config]:
        general = [self._top, self._layer(self._datasets[dataset])]
        variants = next((each.variants for each in reversed(sections) if each.variants), None)
        usable = set(SETTINGS) - HPARAMS | self._parameters(method)
        for name, variant in (variants or {DEFAULT_VARIANT: VariantSection()}).items():
            values: dict[str, Any] = {}
            for layer in [
                *general,
                *(self._layer(each, method) for each in [*sections, variant]),
                self._forced,
            ]:
                if "steps" in layer:
                    values.pop("epochs", None)
                values |= layer
            search = values.get("search") and self._layer(values["search"], method)
            space = self._spec(method).search.get(source(dataset).kind, {}) if search is None else search
            yield Config(
                dataset,
                Variant(method, name),
                {key: value for key, value in values.items() if key in usable},
                self._defined.get(method),
                seeds=values.get("seeds", SEEDS),
                space={key: choices for key, choices in space.items() if key not in self.pinned},
                own_space=bool(search),
                tune=values.get("tune", bool(search)),
                optional=values.get("optional", False) and not self._asked,
                wanted=not self._asked or method in self._asked,
            )

    def _layer(self, section: Section, method: str | None = None) -> dict[str, Any]:
        """What a section gives to the runs within it."""
        values = section.settings(self._takes)
        if method and (foreign := (HPARAMS | self._takes).intersection(values) - self._parameters(method)):
            raise InputError(f"{method} has no setting '{min(foreign)}'.")
        if isinstance(values.get("model"), str):
            values["model"] = located(values["model"], self.path.parent)
        own = {key: getattr(section, key, None) for key in VariantSection.model_fields}
        return values | {key: value for key, value in own.items() if value is not None}

    def _methods(self, given: Methods) -> dict[str, MethodSection]:
        for _, section in given:  # A misspelt `augmentation` is named before its method is missed.
            section.settings(self._takes)
        return spelt("method", given, [*METHODS, *self._defined])

    def _spec(self, method: str) -> Method:
        return method_named(method, self._defined.get(method))

    def _parameters(self, method: str) -> set[str]:
        defined = self._defined.get(method)
        return {*self._spec(method).parameters, *(defined.takes if defined else ())}

    def _with_probe(self, top: dict[str, Any]) -> dict[str, Any]:
        """`with_probe` applies while `probe` is on. `--set pretrained=false` turns such a probe off."""
        if not self.file.with_probe:
            return top
        usual, forced = (
            _Switches.read({key: each[key] for key in each if key in _Switches.model_fields})
            for each in (top, self.pinned)
        )
        if not (usual.probe and forced.pretrained is not False if forced.probe is None else forced.probe):
            return top | {"probe": False}
        section = self._layer(self.file.with_probe)
        kept = {key: value for key, value in top.items() if key != "epochs" or "steps" not in section}
        return kept | {"probe": True} | section

    def _check(self) -> None:
        methods = {config.variant.method for config in self.configs}
        listed = [*self._methods(self.file.methods), *self._asked]
        if not self._datasets or not (listed or methods):
            raise InputError("A study needs `datasets` and `methods`, such as [sim-cameras] and [erm, flip].")
        used = methods | {config.dataset for config in self.configs}
        if idle := [name for name in (*listed, *self._datasets) if name not in used]:
            raise InputError(f"Nothing else in the study suits {some(idle)}, so it would have no runs.")
        judged = {(config.dataset, config.settings().metric) for config in self.configs}
        if len(judged) > len(self._datasets):
            raise InputError("All methods are compared by one `metric`. Set it for the study or a dataset.")
        given = (HPARAMS | self._takes).intersection(self._top | self.pinned)
        if unused := given.difference(*map(self._parameters, methods)):
            raise InputError(f"No method of the study {self.name} has the setting '{min(unused)}'.")


class _Switches(Section, frozen=True):
    probe: bool | None = None
    pretrained: bool | None = None


def read_study(
    study: str | Path | Mapping[str, Any],
    methods: Any = None,
    seeds: int | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> Study:
    """`study` is a name, a file, or what such a file holds. `methods` is written as in one, too."""
    path = Path("study") if isinstance(study, Mapping) else _find(str(study))
    file = ParamsFile.read(study if isinstance(study, Mapping) else read_yaml(path))
    asked = DatasetSection.read({"methods": methods}).methods
    if methods is not None and not asked:
        raise InputError("--methods names no method.")
    forced = dict(overrides if isinstance(overrides, Mapping) else map(_split, overrides))
    return Study(path, file, asked, Overrides.read(forced | ({} if seeds is None else {"seeds": seeds})))


def packaged(folder: str) -> Path:
    """`params` or `notebooks`: within an installed package, or beside it in a checkout."""
    package = Path(tdlib.__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def packaged_studies() -> dict[str, Path]:
    return {each.stem: each for each in sorted(packaged("params").glob("*.yaml"))}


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
    return packaged_studies()[match_name("study", study, packaged_studies())]
