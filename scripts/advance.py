"""Train a long study a few runs at a time, so that it can pass from machine to machine through git.

    python scripts/advance.py real-cells --data DIR

It works in outputs/unfinished/STUDY, and brings the study's records up to date whenever a run ends. Commit
them at any time. Unlike `tdlib replicate`, it does not train a run again that the records hold and whose
folder is gone. When no run is left, `scripts/publish.py` takes the folder.
"""

import argparse
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

import box_source

from tdlib.report.records import collect
from tdlib.study.execution import build_stores, outcomes, say
from tdlib.study.jobs import Queue
from tdlib.study.params import read_study
from tdlib.study.plan import Plan, Task
from tdlib.study.replicate import Replication

UNFINISHED = Path(__file__).parents[1] / "outputs" / "unfinished"


class FewAtOnce(Queue):
    """Hands out only what can start now, so that the rest can be planned anew whenever a run ends."""

    def __init__(self, jobs: int) -> None:
        super().__init__([])
        self.jobs = jobs
        self.planned: dict[str, Task] = {}

    def replan(self, tasks: list[Task]) -> None:
        """First comes what builds on weights that are here, since git does not carry those."""
        self.planned |= {task.name: task for task in tasks}
        self.waiting = sorted(
            (task for task in tasks if task.name not in self.running),
            key=lambda task: (task.provisional, not any(stage.done for stage in task.stages)),
        )

    def take_ready(self) -> list[Task]:
        ready = []
        for task in (task for task in self.waiting if not task.provisional and len(self.running) < self.jobs):
            if all(_trains(task).isdisjoint(_trains(self.planned[name])) for name in self.running):
                self.running.add(task.name)
                ready.append(task)
        self.waiting = [task for task in self.waiting if task.name not in self.running]
        return ready


def _trains(task: Task) -> set[str]:
    return {task.name, *(stage.name for stage in task.stages if not stage.done)}


class RunByRun(Replication):
    def left(self) -> list[Task]:
        """The trials and runs that are still to train. A run is provisional until its fold's trials have."""
        recorded = self.folder.recorded
        tasks = [task for task in self.plan.tasks() if task.role in ("trial", "run") and not task.done]
        tasks = [task for task in tasks if task.provisional or not task.run.diverged]
        return [
            task for task in tasks if task.role == "trial" or task.provisional or task.name not in recorded
        ]

    def advance(self) -> Generator[Task, None, None]:
        """Yields each task once its results are in the records. After a failure, no other run starts."""
        plan, queue, broken = self.plan, FewAtOnce(self.jobs or 1), list[str]()
        with self._alone(plan.tasks()), closing(outcomes(queue, plan, queue.jobs)) as endings:
            queue.replan(self.left())
            if not queue.waiting:
                return
            build_stores(queue.waiting, plan)
            for ended in map(dict, filter(None, endings)):
                tasks = [queue.planned[name] for name in ended]
                for name, failure in ended.items():
                    say(name + (f" FAILED: {failure}" if failure else ""))
                broken += [task.name for task in tasks if ended[task.name] and not task.run.diverged]
                plan.refuse_changed_data()
                self._record()
                queue.replan([] if broken else self.left())
                yield from (task for task in tasks if task.name not in broken)
        if broken:
            raise SystemExit(f"Failed: {', '.join(broken)}")

    def _record(self) -> None:
        plan = self.plan
        searches = [plan.search(config, fold) for config in plan.study.configs for fold in plan.folds(config)]
        if any(searches):
            self._list_trials(list(filter(None, searches)))
        if runs := [task for task in plan.tasks() if task.role == "run" and not task.provisional]:
            self._describe(runs)
            collect(self.folder, settled=self.folder.recorded)  # One of those may be back, as a teacher.
            box_source.count(self.folder, plan.data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="How many runs train at once.")
    parser.add_argument(
        "--runs", type=int, help="Stop once this many have ended; others resume later. 0 counts what is left."
    )
    given = parser.parse_args()
    study = read_study(given.study)
    replication = RunByRun(Plan(study, UNFINISHED / study.name, given.data), given.jobs)
    with closing(replication.advance()) as ended:
        for _ in islice(ended, given.runs):
            pass
    print(f"{len(replication.left())} trials and runs are left.")


if __name__ == "__main__":
    main()
