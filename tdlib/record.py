"""A run's folder: what training writes and analysis reads. `docs/formats.md` describes it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.errors import InputError
from tdlib.files import read_json, read_table
from tdlib.selection import select, usual_rule

FORMAT = 2


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def finished(self) -> bool:
        return self.about_path.exists() and self.about["finished"]

    @property
    def diverged(self) -> bool:
        return self.about_path.exists() and not self.about["finished"] and "diverged" in self.about

    @property
    def progress(self) -> float:
        """The share of its steps that it has saved."""
        return read_table(self.log_path).step.max() / self.about["steps"] if self.log_path.exists() else 0

    @property
    def about_path(self) -> Path:
        return self.folder / "run.json"

    @property
    def log_path(self) -> Path:
        return self.folder / "log.csv"

    @property
    def examples_path(self) -> Path:
        return self.folder / "examples.jpg"

    @property
    def notebook_path(self) -> Path:
        return self.folder / "notebook.ipynb"

    @property
    def failed_path(self) -> Path:
        """Where a study leaves the notebook if one of its cells raised."""
        return self.folder / "failed.ipynb"

    @property
    def model_path(self) -> Path:
        return self.folder / "model"

    def code_path(self, source: str) -> Path:
        return self.folder / "code" / source[:10]

    def weights_path(self, step: int) -> Path:
        return self.folder / "weights" / f"step-{step}.safetensors"

    def predictions_path(self, step: int) -> Path:
        return self.folder / "predictions" / f"step-{step}.csv"

    @property
    def about(self) -> dict[str, Any]:
        """The settings, the dataset, the versions and the device."""
        return read_json(self.about_path, FORMAT)

    @cached_property
    def log(self) -> pd.DataFrame:
        """`step, epoch, epoch_end, split, metric, value`, for every evaluation."""
        return read_table(self.log_path)

    @cached_property
    def picks(self) -> dict[str, int]:
        return select(self.log)

    def rule(self, name: str | None = None) -> str:
        """The rule named; or else the one that the run was set to report; or else the usual one."""
        about = self.about
        usual = usual_rule(about["data"]["metric"], about["data"]["splits"])
        rule = name or about["settings"]["select"] or usual
        if rule not in self.picks:
            raise InputError(
                f"{self.folder.name} cannot be selected by {rule}. It has {', '.join(self.picks)}."
            )
        return rule

    def scores(self, rule: str | None = None) -> pd.DataFrame:
        """`split, metric, value` at the checkpoint that the rule picks."""
        at_step = self.log[(self.log.step == self.picks[self.rule(rule)]) & (self.log.split != "train")]
        return at_step[["split", "metric", "value"]].reset_index(drop=True)

    def predictions(self, step: int) -> pd.DataFrame:
        """`image, split, domain, region, label, prediction, confidence`, in the dataset's order."""
        return read_table(self.predictions_path(step))

    def mistakes(self, step: int, most: int = 8) -> pd.DataFrame:
        """The wrong predictions on `test` that the model was surest of."""
        predictions = self.predictions(step)
        wrong = predictions[(predictions.split == "test") & (predictions.label != predictions.prediction)]
        return wrong.nlargest(most, "confidence")
