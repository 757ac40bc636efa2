"""What `--dry-run` shows: the plan's table, once the models and the data are checked."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from tdlib.backbones import configuration
from tdlib.ledger import NotOurs
from tdlib.settings import Settings
from tdlib.study import destination
from tdlib.study.execution import check_machine
from tdlib.study.params import Config
from tdlib.study.plan import Plan, Task
from tdlib.study.tuning import trials_of
from tdlib.table import Table

_COLUMNS = ["role", "dataset", "method", "variant", "seed", "fold", "status"]


class Listing(NamedTuple):
    rows: list[dict[str, Any]]
    role: str
    """What the command is for: its runs, or its trials."""
    notes: list[str]

    def as_json(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["role"] == self.role]

    def text(self) -> str:
        cells = [
            [f"{row['role']} {row.get('trial', '')}", *(str(row[c]) for c in _COLUMNS[1:])]
            for row in self.rows
        ]
        totals = []
        for role in dict.fromkeys([self.role, *(row["role"] for row in self.rows)]):
            counts = Counter(row["status"] for row in self.rows if row["role"] == role)
            listed = ", ".join(f"{count} {status}" for status, count in counts.items())
            totals.append(f"{counts.total()} {role}{'s' * (counts.total() != 1)}: {listed}.")
        return "\n".join([Table("", "", _COLUMNS, cells).text(), "", *totals, *self.notes])


def dry_run(plan: Plan, tuning: bool = False) -> Listing:
    """Without `--data`, data that is absent is only noted, so a study can be planned before it arrives."""
    if plan.data:
        plan.require_data()
    tasks = plan.tasks(tuning)
    check_machine(tasks, here=False, weights=False)
    asked = [task for task in tasks if task.asked_for]
    others = {task.name for task in asked if task.role != "stage"}
    stages = {task.name: task for task in reversed(asked) if task.name not in others}
    rows = [_row_of(task) for task in asked if task.role != "stage" or stages.get(task.name) is task]
    for config in (each for each in plan.study.configs if each.wanted and each.dataset in plan.missing):
        configuration(config.settings().model)
        rows += _without_data(config, plan.study.trials, tuning)
    notes = [*plan.notes, *(f"The data was not checked. {error}" for error in plan.missing.values())]
    try:
        destination.check(plan)
    except NotOurs as refusal:
        notes.append(f"The study would be refused. {refusal}")
    return Listing(rows, "trial" if tuning else "run", notes)


def _row_of(task: Task) -> dict[str, Any]:
    unsettled = {"final": "to choose", "run": "untuned"}.get(task.role, "to run")
    status = unsettled if task.provisional else "finished" if task.done else "to run"
    names = {"run": task.name, "stages": [stage.name for stage in task.stages]}
    return _row(task.role, task.config, task.settings, status, task.trial) | (
        {} if task.provisional else names
    )


def _without_data(config: Config, most: int, tuning: bool) -> Iterator[dict[str, Any]]:
    trials = trials_of(config, most) if tuning or config.tune else []
    for fold in range(config.settings().folds or 1):
        for trial, values in enumerate(trials):
            yield _row("trial", config, config.settings(fold=fold, **values), "to run", trial)
        for seed in range(0 if tuning else config.seeds):
            yield _row(
                "run", config, config.settings(fold=fold, seed=seed), "untuned" if trials else "to run"
            )


def _row(
    role: str, config: Config, settings: Settings, status: str, trial: int | None = None
) -> dict[str, Any]:
    cells = [role, config.dataset, settings.method, config.variant.name, settings.seed, settings.fold, status]
    row = dict(zip(_COLUMNS, cells, strict=True)) | ({} if trial is None else {"trial": trial})
    return row | {"settings": settings.model_dump(mode="json", exclude_none=True)}
