"""From a study's arms to runs, each with its data and its folder."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.data.sources import load_dataset
from tdlib.data.splits import all_for_training, resplit
from tdlib.errors import InputError
from tdlib.folder import Entry
from tdlib.needs import count_folds, data_fold, lacks, seen_by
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
        return self.settings.model_dump(mode="json") | paths | {"planned": self.name}


class Planner:
    """Opens each dataset once, and names the runs on it."""

    def __init__(self, folder: Path, data: Path | None, notebooks: bool = True) -> None:
        self.folder, self.data, self.notebooks = folder, data, notebooks
        self._opened: dict[tuple[str, tuple[int, int] | None], Dataset] = {}
        self._fold = cache(lambda name, size, *how: resplit(self._whole(name, size), *how))

    def dataset(self, settings: Settings) -> Dataset:
        """The run's fold, before any label in it is hidden."""
        fold = data_fold(settings, self._whole(settings.dataset, settings.width_and_height))
        how = settings.folds, fold, settings.split_seed
        dataset = self._fold(settings.dataset, settings.width_and_height, *how)
        return all_for_training(dataset) if settings.all_images else dataset

    def refuse_changed_data(self) -> None:
        """People correct labels while a study runs. Its runs would then be of two datasets."""
        for (name, size), planned in self._opened.items():
            try:
                same = load_dataset(name, self.data, size).fingerprint == planned.fingerprint
            except InputError:
                same = False
            if not same:
                store.discard(planned, self.folder / "store")
                raise InputError(
                    f"The data of {name} changed while the study ran, so it has stopped. Run the same "
                    "command again to train on the data as it is now. The runs so far are kept."
                )

    def _whole(self, name: str, size: tuple[int, int] | None) -> Dataset:
        if (name, size) not in self._opened:
            self._opened[name, size] = load_dataset(name, self.data, size)
        return self._opened[name, size]

    def folds(self, arm: Arm) -> range:
        """The folds to run: none, if the method needs several training domains and a fold has one."""
        folds = range(count_folds(arm.settings(), self.dataset(arm.settings())))
        suits = "domains" not in arm.spec.needs or all(
            "domains" in self.dataset(arm.settings(fold=fold)).has for fold in folds
        )
        return folds if suits else range(0)

    def lack(self, arm: Arm) -> str:
        """Why an optional method is left out, if it is."""
        every = (arm.settings(fold=fold) for fold in self.folds(arm) if arm.optional)
        return next(filter(None, (lacks(settings, self.dataset(settings)) for settings in every)), "")

    def task(self, settings: Settings, within: str = "runs") -> Task:
        dataset = seen_by(settings, self.dataset(settings))
        run = Run(self.folder / within / settings.run_name(dataset.fingerprint))
        return Task(settings, run, self.data, self.folder / "store", self.notebooks)

    def entry(self, arm: Arm, task: Task) -> Entry:
        settings, dataset = task.settings, self.dataset(task.settings)
        rule = settings.select or usual_rule(dataset.metric, dataset.scored_splits)
        return Entry(
            task.name,
            arm.dataset,
            arm.method,
            arm.variant,
            settings.seed,
            settings.fold,
            count_folds(settings, dataset),
            rule,
        )
