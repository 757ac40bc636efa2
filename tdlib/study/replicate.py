"""`tdlib replicate` and `tdlib tune`: plan, check, execute, report."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from tdlib.errors import InputError
from tdlib.folder import VARIANT_KEY, method_facts
from tdlib.report.page import Report, draw_report
from tdlib.report.records import collect
from tdlib.study import destination, survey
from tdlib.study.execution import build_stores, check_machine, execute, say, warm_kernels
from tdlib.study.params import Study, read_study
from tdlib.study.plan import Plan, Task
from tdlib.study.tuning import Search
from tdlib.table import Table


def run_study(
    study: str | Path | Mapping[str, Any] = "quick",
    methods: Any = None,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    seeds: int | None = None,
    **settings: Any,
) -> Report:
    """What `tdlib replicate` does, one run after another and without notebooks.

    `study` is a name, a params file, or a mapping of what such a file holds. `methods` chooses among the
    study's methods and the built-in ones. As a mapping it may define more, with classes in place of
    references. `settings` are those of `--set`. If a run fails, the rest finish, and then it raises.
    """
    plan = plan_study(read_study(study, methods, seeds, settings), out, data, notebooks=False)
    report, whole = Replication(plan).replicate()
    if not whole:
        raise RuntimeError(f"Some runs failed, as printed above. The report of the others is {report.path}.")
    return report


def plan_study(study: Study, out: str | Path | None, data: str | Path | None, **options: Any) -> Plan:
    """In the folder `out`; or else in `outputs/`, under the study's name if that replaces nothing."""
    folder = Path(out or Path("outputs", study.name)).expanduser()
    plan = Plan(study, folder, Path(data) if data else None, **options)
    return plan if out or plan.missing else destination.usual_or_beside(plan)


class Replication:
    def __init__(self, plan: Plan, jobs: int | None = None, on_slurm: bool = False) -> None:
        if on_slurm and not shutil.which("sbatch"):
            raise InputError("--executor slurm needs Slurm, and this machine has no sbatch.")
        plan.require_data()
        self.plan, self.folder, self.jobs, self.on_slurm = plan, plan.folder, jobs, on_slurm

    def tune(self) -> bool:
        """Run every search. False if a trial failed for any other reason than that it diverged."""
        if not (tasks := self.plan.tasks(tuning=True)):
            raise InputError(
                f"No method of {self.plan.study.name} has a search on its datasets, or --set pins them."
            )
        with self._alone(tasks):
            return self._search(tasks)

    def replicate(self) -> tuple[Report, bool]:
        """Run the study and write its report. Also says whether every run succeeded."""
        plan, tasks = self.plan, self.plan.tasks()
        if not any(task.config.wanted for task in tasks):
            raise InputError(" ".join([*plan.notes, "The study has no runs left."]))
        with self._alone(tasks):
            if destination.displaced(self.folder, tasks):
                say(f"The report so far has other runs. It is kept in {self.folder.keep_a_copy()}.")
            whole = self._search(tasks)
            runs = self._runs()
            asked = [task for task in runs if task.asked_for]
            build_stores(asked, plan)
            if first := not self.folder.about_if_any:  # So that `tdlib report` can show how far it has got.
                self._describe(runs)
            failed = execute(asked, plan, self.jobs, self.on_slurm, plan.study.name)
            if not first:
                self._describe(runs)
            for task in (task for task in runs if task.done):
                task.run.keep_rule()
            collect(self.folder)
            for dataset in dict.fromkeys(task.config.dataset for task in runs if task.done):
                if extension := plan.refitter(dataset):
                    failed += extension.after_runs(plan, dataset, self._execute)
            survey.record_mistakes(plan, runs)
            report = draw_report([self.folder])
            print("\n" + report.summary)
        if failed:
            say(f"Failed, and counted in no table: {', '.join(task.name for task in failed)}")
        return report, whole and not failed

    def _execute(self, tasks: Sequence[Task], label: str = "Training on all images") -> list[Task]:
        build_stores(tasks, self.plan)
        return execute(tasks, self.plan, self.jobs, self.on_slurm, label)

    def _search(self, tasks: list[Task]) -> bool:
        """Run the trials among the tasks, and say whether every search now has a winner."""
        trials = [task for task in tasks if task.role == "trial"]
        places = dict.fromkeys((task.config, task.settings.fold) for task in trials)
        if not (
            searches := [search for place in places if (search := self.plan.search(*place, tuning=True))]
        ):
            return True
        if not all(search.complete for search in searches):
            self._list_trials(searches)
            self._execute(trials, f"Tuning by {', '.join(sorted({each.criterion for each in searches}))}")
        self._list_trials(searches)
        cells = [
            [
                *each.config.key[:2],
                str(each.fold),
                ", ".join(f"{k}={v}" for k, v in each.values[best].items()),
            ]
            for each in searches
            if (best := each.winner()) is not None
        ]
        if cells:
            print(Table("", "", ["Dataset", "Method", "Fold", "Winner"], cells).text())
        return len(cells) == len(searches)

    def _list_trials(self, searches: list[Search]) -> None:
        """In `tuning.csv`, where other variants' trials stay."""
        old, new = self.folder.trials, pd.concat(search.table() for search in searches)
        replaced = old.set_index(VARIANT_KEY).index.isin([search.config.key for search in searches])
        ended = old[replaced & (old.status == "finished") & ~old.run.isin(new.run[new.status == "finished"])]
        gone = not all(self.folder.run(name).metadata_path.exists() for name in ended.run)
        table = pd.concat([old[~replaced], new]) if not replaced.all() else new
        self.folder.ledger.write(self.folder.record_path("tuning"), table, "aside", irreplaceable=gone)

    def _runs(self) -> list[Task]:
        runs = [task for task in self.plan.tasks() if task.role == "run"]
        for method in dict.fromkeys(task.settings.method for task in runs if task.provisional):
            say(f"{method} is left out, since some of its trials failed.")
        unsettled = {task.config.key for task in runs if task.provisional}
        if not (runs := [task for task in runs if task.config.key not in unsettled]):
            raise InputError("The study has no runs left.")
        return runs

    def _describe(self, runs: list[Task]) -> None:
        """Write `study.json`. The final models that it lists stay, until others have been trained."""
        study, before = self.plan.study.file, self.folder.about_if_any
        self.folder.write(
            [task.row for task in runs],
            title=study.title or self.plan.study.name,
            about=study.about,
            line=study.line and study.line.model_dump(),
            datasets=survey.record_datasets(self.plan, runs),
            methods={t.settings.method: method_facts(t.settings.spec) for t in runs if t.settings.definition},
            given=destination.given(self.plan),
            **{key: before[key] for key in ["final"] if key in before},
        )

    @contextmanager
    def _alone(self, tasks: list[Task]) -> Iterator[None]:
        """Check everything that can be checked, and then keep other commands out of the folder."""
        path = self.folder.path
        destination.check(self.plan)
        check_machine(tasks, here=not self.on_slurm)
        for note in self.plan.notes:
            say(note)
        if self.plan.notebooks and not self.on_slurm:
            warm_kernels(tasks)
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".study.lock")
        try:
            lock.acquire(blocking=False)
            waited = False
        except Timeout:
            say(f"Another command is working in {path}. Waiting for it to end.")
            waited = bool(lock.acquire())
        try:
            if waited:
                destination.check(self.plan)
            yield
        finally:
            lock.release()
