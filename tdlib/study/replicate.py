"""`tdlib replicate` and `tdlib tune`: plan, check, execute, report."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pandas as pd
from filelock import FileLock, Timeout

from tdlib.analyse.collect import collect, load
from tdlib.data import store
from tdlib.data.sources import SOURCES
from tdlib.errors import Damaged, InputError, match_name
from tdlib.files import replacing, write_table
from tdlib.folder import FACTS, Entry, StudyFolder, method_facts
from tdlib.own.advice import advise
from tdlib.own.refit import refit
from tdlib.record import Run
from tdlib.report.page import Report, draw_report
from tdlib.study import survey
from tdlib.study.execution import build_stores, check_machine, execute, prepare_kernels, say
from tdlib.study.params import Study
from tdlib.study.plan import Planner, Task
from tdlib.study.tuning import Search
from tdlib.table import Table


def _copy_run(source: Run, target: Run) -> None:
    """The notebook comes last, since it is what marks a run as done."""
    shutil.copytree(
        source.folder,
        target.folder,
        ignore=shutil.ignore_patterns(source.notebook_path.name),
        dirs_exist_ok=True,
    )
    target.failed_path.unlink(missing_ok=True)
    if source.notebook_path.exists():
        with replacing(target.notebook_path) as partial:
            shutil.copy(source.notebook_path, partial)


def _listed(values: dict[str, object]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


class Replication:
    def __init__(
        self, study: Study, planner: Planner, jobs: int | None, executor: str, weights: bool = True
    ) -> None:
        """Plans and checks the study. With `weights`, that fetches the models' pretrained weights."""
        if jobs is not None and jobs < 1:
            raise InputError(f"Bad value {jobs} for --jobs: it must be 1 or more.")
        self.study, self.planner, self.jobs, self.folder = study, planner, jobs, StudyFolder(planner.folder)
        self.slurm = study.slurm if match_name("executor", executor, ["local", "slurm"]) == "slurm" else None
        if self.slurm:
            from tdlib.study.slurm import check_slurm

            check_slurm()
        self.searches = []
        for arm in (arm for arm in study.arms if arm.wanted):
            if lack := planner.lack(arm):
                say(f"{arm.method} is left out. {lack.partition('. ')[0]}.")
                continue
            if not (folds := planner.folds(arm)):
                say(f"{arm.method} is left out on {arm.dataset}, which has one training domain.")
            self.searches += [Search(arm, fold, study, planner) for fold in folds]
        if not self.searches:
            raise InputError("The study has no runs left.")
        check_machine(
            [task for search in self.searches for task in search.first_tasks],
            planner,
            not self.slurm,
            weights,
        )

    def tune(self) -> bool:
        """Run every search. False if a trial failed for any other reason than that it diverged."""
        if not (searches := [search for search in self.searches if search.tasks]):
            raise InputError(
                f"No method of {self.study.name} has a search on its datasets, or --set pins them."
            )
        with self._alone():
            return self._search(searches)

    def replicate(self) -> tuple[Report, bool]:
        """Run the study and write its report. Also says whether every run succeeded."""
        with self._alone():
            required = [search for search in self.searches if search.arm.tune and search.tasks]
            whole = not required or self._search(required)
            planned = dict(pair for search in self.searches for pair in self._runs_of(search))
            build_stores(list(planned.values()), self.planner)
            everything = self._with_earlier_runs(planned)
            self._describe(everything)
            failed = execute(list(planned.values()), self.planner, self.jobs, self.slurm, self.study.name)
            collect(self.folder)
            failed += refit(self.study, self.planner, self._refit)
            self._show_mistakes(everything)
            report = draw_report([self.folder])
            print("\n" + report.summary)
        if failed:
            say(f"Failed, and counted in no table: {', '.join(task.name for task in failed)}")
        return report, whole and not failed

    def _refit(self, tasks: Sequence[Task]) -> list[Task]:
        build_stores(tasks, self.planner)
        return execute(tasks, self.planner, self.jobs, self.slurm, "Training on all images")

    def _search(self, searches: list[Search]) -> bool:
        criteria = {search.criterion for search in searches}
        waiting = [task for search in searches for task in search.waiting]
        if waiting:
            build_stores(waiting, self.planner)
            execute(waiting, self.planner, self.jobs, self.slurm, f"Tuning by {', '.join(sorted(criteria))}")
        if complete := [search for search in searches if not search.waiting]:
            write_table(self.folder.path / "tuning.csv", pd.concat(search.table() for search in complete))
            cells = [
                [each.arm.dataset, each.arm.method, str(each.fold), _listed(each.winner() or {})]
                for each in complete
            ]
            print(Table("", "", ["Dataset", "Method", "Fold", "Winner"], cells).text())
        return len(complete) == len(searches)

    def _runs_of(self, search: Search) -> Iterator[tuple[Entry, Task]]:
        arm, winner = search.arm, search.winner()
        if search.tasks and not winner:
            if arm.tune:
                say(f"{arm.method} is left out, since some of its trials failed.")
                return
            if any((self.folder.path / "tuning").glob(f"{arm.dataset}-{arm.method}-seed*")):
                say(
                    f"{arm.method} runs untuned: the trials in tuning/ are unfinished, or had other settings."
                )
        for seed in range(arm.seeds):
            task = self.planner.task(arm.settings(seed=seed, fold=search.fold, **winner or {}))
            if not task.done and (trial := self.planner.task(task.settings, "tuning")).done:
                for stage in trial.run.compute:  # The winning trial is the first seed's run.
                    source, target = (Run(each.run.folder.with_name(stage["run"])) for each in (trial, task))
                    if source.finished and (target == task.run or not target.finished):
                        _copy_run(source, target)
            yield self.planner.entry(arm, task), task

    def _with_earlier_runs(self, planned: dict[Entry, Task]) -> dict[Entry, Task]:
        """Add the runs that `--methods` or `--seeds` leaves out, if they finished with today's settings."""
        arms = {(arm.dataset, arm.method, arm.variant): arm for arm in [*self.study.arms, *self.study.spare]}
        found = dict(planned)
        earlier = []
        with suppress(Damaged):  # It is about to be written anew.
            earlier = self.folder.entries if (self.folder.path / "study.json").exists() else []
        for entry in earlier:
            run = self.folder.run(entry.run)
            if (
                entry not in found
                and run.finished
                and not run.failed_path.exists()
                and (arm := arms.get((entry.dataset, entry.method, entry.variant)))
            ):
                with suppress(InputError):
                    winner = Search(arm, entry.fold, self.study, self.planner).winner() or {}
                    task = self.planner.task(arm.settings(seed=entry.seed, fold=entry.fold, **winner))
                    if task.name == entry.run:
                        found[self.planner.entry(arm, task)] = task
        order = list(arms)
        return dict(
            sorted(found.items(), key=lambda pair: (order.index(pair[0][1:4]), pair[0].seed, pair[0].fold))
        )

    def _describe(self, runs: dict[Entry, Task]) -> None:
        folds = {}
        for entry, task in runs.items():
            dataset = self.planner.dataset(task.settings)
            if (key := (entry.dataset, entry.fold % dataset.folds)) not in folds:
                folds[key] = store.attach(dataset, task.store)
        if not folds:
            raise InputError("The study has no runs left.")
        survey.record_datasets(self.folder, [(fold, dataset) for (_, fold), dataset in folds.items()])
        facts = {
            name: {fact: getattr(dataset, fact) for fact in FACTS}
            | {"own_images": SOURCES[name].files == "own"}
            for (name, _), dataset in folds.items()
        }
        own = {
            e.method: method_facts(task.settings.spec) for e, task in runs.items() if task.settings.definition
        }
        line = self.study.line and self.study.line.model_dump()
        about = {"title": self.study.title, "about": self.study.about, "line": line}
        self.folder.write(list(runs), **about, datasets=facts, methods=own)

    def _show_mistakes(self, runs: dict[Entry, Task]) -> None:
        settings = {task.name: task.settings for task in runs.values()}
        for advice in map(advise, load(self.folder)):
            survey.record_mistakes(
                self.folder, self.planner.dataset(settings[advice.run]), advice.run, advice.step
            )

    @contextmanager
    def _alone(self) -> Iterator[None]:
        path = self.folder.path
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".study.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Another command is working in {path}. Waiting for it to end.")
            lock.acquire()
        try:
            if not self.slurm:
                prepare_kernels([task for search in self.searches for task in search.first_tasks])
            yield
        finally:
            lock.release()
