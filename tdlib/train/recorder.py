"""Writing a run's record, in an order that a kill at any moment cannot spoil."""

import io
import platform
import shutil
import zipfile
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from scipy.special import softmax

from tdlib import __version__, devices, usercode
from tdlib.backbones import config_path, input_scale, revision
from tdlib.data.pictures import save_grid
from tdlib.files import replacing, write_json, write_table
from tdlib.metrics import auroc, score
from tdlib.migrate import FORMAT
from tdlib.record import Run
from tdlib.run import Prepared
from tdlib.selection import select
from tdlib.train import scoring
from tdlib.train.batches import Batches
from tdlib.train.models import Model
from tdlib.train.schedule import Schedule

STATE = "state.pt"
_COLUMNS = ["step", "epoch", "epoch_end", "split", "metric", "value"]


class Diverged(RuntimeError):
    """The loss or the model's outputs stopped being finite."""


def _table(rows: list[tuple]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=_COLUMNS)


def set_aside(run: Run) -> Path:
    """Move all that training wrote to a folder within the run's, so that training anew loses none of it."""
    folder = next(path for n in count(1) if not (path := run.folder / f"damaged-{n}").exists())
    folder.mkdir()
    kinds = [path.parent for path in run.checkpoint_paths(0)]
    for path in (*kinds, run.log_path, run.folder / STATE, run.metadata_path):
        if path.exists():
            path.rename(folder / path.name)
    return folder


class Recorder:
    def __init__(self, run: Run, batches: Batches, schedule: Schedule) -> None:
        self.run, self.batches, self.schedule = run, batches, schedule
        self.precision, self.state_path = batches.settings.precision, run.folder / STATE
        self.log: list[tuple] = []
        self.contenders: list[tuple] = []
        """The log's rows that a rule picks or may yet pick. A long run has far more that none will."""

    def begin(self, prepared: Prepared, earlier: Run | None, images_a_step: float) -> None:
        """Write what is known before the first step."""
        self._show_augmentation()
        self._keep_sources()
        settings, dataset = prepared.settings, prepared.dataset
        data = {"size": dataset.size, "fingerprint": dataset.fingerprint, "splits": dataset.scored_splits}
        data |= {"own_metric": dataset.whole.metric} if settings.metric and dataset.whole else {}
        libraries = {name: version(name) for name in ("torch", "torchvision", "timm", "numpy", "pillow")}
        metadata = {
            "format": FORMAT,
            "finished": False,
            "name": prepared.name,
            "settings": settings.model_dump(mode="json"),
            "data": dataset.facts | data,
            "folds": prepared.folds,
            "code": prepared.code,
            "backbone": prepared.backbone,
            "revision": revision(settings.model),
            "input_scale": input_scale(settings.model, settings.pretrained)._asdict(),
            "fitted": dict(getattr(self.batches.at_evaluation, "fitted", {})),
            "steps": self.schedule.steps,
            "images": round(self.schedule.steps * images_a_step),
            "stages": earlier.compute if earlier else [],
            "device": devices.describe(self.batches.device),
            "precision": self.precision,
            "threads": torch.get_num_threads(),
            "versions": {"tdlib": __version__, "python": platform.python_version(), **libraries},
        }
        write_json(self.run.metadata_path, metadata)

    def resume(self, parts: dict[str, Any]) -> int:
        """Load the last saved state into the parts, and return its step; 0 if there is none."""
        if not zipfile.is_zipfile(self.state_path):  # Absent, or cut short.
            return 0
        state = torch.load(self.state_path, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])
        self.log, self.contenders = state["log"], list(state["log"])
        self._publish()
        return self.log[-1][0]

    def evaluate(self, step: int, model: Model, loss: float, parts: dict[str, Any]) -> None:
        """Score the model, keep it if any rule picks it, and save all that is needed to go on from here."""
        splits = self.batches.dataset.scored_splits
        first = self.schedule.scored_at(step, splits)
        self._note(step, "train", "loss", loss)
        predictions = [self._score(step, model, split) for split in first]
        picked = [rule for rule, at in select(_table(self.contenders)).items() if at == step]
        if picked != ["last"] or step == self.schedule.steps:
            predictions += [self._score(step, model, split) for split in splits if split not in first]
            self._keep_predictions(step, predictions)
            with replacing(self.run.weights_path(step)) as path:
                path.write_bytes(save({name: x.cpu().contiguous() for name, x in model.state_dict().items()}))
        # In memory first, since torch's own writer hides why a write failed.
        state = {"log": self.log, **{name: part.state_dict() for name, part in parts.items()}}
        torch.save(state, packed := io.BytesIO())
        with replacing(self.state_path) as path:
            path.write_bytes(packed.getbuffer())
        self._publish()

    def finish(self, **found: Any) -> None:
        kept = [path for step in self.schedule.evaluations for path in self.run.checkpoint_paths(step)]
        paths = filter(Path.exists, [self.run.log_path, *kept])
        sizes = {path.relative_to(self.run.folder).as_posix(): path.stat().st_size for path in paths}
        self.run.amend(**found, finished=True, files=sizes)

    def diverged(self, step: int) -> Diverged:
        self.run.amend(diverged=step)
        return Diverged(f"{self.run.folder.name} diverged: NaN or infinity by step {step}. Try a lower lr.")

    def _score(self, step: int, model: Model, split: str) -> tuple[pd.DataFrame, NDArray]:
        dataset = self.batches.dataset
        predictions, logits = scoring.predict(model, self.batches, dataset.rows(split), self.precision)
        if predictions.confidence.isna().any():
            raise self.diverged(step)
        for metric in dataset.metrics:
            counts = predictions.assign(n=1)
            value = (
                auroc(counts.label, softmax(logits.astype(float), axis=1))
                if metric == "auroc"
                else score(metric, counts)
            )
            self._note(step, split, metric, value)
        return predictions, logits

    def _keep_predictions(self, step: int, scored: list[tuple[pd.DataFrame, NDArray]]) -> None:
        if scored:  # A run on all images has none left to score.
            table, logits = (
                pd.concat(each[0] for each in scored),
                np.concatenate([each[1] for each in scored]),
            )
            write_table(self.run.predictions_path(step), table.sort_index())
            with replacing(self.run.logits_path(step)) as path:
                np.save(path, logits[table.index.argsort()])

    def _note(self, step: int, split: str, metric: str, value: float) -> None:
        epoch = round(step / self.schedule.per_epoch, 4)
        self.log.append(row := (step, epoch, self.schedule.ends_epoch(step), split, metric, value))
        self.contenders.append(row)

    def _publish(self) -> None:
        """Write the log, and drop the checkpoints that no rule picks any more."""
        write_table(self.run.log_path, _table(self.log))
        picked = set(select(contenders := _table(self.contenders)).values())
        for step in set(contenders.step) - picked:
            for path in self.run.checkpoint_paths(step):
                path.unlink(missing_ok=True)
        self.contenders = [row for row in self.contenders if row[0] in picked]

    def _show_augmentation(self) -> None:
        """Eight training images, above two draws of their augmentation."""
        rows = self.batches.dataset.examples(8)
        drawn = [self.batches.augmented(rows, step)[0][:, :3] for step in (0, 1)]
        save_grid(
            self.run.examples_path, np.stack([x.cpu().numpy() for x in [self.batches.plain(rows), *drawn]])
        )

    def _keep_sources(self) -> None:
        """The user's code and the model's layout, so that the run's folder stands alone."""
        settings = self.batches.settings
        for part in settings.definition.parts if settings.definition else ():
            for module, path in usercode.files_of(part.target).items() if part.source else ():
                packages = (
                    module.split(".")
                    if path.stem == "__init__"
                    else module.removesuffix(path.stem).split(".")
                )
                (folder := self.run.code_path(part.source).joinpath(*packages)).mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copyfile(path, folder / path.name)
        if config := config_path(settings.model):
            self.run.model_path.mkdir(exist_ok=True)
            shutil.copyfile(config, self.run.model_path / "config.json")
