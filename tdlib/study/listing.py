"""What `--dry-run` shows."""

from collections import Counter
from typing import Any, NamedTuple

from tdlib.backbones import configuration
from tdlib.errors import MissingData
from tdlib.study.execution import check_machine
from tdlib.study.params import Arm, Study
from tdlib.study.plan import Planner
from tdlib.study.tuning import Search, space_of, trials_of
from tdlib.table import Table

_COLUMNS = ["dataset", "method", "variant", "seed", "fold", "status"]


class Listing(NamedTuple):
    runs: list[dict[str, Any]]
    notes: list[str]

    def as_json(self) -> list[dict[str, Any]]:
        return self.runs

    def text(self) -> str:
        columns = _COLUMNS + [name for name in ("trial",) if any(name in run for run in self.runs)]
        table = Table("", "", columns, [[str(run[name]) for name in columns] for run in self.runs])
        counts = Counter(run["status"] for run in self.runs)
        total = f"{len(self.runs)} runs: " + ", ".join(
            f"{count} {status}" for status, count in counts.items()
        )
        return "\n".join([table.text(), "", total + ".", *self.notes])


def list_runs(study: Study, planner: Planner, tuning: bool) -> Listing:
    """The study's runs, or its trials, once its models and its data are checked.

    Without `--data`, data that is absent is only noted, so that a study can be planned before it arrives.
    """
    runs, notes, tasks = [], [], []
    for arm in (arm for arm in study.arms if arm.wanted):
        try:
            searches: dict[int, Search | None] = {
                fold: Search(arm, fold, study, planner)
                for fold in planner.folds(arm)
                if not planner.lack(arm)
            }
        except MissingData as error:
            if planner.data:
                raise
            searches = dict.fromkeys(range(arm.settings().folds or 1))
            notes.append(f"The data was not checked. {error}")
            configuration(arm.settings().model)
        tasks += [task for search in searches.values() if search for task in search.first_tasks]
        for fold, search in searches.items():
            space, trials, winner = space_of(arm, study), trials_of(arm, study), search and search.winner()
            if tuning:
                for trial, values in enumerate(trials):
                    status = _status(planner, arm, search, "tuning", fold=fold, **values)
                    runs.append(_entry(arm, status, fold=fold, **values) | {"trial": trial})
                continue
            if untuned := bool(arm.tune and space and not winner):
                notes.append(
                    f"{arm.method} is untuned: {len(trials)} trials of {', '.join(space)} come first."
                )
            for seed in range(arm.seeds):
                changes = {"seed": seed, "fold": fold, **(winner or {})}
                status = "untuned" if untuned else _status(planner, arm, search, "runs", **changes)
                runs.append(_entry(arm, status, **changes))
    check_machine(tasks, planner, here=False, weights=False)
    return Listing(runs, list(dict.fromkeys(notes)))


def _status(planner: Planner, arm: Arm, search: Search | None, within: str, **changes: Any) -> str:
    return "finished" if search and planner.task(arm.settings(**changes), within).done else "to run"


def _entry(arm: Arm, status: str, **changes: Any) -> dict[str, Any]:
    settings = arm.settings(**changes).model_dump(mode="json", exclude_none=True)
    names = {"dataset": arm.dataset, "method": arm.method, "variant": arm.variant}
    return names | {
        "seed": settings["seed"],
        "fold": settings["fold"],
        "status": status,
        "settings": settings,
    }
