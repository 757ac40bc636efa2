"""A run's folder: what training writes and analysis reads. `docs/formats.md` describes it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tdlib.errors import Damaged, InputError
from tdlib.files import read_json, read_table
from tdlib.selection import select, usual_rule

FORMAT = 2
_BY_STEP = ("weights", "predictions", "logits")


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def finished(self) -> bool:
        """Whether it trained to its end, and its files are still whole."""
        return self.about_path.exists() and not self.corruption and self.about["finished"]

    @property
    def corruption(self) -> str:
        """What is wrong with its files, if anything. Deleting weights, to save room, does no damage."""
        try:
            about: dict = self.about if self.about_path.exists() else {"finished": False}
            if about["finished"]:
                self._check_sizes(about["files"]) if "files" in about else self._check_format_1(about)
        except Damaged as error:
            return str(error)
        return ""

    def sizes(self) -> dict[str, int]:
        paths = [
            self.log_path,
            *(path for kind in _BY_STEP for path in sorted(self.folder.glob(f"{kind}/step-*"))),
        ]
        return {path.relative_to(self.folder).as_posix(): path.stat().st_size for path in paths}

    def _check_sizes(self, sizes: dict[str, int]) -> None:
        for name, size in sizes.items():
            if not (path := self.folder / name).exists() and path.suffix != ".csv":
                continue
            if (found := path.stat().st_size if path.exists() else 0) != size:
                raise Damaged(f"{path} has {found:,} bytes of the {size:,} that were written.")

    def _check_format_1(self, about: dict[str, Any]) -> None:
        """That format lists no sizes, so its files must bear each other out."""
        log = read_table(self.log_path)
        scored = log[log.split != "train"]
        last = scored[scored.step == about["steps"]]
        if len(last) != len(about["data"]["splits"]) * max(scored.metric.nunique(), 2):
            raise Damaged(f"{self.log_path} ends before the run did.")
        for step in set(select(log).values()):
            table, logged = self.predictions(step), log[(log.step == step) & (log.metric == "accuracy")]
            found = (table.label == table.prediction).groupby(table.split).mean().reindex(logged.split)
            if not np.allclose(found, logged.value, rtol=0, atol=1e-9):
                raise Damaged(f"{self.predictions_path(step)} does not give the logged scores.")
            try:
                if self.weights_path(step).exists():
                    safe_open(self.weights_path(step), "numpy")
            except SafetensorError as error:
                raise Damaged(f"Cannot read {self.weights_path(step)}: {error}.") from None

    @property
    def diverged(self) -> bool:
        return (
            self.about_path.exists()
            and not self.corruption
            and not self.about["finished"]
            and "diverged" in self.about
        )

    @property
    def progress(self) -> float:
        """The share of its steps that it has saved."""
        try:
            return read_table(self.log_path).step.max() / self.about["steps"]
        except Damaged:  # It has not begun, or is about to begin again.
            return 0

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

    def logits_path(self, step: int) -> Path:
        return self.folder / "logits" / f"step-{step}.npy"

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
    def selected_steps(self) -> dict[str, int]:
        return select(self.log)

    def rule(self, name: str | None = None) -> str:
        """The rule named; or else the one that the run was set to report; or else the usual one."""
        about = self.about
        usual = usual_rule(about["data"]["metric"], about["data"]["splits"])
        rule = name or about["settings"]["select"] or usual
        if rule not in self.selected_steps:
            raise InputError(
                f"{self.folder.name} cannot be selected by {rule}. It has {', '.join(self.selected_steps)}."
            )
        return rule

    @property
    def init_checkpoint(self) -> Path:
        """The weights that a later stage gets. `select` is not in a run's name, so it has no say here."""
        data = self.about["data"]
        return self.weights_path(self.selected_steps[usual_rule(data["metric"], data["splits"])])

    @property
    def compute(self) -> list[dict[str, Any]]:
        """`run, steps, images`: for each earlier stage, and last for this run, what it trained on."""
        about = self.about
        images = about.get("images", about["steps"] * about["settings"]["batch_size"])
        return [*about.get("stages", []), {"run": about["name"], "steps": about["steps"], "images": images}]

    def scores(self, rule: str | None = None) -> pd.DataFrame:
        """`split, metric, value` at the checkpoint that the rule picks."""
        at_step = self.log[
            (self.log.step == self.selected_steps[self.rule(rule)]) & (self.log.split != "train")
        ]
        return at_step[["split", "metric", "value"]].reset_index(drop=True)

    def predictions(self, step: int) -> pd.DataFrame:
        """`image, split, domain, region, label, prediction, confidence`, in the dataset's order."""
        return read_table(self.predictions_path(step))

    def logits(self, step: int) -> NDArray:
        """For each row of `predictions`. Where only the winner's chance is kept, the rest share alike."""
        if self.logits_path(step).exists():
            return np.load(self.logits_path(step))
        table, classes = self.predictions(step), len(self.about["data"]["classes"])
        sure = table.confidence.clip(upper=0.99995).to_numpy()[:, None]
        winner = table.prediction.to_numpy()[:, None] == np.arange(classes)
        return np.log(np.where(winner, sure, (1 - sure) / (classes - 1)))

    def mistakes(self, step: int, most: int = 8) -> pd.DataFrame:
        """The wrong predictions on `test` that the model was surest of."""
        predictions = self.predictions(step)
        wrong = predictions[(predictions.split == "test") & (predictions.label != predictions.prediction)]
        return wrong.nlargest(most, "confidence")
