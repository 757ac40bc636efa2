"""A run's folder: what training writes and analysis reads. `docs/studies.md` describes it."""

from codecs import BOM_UTF8
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib import migrate
from tdlib.codehash import digest
from tdlib.errors import Damaged, InputError
from tdlib.files import read_json, read_table, write_json
from tdlib.selection import select, usual_rule
from tdlib.settings import NOT_IDENTITY


@dataclass(frozen=True)
class Run:
    folder: Path
    select: str | None = field(default=None, compare=False)
    """The rule that it reports, in place of the one that it stored."""

    @property
    def finished(self) -> bool:
        """Whether it trained to its end, and its files are still whole."""
        return self.metadata_path.exists() and not self.corruption and self.metadata["finished"]

    @property
    def corruption(self) -> str:
        """What is wrong with its files, if anything. Deleting weights, to save room, does no damage."""
        try:
            if self.metadata_path.exists() and (metadata := self.metadata)["finished"]:
                if metadata["files"] is None:
                    migrate.check_unlisted_files(self.folder, metadata)
                for name, size in (metadata["files"] or {}).items():
                    _check_size(self.folder / name, size)
        except Damaged as error:
            return str(error)
        return ""

    def checkpoint_paths(self, step: int) -> list[Path]:
        return [self.weights_path(step), self.predictions_path(step), self.logits_path(step)]

    def amend(self, **found: Any) -> None:
        """Add to `run.json`, which stays in the format that it has."""
        write_json(self.metadata_path, read_json(self.metadata_path, migrate.FORMAT) | found)

    def keep_rule(self) -> None:
        """Store its rule, so that whoever opens only the folder gets the same checkpoint."""
        if self.select and self.select != self._stored_rule():
            stored = read_json(self.metadata_path, migrate.FORMAT)
            self.amend(settings=stored["settings"] | {"select": self.select})

    @property
    def diverged(self) -> bool:
        return (
            self.metadata_path.exists()
            and not self.corruption
            and not self.metadata["finished"]
            and "diverged" in self.metadata
        )

    @property
    def progress(self) -> float:
        """The share of its steps that it has saved."""
        try:
            return read_table(self.log_path).step.max() / self.metadata["steps"]
        except Damaged:  # It has not begun, or is about to begin again.
            return 0

    @property
    def metadata_path(self) -> Path:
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
    def metadata(self) -> dict[str, Any]:
        """The settings, the dataset, the versions and the device."""
        return migrate.read("run", self.metadata_path)

    @cached_property
    def log(self) -> pd.DataFrame:
        """`step, epoch, epoch_end, split, metric, value`, for every evaluation."""
        return read_table(self.log_path)

    @cached_property
    def selected_steps(self) -> dict[str, int]:
        return select(self.log)

    def rule(self, name: str | None = None) -> str:
        """The rule named; or else the one that the run was set to report; or else the usual one."""
        rule = name or self.select or self._stored_rule()
        if rule not in self.selected_steps:
            raise InputError(
                f"{self.folder.name} cannot be selected by {rule}. It has {', '.join(self.selected_steps)}."
            )
        return rule

    def _stored_rule(self) -> str:
        data = (metadata := self.metadata)["data"]
        return metadata["settings"]["select"] or usual_rule(data["metric"], data["splits"])

    @property
    def init_checkpoint(self) -> Path:
        """The weights that a later stage gets. `select` and `metric` are in no name, so have no say."""
        data = self.metadata["data"]
        rule = usual_rule(data.get("own_metric", data["metric"]), data["splits"])
        return self.weights_path(self.selected_steps[rule])

    @property
    def compute(self) -> list[dict[str, Any]]:
        """`run, steps, images`: for each earlier stage, and last for this run, what it trained on."""
        metadata = self.metadata
        return [
            *metadata["stages"],
            {"run": metadata["name"], "steps": metadata["steps"], "images": metadata["images"]},
        ]

    @property
    def shaped_by(self) -> dict[str, Any]:
        """All that can tell two runs of one method, seed and fold apart, but their data."""
        metadata = self.metadata
        apart = {"dataset", "method", "definition", "seed", "fold", *NOT_IDENTITY}
        values = {name: value for name, value in metadata["settings"].items() if name not in apart}
        parts = (metadata["settings"]["definition"] or {"parts": ()})["parts"]
        code = [*sorted(metadata["code"].values()), *(part["source"] for part in parts)]
        values |= {name: value for part in parts for name, value in part["parameters"].items()}
        return values | {"code": digest(code)[:6], "backbone": metadata["backbone"][:6]}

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
        table, classes = self.predictions(step), len(self.metadata["data"]["classes"])
        sure = table.confidence.clip(upper=0.99995).to_numpy()[:, None]
        winner = table.prediction.to_numpy()[:, None] == np.arange(classes)
        return np.log(np.where(winner, sure, (1 - sure) / (classes - 1)))

    def mistakes(self, step: int, most: int = 8) -> pd.DataFrame:
        """The wrong predictions on `test` that the model was surest of."""
        predictions = self.predictions(step)
        wrong = predictions[(predictions.split == "test") & (predictions.label != predictions.prediction)]
        return wrong.nlargest(most, "confidence")


def _check_size(path: Path, written: int) -> None:
    """A table was written with CRLF. git or an editor may have changed that, and it is whole all the same."""
    found = path.stat().st_size if path.exists() else 0
    if path.suffix == ".csv" and found not in (0, written):
        found = sum(len(line) + 2 for line in path.read_bytes().removeprefix(BOM_UTF8).splitlines())
    if found != written and (path.exists() or path.suffix == ".csv"):
        raise Damaged(f"{path} has {found:,} bytes of the {written:,} that were written.")
