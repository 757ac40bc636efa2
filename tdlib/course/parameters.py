"""From a notebook's cell of parameters to a run's settings and data."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, SimpleNamespace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tdlib.analyse.scores import Variant
from tdlib.course.plots import by_hand, progress_bar
from tdlib.data import Dataset, store
from tdlib.errors import InputError, bad_value, match_name
from tdlib.methods import METHODS
from tdlib.run import prepare, split
from tdlib.settings import Settings, make_settings
from tdlib.train.loop import Progress

_OF_THE_JOB = {"data": None, "out": None, "store_folder": None, "planned": None, "controls": False}
_TYPED_IN = (NoneType, bool, int, float, str, tuple, list)


@dataclass(frozen=True)
class Job:
    """What a notebook is told besides the run's settings."""

    method: str
    data: str | None
    out: Path
    store_folder: Path | None
    planned: str | None
    """The name that a study expects the run to have."""
    controls: bool

    def progress(self, method: str = "") -> Progress | None:
        return None if self.planned else progress_bar(Variant(method or self.method).title)

    def check_plan(self, name: str) -> None:
        if self.planned and name != self.planned:
            raise InputError(
                f"The study planned the run {self.planned}, but this notebook makes {name}. Its method was "
                "edited, or the data has changed since. A study takes your own method from its params file."
            )


def outputs() -> Path:
    """The folder `outputs`. Jupyter runs a notebook in `notebooks`, which lies beside it."""
    return Path("..", "outputs") if Path.cwd().name == "notebooks" else Path("outputs")


def read_parameters(variables: dict[str, Any], **defaults: Any) -> SimpleNamespace:
    """The parameters of a notebook that is no method's. Each gets the type of its default."""
    given = _given(variables, defaults)
    return SimpleNamespace(**{name: _like(each, name, given.get(name)) for name, each in defaults.items()})


def read_settings(variables: dict[str, Any], *methods: str) -> tuple[Settings, Job]:
    """The parameters of a notebook that trains one of `methods`; or with none, whichever it is given."""
    given = _given(variables, [*Settings.model_fields, *_OF_THE_JOB])
    data, out, stored, planned, controls = (
        _like(default, name, given.pop(name, None))
        for name, default in (_OF_THE_JOB | {"controls": by_hand()}).items()
    )
    if methods:
        given["method"] = match_name("method for this notebook", given.get("method") or methods[0], methods)
    if isinstance(given.get("definition"), dict) and given.get("method") in METHODS:
        raise InputError(f"{given['method']} is built in. Set definition to None, or name yours otherwise.")
    settings = make_settings(given)
    folder = Path(str(out or outputs() / "notebooks")).expanduser()
    return settings, Job(
        settings.method,
        data and str(data),
        folder,
        stored and Path(stored),
        planned,
        controls and not planned,
    )


def load_data(settings: Settings, job: Job) -> Dataset:
    """The dataset as the run will see it: sized, split, and decoded already if that is to be had."""
    dataset, stored = split(settings, job.data), job.store_folder
    if not stored and dataset.evidence == "simulated" and settings.store != "never":
        stored = job.out / "store"  # Drawing the images takes half as long as a short run.
        with suppress(store.NoRoom):
            for layer in settings.spec.layers:
                store.build(dataset, stored, layer, 1, progress=False)
    prepared = prepare(settings, dataset, store=stored)
    job.check_plan(prepared.name)
    dataset = prepared.dataset
    sizes = ", ".join(f"{name} {len(dataset.rows(name))}" for name in ["train", *dataset.scored_splits])
    print(f"{settings.spec.title} on {dataset.name} ({dataset.evidence}). Images: {sizes}.")
    return dataset


def _given(variables: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The notebook's variables that have these names. A misspelt one is refused, where papermill only warns.

    At first every number or text is a parameter. Later the reader has variables too, so only a near miss is.
    """
    again = variables.get("_parameters_were_read", False)
    for name, value in list(variables.items()):
        if name.startswith(("_", "PAPERMILL_")) or name == "In" or not isinstance(value, _TYPED_IN):
            continue
        if name not in names and (not again or get_close_matches(name.lower(), names, cutoff=0.85)):
            del variables[name]  # Or it would outlive its correction.
            meant = match_name("parameter", name, names)
            raise InputError(f"Unknown parameter {name!r}. Did you mean '{meant}'?")
        if name in names and isinstance(value, tuple):
            raise InputError(
                f"{name} is {value}, which is several values. Write a decimal with a point: 0.3."
            )
    variables["_parameters_were_read"] = True
    return {name: variables[name] for name in names if name in variables}


def _like(default: Any, name: str, value: Any) -> Any:
    """papermill hands over `false` and `None` as text."""
    if str(value).lower() in ("none", "null"):
        return default
    try:
        if isinstance(default, str):
            return str(value)
        return value if default is None else TypeAdapter(type(default)).validate_python(value)
    except ValidationError as error:
        raise bad_value(error, name) from None
