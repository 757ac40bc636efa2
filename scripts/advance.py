"""Train a long study a few runs at a time, so that it can pass from machine to machine through git.

    python scripts/advance.py real-cells --data DIR

It works in outputs/unfinished/STUDY, and brings the study's records up to date after every round of `--jobs`
runs. Commit them at any time. Unlike `tdlib replicate`, it does not train a run again that the records hold
and whose folder is gone. When no run is left, `scripts/publish.py` takes the folder.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import box_source

from tdlib.report.records import collect
from tdlib.study.params import read_study
from tdlib.study.plan import Plan, Task
from tdlib.study.replicate import Replication

UNFINISHED = Path(__file__).parents[1] / "outputs" / "unfinished"


class RunByRun(Replication):
    def left(self) -> list[Task]:
        """The trials and runs that are still to train. A run is provisional until its fold's trials have."""
        recorded = self.folder.recorded
        tasks = [task for task in self.plan.tasks() if task.role in ("trial", "run") and not task.done]
        tasks = [task for task in tasks if task.provisional or not task.run.diverged]
        return [
            task for task in tasks if task.role == "trial" or task.provisional or task.name not in recorded
        ]

    def advance(self) -> Iterator[Task]:
        """Yields each task once its results are in the records."""
        with self._alone(self.plan.tasks()):
            while left := self.left():
                ready = self._round([task for task in left if not task.provisional])
                failed = self._execute(ready, f"{len(left)} left")
                self._record()
                if broken := [task.name for task in failed if not task.run.diverged]:
                    raise SystemExit(f"Failed: {', '.join(broken)}")
                yield from ready

    def _round(self, tasks: list[Task]) -> list[Task]:
        """First comes what builds on weights that are here, since git does not carry those.

        A run that was a winning trial lacks only its notebook, so it takes nobody's place.
        """
        untrained = [task for task in tasks if not task.run.finished]
        untrained.sort(key=lambda task: not any(stage.done for stage in task.stages))
        return untrained[: self.jobs or 1] + [task for task in tasks if task.run.finished]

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
        "--runs", type=int, help="Stop once this many have ended. With 0, count what is left."
    )
    given = parser.parse_args()
    study = read_study(given.study)
    replication = RunByRun(Plan(study, UNFINISHED / study.name, given.data), given.jobs)
    for _ in islice(replication.advance(), given.runs):
        pass
    print(f"{len(replication.left())} trials and runs are left.")


if __name__ == "__main__":
    main()
