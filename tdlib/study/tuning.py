"""Random search. It keeps no state: the trials follow from the study, and the winner from their records."""

from itertools import product
from math import prod
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from tdlib.data.sources import SOURCES
from tdlib.errors import InputError
from tdlib.methods import PowerOfTen, Space, Uniform
from tdlib.study.params import Arm, Study
from tdlib.study.plan import Planner, Task


def space_of(arm: Arm, study: Study) -> Space:
    space = arm.spec.search.get(SOURCES[arm.dataset].kind, {}) if arm.search is None else arm.search
    return {name: choices for name, choices in space.items() if name not in study.pinned}


def draw(space: Space, trial: int) -> dict[str, Any]:
    """A trial's values. They depend on its number alone, so methods that share a range try the same."""
    values = {}
    for name, choices in space.items():
        rng = np.random.default_rng([crc32(name.encode()), trial])
        if isinstance(choices, Uniform):
            value = rng.uniform(*choices)
            values[name] = float(f"{10**value if isinstance(choices, PowerOfTen) else value:.6g}")
        else:
            values[name] = choices[rng.integers(len(choices))]
    return values


def trials_of(arm: Arm, study: Study) -> list[dict[str, Any]]:
    """Random draws; but if a params file lists so few choices that all fit in `trials`, each of them once."""
    if not (space := space_of(arm, study)):
        return []
    listed = arm.search and all(isinstance(choices, list) for choices in space.values())
    if listed and prod(map(len, space.values())) <= study.trials:
        return [dict(zip(space, values, strict=True)) for values in product(*space.values())]
    return [draw(space, trial) for trial in range(study.trials)]


class Search:
    """The trials of one arm on one fold. Each fold has its own, since one's `val` is another's `test`."""

    def __init__(self, arm: Arm, fold: int, study: Study, planner: Planner) -> None:
        self.arm, self.fold, self.values = arm, fold, trials_of(arm, study)
        self.dataset = planner.dataset(arm.settings(fold=fold))
        self.blind = bool(arm.search and not {"val", "id_val"}.intersection(self.dataset.scored_splits))
        """Whether there is no split to choose on. The first of the params file's trials then stands."""
        self.values = self.values[:1] if self.blind else self.values
        self.tasks = [planner.task(arm.settings(fold=fold, **values), "tuning") for values in self.values]
        self.first_tasks = self.tasks if arm.tune and self.tasks else [planner.task(arm.settings(fold=fold))]
        """What would be trained first."""

    @property
    def waiting(self) -> list[Task]:
        return [task for task in self.tasks if not task.done and not task.run.diverged]

    @property
    def criterion(self) -> str:
        """What the winner is chosen by. The probe is the lower the better."""
        if not self.arm.search and (own := self.arm.spec.tuned_by.get(self.dataset.kind)):
            return own
        if self.blind:
            return "none"
        for split in ("val", "id_val"):
            if split in self.dataset.scored_splits:
                return f"{split}:{self.dataset.metric}"
        raise InputError(f"{self.dataset.name} has no validation split to tune on.")

    def merits(self) -> pd.Series:
        """For each trial, a number that is the higher the better."""
        return pd.Series(list(map(self._score, self.tasks))) * (-1 if self.criterion == "domain_probe" else 1)

    def table(self) -> pd.DataFrame:
        scores = pd.Series([self._score(task) for task in self.tasks])
        if scores.isna().all():
            raise InputError(f"Every trial of {self.arm.method} diverged. Pin a lower rate with --set lr=…")
        best = self.merits().idxmax()
        columns = {
            **{name: getattr(self.arm, name) for name in ("dataset", "method", "variant")},
            "fold": self.fold,
            "trial": scores.index,
            "run": [task.name for task in self.tasks],
            "status": np.where(scores.isna(), "failed", "finished"),
            "criterion": self.criterion,
            "value": scores,
            "winner": scores.index == best,
        }
        return pd.DataFrame(columns).join(pd.DataFrame(self.values))

    def winner(self) -> dict[str, Any] | None:
        """The best trial's values; None until every trial has run."""
        return self.values[self.table().winner.argmax()] if self.tasks and not self.waiting else None

    def _score(self, task: Task) -> float:
        if not task.run.finished:
            return np.nan
        if self.criterion == "domain_probe":
            return task.run.about["domain_probe"]
        if self.blind:
            return 0
        scores = task.run.scores(task.settings.select).set_index(["split", "metric"]).value
        return scores[tuple(self.criterion.split(":"))]
