"""Random search. It keeps no state: the trials follow from the study, and the winner from their records."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from tdlib.data.dataset import Dataset
from tdlib.errors import InputError
from tdlib.folder import VARIANT_KEY
from tdlib.methods import PowerOfTen, Space, Uniform
from tdlib.record import Run
from tdlib.selection import selecting_split
from tdlib.study.params import Config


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


def trials_of(config: Config, most: int) -> list[dict[str, Any]]:
    """Random draws; but if a params file lists so few choices that all fit, each of them once."""
    if not (space := config.space):
        return []
    listed = config.own_space and all(isinstance(choices, list) for choices in space.values())
    if listed and prod(map(len, space.values())) <= most:
        return [dict(zip(space, values, strict=True)) for values in product(*space.values())]
    return [draw(space, trial) for trial in range(most)]


def criterion(config: Config, dataset: Dataset) -> str:
    """What the winner is chosen by: a split and a metric, a score that the run records, or `none`."""
    if not config.own_space and (recorded := config.spec.tuned_by.get(dataset.kind)):
        return recorded
    if split := selecting_split(dataset.scored_splits):
        return f"{split}:{dataset.metric}"
    if config.own_space:
        return "none"
    raise InputError(f"{dataset.name} has no validation split to tune on.")


@dataclass(frozen=True)
class Search:
    """The trials of one variant on one fold. Each fold has its own, since one's `val` is another's `test`."""

    config: Config
    fold: int
    criterion: str
    values: list[dict[str, Any]]
    runs: list[Run]
    recorded: Mapping[str, float]
    """The scores that `tuning.csv` holds, which stand. One that failed has NaN."""

    @property
    def complete(self) -> bool:
        return "to run" not in map(self.status, self.runs)

    def status(self, run: Run) -> str:
        if run.folder.name in self.recorded:
            return "failed" if np.isnan(self.recorded[run.folder.name]) else "finished"
        return "finished" if run.finished else "failed" if run.diverged else "to run"

    def val_scores(self) -> pd.Series:
        """For each trial, a number that is the higher the better."""
        return self._scores() * (-1 if self.criterion in self.config.spec.tuned_by.values() else 1)

    def winner(self) -> int | None:
        """The best trial; None until every trial has run."""
        if not self.complete:
            return None
        if (scores := self.val_scores()).isna().all():
            raise InputError(
                f"Every trial of {self.config.variant.method} diverged. Pin a lower rate with --set lr=…"
            )
        return int(scores.argmax())

    def table(self) -> pd.DataFrame:
        """Its rows of `tuning.csv`."""
        scores = self._scores()
        columns = {
            **dict(zip(VARIANT_KEY, self.config.key, strict=True)),
            "fold": self.fold,
            "trial": scores.index,
            "run": [run.folder.name for run in self.runs],
            "status": list(map(self.status, self.runs)),
            "criterion": self.criterion,
            "selected_by": [run.select for run in self.runs],
            "value": scores,
            "winner": scores.index == self.winner(),
        }
        return pd.DataFrame(columns).join(pd.DataFrame(self.values))

    def _scores(self) -> pd.Series:
        return pd.Series(map(self._score, self.runs))

    def _score(self, run: Run) -> float:
        if run.folder.name in self.recorded or not run.finished:
            return self.recorded.get(run.folder.name, np.nan)
        if self.criterion in self.config.spec.tuned_by.values():
            return run.metadata[self.criterion]
        if self.criterion == "none":
            return 0
        return run.scores().set_index(["split", "metric"]).value[tuple(self.criterion.split(":"))]
