"""From a study to the table of its runs: trials, earlier stages, runs and final models."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.data.sources import load_dataset, source
from tdlib.errors import InputError, MissingData
from tdlib.extensions import Extension, extension
from tdlib.folder import RunRow, StudyFolder
from tdlib.record import Run
from tdlib.run import Prepared, count_folds, lacks, prepare, split
from tdlib.settings import Settings
from tdlib.study.params import Config, Study
from tdlib.study.tuning import Search, criterion, trials_of

Role = Literal["trial", "stage", "run", "final"]


@dataclass(frozen=True)
class Task:
    """One run to train. Tasks that have one name are one run."""

    role: Role
    config: Config
    prepared: Prepared
    run: Run
    notebook: bool
    """Whether it is done only once it has its executed notebook."""
    trial: int | None = None
    provisional: bool = False
    """Whether it stands in for a run whose settings depend on results that are still to come."""
    recorded: bool = False
    """Whether it is a trial whose score is known, even if its folder is gone."""

    @property
    def name(self) -> str:
        return self.run.folder.name

    @property
    def settings(self) -> Settings:
        return self.prepared.settings

    @property
    def asked_for(self) -> bool:
        """False for a run that `--methods` or `--seeds` leaves out."""
        return self.role == "final" or (self.config.wanted and self.settings.seed < self.config.seeds)

    @property
    def done(self) -> bool:
        if self.role in ("trial", "stage"):
            return self.recorded or self.run.finished or (self.role == "trial" and self.run.diverged)
        executed = self.run.notebook_path.exists() or not self.notebook
        return not self.provisional and executed and not self.run.failed_path.exists() and self.run.finished

    @property
    def stages(self) -> list["Task"]:
        """What `train` trains before it, unless another run has."""
        out = self.run.folder.parent
        return [
            Task("stage", self.config, each, each.run(out), False, provisional=self.provisional)
            for each in self.prepared.stages[:-1]
        ]

    @property
    def row(self) -> RunRow:
        settings = self.settings
        return RunRow(
            self.name, *self.config.key, settings.seed, settings.fold, self.prepared.folds, self.prepared.rule
        )


class Plan:
    """A study, in a folder, on the data as it was when the plan was made."""

    def __init__(
        self,
        study: Study,
        folder: Path,
        data: Path | None = None,
        *,
        notebooks: bool = True,
        fetch: bool = True,
        device: str = "auto",
    ) -> None:
        """Without `fetch`, no weights are downloaded. `device` is what `auto` is where the runs train."""
        if data and not any(source(config.dataset).locate for config in study.configs):
            raise InputError(
                f"The study {study.name} reads no --data. For yours, run images, camera-traps or histology."
            )
        self.study, self.folder, self.data = study, StudyFolder(folder), data
        self.notebooks, self._fetch, self._device = notebooks, fetch, device
        self._prepared: dict[str, Prepared] = {}
        self.datasets: dict[str, Dataset] = {}
        self.missing: dict[str, MissingData] = {}
        """The datasets whose files are absent. They have no tasks, so only a dry run goes on."""
        self.notes: dict[str, None] = {}
        """What the user should be told, in order and once each."""
        for name in dict.fromkeys(config.dataset for config in study.configs if config.wanted):
            try:
                self.dataset(name)
            except MissingData as error:
                self.missing[name] = error

    def require_data(self) -> None:
        for error in self.missing.values():
            raise error

    def tasks(self, tuning: bool = False) -> list[Task]:
        """All that `replicate`, or `tune`, needs, each after its stages. Ask again once trials have run.

        A finished run that the folder lists is among them even if `--methods` or `--seeds` leaves it out,
        provided that it has today's settings.
        """
        listed = self.folder.entries if self.folder.about_if_any and not tuning else []
        recorded, found = self.folder.recorded, list[Task]()
        for config in self.study.with_methods(dict.fromkeys(row.method for row in listed)):
            if config.dataset in self.missing:
                continue
            rows = [row for row in listed if row[1:4] == config.key]
            for fold in self.folds(config) if config.wanted else ():
                search = self.search(config, fold, tuning)
                found += self.trials(search) if search else []
                found += [] if tuning else self._runs(config, fold, search, range(config.seeds))
            for row in (row for row in rows if not config.wanted or row.seed >= config.seeds):
                with suppress(InputError):  # Its data is not given today, or has fewer folds.
                    (task,) = self._runs(config, row.fold, self.search(config, row.fold), [row.seed])
                    counts = (task := replace(task, notebook=False)).done or row.run in recorded
                    found += [task] if counts and task.name == row.run and not task.provisional else []
        found += [] if tuning else self._finals(found)
        return [each for task in found for each in (*(task.stages if task.asked_for else ()), task)]

    def task(self, config: Config, role: Role = "run", **changes: Any) -> Task:
        settings = config.settings(**changes)
        settings = settings.model_copy(update={"device": self._device} if settings.device == "auto" else {})
        if (key := settings.model_dump_json()) not in self._prepared:
            self._prepared[key] = prepare(settings, self.dataset(config.dataset), fetch=self._fetch)
        prepared = self._prepared[key]
        places = [self.folder.final_path] if role == "final" else self.folder.run_places
        runs = [prepared.run(place) for place in places]
        run = next((run for run in runs if run.metadata_path.exists()), runs[0])
        return Task(role, config, prepared, run, self.notebooks)

    def final_task(self, dataset: str, method: str, variant: str) -> Task:
        """A variant on all images, with the trial that did best on validation over all folds."""
        config = next(c for c in self.study.with_methods([method]) if c.key == (dataset, method, variant))
        searches = [search for fold in self.folds(config) if (search := self.search(config, fold))]
        values = {}
        if searches and all(search.complete for search in searches):
            scores = pd.concat([search.val_scores() for search in searches], axis=1).mean(
                axis=1, skipna=False
            )
            values = searches[0].values[scores.fillna(-float("inf")).argmax()]
        return self.task(config, "final", **values | {"all_images": True, "select": "last"})

    def moved_to(self, folder: Path) -> "Plan":
        """The same, in another folder. The data is not read again."""
        other = copy(self)
        other.folder = StudyFolder(folder)
        return other

    def refitter(self, dataset: str) -> Extension | None:
        """What ends the study with a final model. Unless the study says, a dataset's own extension does."""
        return None if self.study.refit is False else extension(dataset, refit=bool(self.study.refit))

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            self.datasets[name] = load_dataset(name, self.data)
        return self.datasets[name]

    def fold(self, settings: Settings) -> Dataset:
        """A run's fold, before any label in it is hidden."""
        return split(settings, self.dataset(settings.dataset))

    def folds(self, config: Config) -> range:
        """The folds to run: none, if the data lacks the domains that it needs, or anything that it may."""
        folds = range(count_folds(config.settings(), self.dataset(config.dataset)))
        for settings in (config.settings(fold=fold) for fold in folds):
            dataset = self.fold(settings)
            one_domain = "domains" in config.spec.needs and "domains" not in dataset.has
            if (one_domain or config.optional) and (lack := lacks(settings, dataset)):
                self.notes[f"{settings.method} is left out. {lack.partition('. ')[0].rstrip('.')}."] = None
                return range(0)
        return folds

    def search(self, config: Config, fold: int, tuning: bool = False) -> Search | None:
        """The fold's search, if it is to be run. What was tuned in this folder once stays tuned."""
        if not config.space or not (tuning or config.tune or self.folder.was_tuned(*config.key)):
            return None
        by = criterion(config, self.fold(config.settings(fold=fold)))
        values = trials_of(config, self.study.trials)[: 1 if by == "none" else None]
        runs = [self.task(config, "trial", fold=fold, **each).run for each in values]
        return Search(config, fold, by, values, runs, self._recorded_trials(runs, by))

    def trials(self, search: Search) -> list[Task]:
        tasks = [self.task(search.config, "trial", fold=search.fold, **values) for values in search.values]
        return [replace(task, trial=n, recorded=task.name in search.recorded) for n, task in enumerate(tasks)]

    def refuse_changed_data(self) -> None:
        """People correct labels while a study runs. Its runs would then be of two datasets."""
        for name, planned in self.datasets.items():
            with suppress(InputError):
                if load_dataset(name, self.data).fingerprint == planned.fingerprint:
                    continue
            for config in (config for config in self.study.configs if config.dataset == name):
                store.discard(self.fold(config.settings()), self.folder.store_path)
            raise InputError(
                f"The data of {name} changed while the study ran, so it has stopped. Run the same "
                "command again to train on the data as it is now. The runs so far are kept."
            )

    def _recorded_trials(self, runs: list[Run], by: str) -> dict[str, float]:
        """A score still holds if it is of the same run, by the same criterion, at the same checkpoint.

        A run that was lost may train again, and on other hardware to another score. The first one stands,
        since the winner's runs rest on it.
        """
        unedited = self.folder.ledger.owns(self.folder.record_path("tuning"))
        held = {
            (run.folder.name, by, run.select) for run in runs if unedited or not run.metadata_path.exists()
        }
        ended = self.folder.trials.query("status != 'to run'")
        rows = ended.reindex(columns=["run", "criterion", "selected_by", "value"]).itertuples(index=False)
        return {row.run: row.value for row in rows if row[:3] in held}

    def _runs(self, config: Config, fold: int, search: Search | None, seeds: Iterable[int]) -> Iterator[Task]:
        winner = search.winner() if search else None
        values = search.values[winner] if search and winner is not None else {}
        for seed in seeds:
            task = self.task(config, seed=seed, fold=fold, **values)
            yield replace(task, provisional=bool(search) and winner is None)

    def _finals(self, tasks: list[Task]) -> Iterator[Task]:
        """Which variants are refitted depends on the results, so each dataset's first stands in for them."""
        for dataset in filter(self.refitter, self.datasets):
            runs = [task for task in tasks if task.role == "run" and task.config.dataset == dataset]
            chosen = (
                self.folder.about_if_any.get("final", {}).get(dataset, [])
                if all(t.done for t in runs)
                else []
            )
            known = {task.config.key for task in runs}
            keys = [key for each in chosen if (key := (dataset, each["method"], each["variant"])) in known]
            yield from (self.final_task(*key) for key in keys)
            if runs and not keys:
                yield replace(self.final_task(*runs[0].config.key), provisional=True)
