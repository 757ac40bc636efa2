"""From a study's arms to runs, each with its data and its folder."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tdlib.data.dataset import Dataset
from tdlib.data.sources import load_dataset
from tdlib.data.splits import resplit
from tdlib.folder import Entry
from tdlib.needs import check_needs
from tdlib.record import Run
from tdlib.selection import usual_rule
from tdlib.settings import Settings
from tdlib.study.params import Arm


@dataclass(frozen=True)
class Task:
    """One run to train."""

    settings: Settings
    run: Run
    data: Path | None
    store: Path
    notebook: bool = True
    """False if it is trained in the caller's process."""

    @property
    def name(self) -> str:
        return self.run.folder.name

    @property
    def done(self) -> bool:
        return self.run.finished and (not self.notebook or self.run.notebook_path.exists())

    @property
    def parameters(self) -> dict[str, Any]:
        places = {"data": self.data, "out": self.run.folder.parent, "store_folder": self.store}
        paths = {name: path and str(path.expanduser().absolute()) for name, path in places.items()}
        return self.settings.model_dump(mode="json") | paths


class Planner:
    """Opens each dataset once, and names the runs on it."""

    def __init__(self, folder: Path, data: Path | None, notebooks: bool = True) -> None:
        self.folder, self.data, self.notebooks = folder, data, notebooks
        self._whole = cache(lambda name, size: load_dataset(name, data, size))
        self._fold = cache(lambda name, size, *how: resplit(self._whole(name, size), *how))

    def dataset(self, settings: Settings) -> Dataset:
        how = settings.folds, settings.fold, settings.split_seed
        return self._fold(settings.dataset, settings.width_and_height, *how)

    def folds(self, arm: Arm) -> range:
        """The folds to run: none, if the method needs several training domains and a fold has one."""
        folds = range(self.dataset(arm.settings()).folds)
        suits = "domains" not in arm.spec.needs or all(
            "domains" in self.dataset(arm.settings(fold=fold)).has for fold in folds
        )
        return folds if suits else range(0)

    def task(self, settings: Settings, within: str = "runs") -> Task:
        check_needs(settings, dataset := self.dataset(settings))
        run = Run(self.folder / within / settings.run_name(dataset.fingerprint))
        return Task(settings, run, self.data, self.folder / "store", self.notebooks)

    def entry(self, arm: Arm, task: Task) -> Entry:
        settings, dataset = task.settings, self.dataset(task.settings)
        rule = settings.select or usual_rule(dataset.metric, dataset.scored_splits)
        return Entry(
            task.name, arm.dataset, arm.method, arm.variant, settings.seed, settings.fold, dataset.folds, rule
        )
