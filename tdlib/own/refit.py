"""After the comparison: training the advised method on all labelled images, and calibrating it."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from tdlib.analyse.collect import load
from tdlib.analyse.scores import Row, Scores
from tdlib.folder import StudyFolder
from tdlib.own.advice import advise
from tdlib.own.held_out import calibrate
from tdlib.study.params import Study
from tdlib.study.plan import Planner, Task
from tdlib.study.tuning import Search


def refit(study: Study, planner: Planner, run: Callable[[Sequence[Task]], list[Task]]) -> list[Task]:
    """`run` trains tasks. Those that failed are returned."""
    folder = StudyFolder(planner.folder)
    chosen = [(each, row) for each in load(folder) if study.refits(each.name) for row in _models(each)]
    tasks = [_task(study, planner, scores, row) for scores, row in chosen]
    if not tasks or (failed := run(tasks)):
        return failed if tasks else []
    final: dict[str, list[dict[str, Any]]] = {}
    held_out = []
    for (scores, row), task in zip(chosen, tasks, strict=True):
        about, predictions = calibrate(folder, scores, row)
        final.setdefault(scores.name, []).append(
            {"run": task.name, "method": row.method, "variant": row.variant, **about}
        )
        held_out.append(predictions)
    folder.write_record("held_out", pd.concat(held_out))
    folder.amend(final=final)
    return []


def _models(scores: Scores) -> list[Row]:
    """The advised row; and if that needs boxes, the best that does not, for images that come without."""
    advised = advise(scores).row
    plain = [row for row in scores.rows if not scores.method(row).looks_at_boxes]
    if advised in plain or not plain:
        return [advised]
    return [
        advised,
        max(plain, key=lambda row: scores.by_seed(row, "val").mean() if "val" in scores.splits else 0),
    ]


def _task(study: Study, planner: Planner, scores: Scores, row: Row) -> Task:
    """With the trial that did best on validation over all folds. No score is reported of this choice."""
    key = scores.name, row.method, row.variant
    arm = next(arm for arm in [*study.arms, *study.spare] if (arm.dataset, arm.method, arm.variant) == key)
    searches = [Search(arm, fold, study, planner) for fold in planner.folds(arm)]
    values: dict[str, Any] = {}
    if all(search.winner() for search in searches):
        merit = pd.concat([search.merits() for search in searches], axis=1).mean(axis=1, skipna=False)
        values = searches[0].values[merit.fillna(-float("inf")).argmax()]
    return planner.task(arm.settings(**values, all_images=True, select="last"), "final")
