"""After the comparison: training the advised method on all labelled images, and calibrating it."""

from collections.abc import Callable, Sequence

import pandas as pd

from tdlib.own.advice import choose
from tdlib.own.held_out import calibrate
from tdlib.report.records import load
from tdlib.study.plan import Plan, Task


def refit(plan: Plan, dataset: str, execute: Callable[[Sequence[Task]], list[Task]]) -> list[Task]:
    """If the advised method needs boxes, the best that does not is trained too. Return what failed."""
    folder = plan.folder
    if not (scores := next((each for each in load(folder) if each.dataset == dataset), None)):
        return []
    choices = [choose(scores, scores.variants)]
    plain = [each for each in scores.variants if not scores.method(each).looks_at_boxes]
    choices += [choose(scores, plain)] if plain and choices[0].final not in plain else []
    tasks = [plan.final_task(dataset, each.final.method, each.final.name) for each in choices]
    if failed := execute(tasks):
        return failed
    final, models = folder.about.get("final", {}), []
    tables = [folder.read_record("held_out").query("dataset != @dataset")] if final.keys() - {dataset} else []
    for choice, task in zip(choices, tasks, strict=True):
        calibration, table = calibrate(folder, scores, choice)
        names = {"run": task.run.folder.name, "method": choice.final.method, "variant": choice.final.name}
        models.append(names | calibration | {"beats_guessing": choice.beats_guessing})
        tables.append(table)
    folder.write_record("held_out", pd.concat(tables))
    folder.amend(final=final | {dataset: models})
    return []
