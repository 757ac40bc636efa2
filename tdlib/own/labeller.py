"""A finished run's model, applied to image files."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from tqdm import tqdm

from tdlib import devices
from tdlib.augment.build import make_augmentation
from tdlib.backbones import Scale
from tdlib.data.boxes import Box
from tdlib.data.dataset import Dataset
from tdlib.data.pixels import Pixels, whole_image
from tdlib.data.verify import THREADS
from tdlib.errors import InputError
from tdlib.own.checkpoint import load_checkpoint
from tdlib.own.images import read_mask, read_upright
from tdlib.own.listing import ImageRow, Listing
from tdlib.record import Run
from tdlib.run import restore
from tdlib.settings import make_settings
from tdlib.tensors import send
from tdlib.train.models import Classifier, Normalise, ProbeHead, frozen_backbone
from tdlib.train.scoring import outputs

_BATCH_PIXELS = 2**20


class _Opened(NamedTuple):
    row: ImageRow
    pixels: Pixels
    boxes: list[Box]


class Labeller:
    """A run's model at the checkpoint that its study reports, or one that WILDS's own scripts saved."""

    model: nn.Module

    def __init__(self, source: Run | Path, device: str, data: Path | None = None) -> None:
        if isinstance(source, Path) and source.is_file():
            self.settings, classes, self.model = load_checkpoint(source, data)
            self.data: dict[str, Any] = {"classes": classes, "size": self.settings.width_and_height}
        else:
            self._restore(Run(source) if isinstance(source, Path) else source)
        self.method, self.size = self.settings.spec, tuple(self.data["size"])
        checked = make_settings({"dataset": self.settings.dataset, "method": "erm", "device": device})
        self.device = devices.choose_device(checked.device)
        self.precision = devices.choose_precision(self.settings.precision, self.device)
        self.model.to(self.device).eval()

    def _restore(self, run: Run) -> None:
        if not run.metadata_path.is_file():
            raise InputError(f"{run.folder} holds no run.json. Give a study's folder, or one of its runs/.")
        if run.corruption:
            raise InputError(f"The run is damaged. {run.corruption} Copy it again, or run its study again.")
        if run.diverged:
            raise InputError(f"{run.folder} diverged, so it has no model. Train with a lower lr.")
        if not run.finished:
            raise InputError(f"{run.folder} has not finished training. Run its study again.")
        try:
            self.settings, self.data, self.fitted = restore(run), run.metadata["data"], run.metadata["fitted"]
            self.model = self._load(load_file(run.weights_path(run.selected_steps[run.rule()])), run)
        except InputError:
            raise
        except (OSError, SafetensorError, RuntimeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The run in {run.folder} is damaged or incomplete: {error}") from None

    def _load(self, weights: dict[str, Tensor], run: Run) -> nn.Module:
        settings, classes, size = self.settings, len(self.data["classes"]), tuple(self.data["size"])
        if settings.probe:
            head = ProbeHead(weights["centre"][None], classes, "featurizer.0.weight" in weights)
            head.load_state_dict(weights)
            return nn.Sequential(
                frozen_backbone(settings.model, settings.pretrained, size, **settings.built), head
            )
        model = Classifier(settings.model, False, size, classes, settings.spec.n_inputs, **settings.built)
        model.load_state_dict(weights)
        model.normalise = Normalise(Scale(**run.metadata["input_scale"]))
        return model

    def label(self, listing: Listing, say: Callable[[str], None]) -> tuple[list[ImageRow], NDArray]:
        """The images that could be read, and their logits. The others are said."""
        rows, logits = [], [np.empty((0, len(self.data["classes"])), np.float32)]
        step, chunks = max(1, _BATCH_PIXELS // (self.size[0] * self.size[1])), defaultdict(list)
        for place, row in enumerate(listing.rows):  # A group that shares its stains is opened together.
            together = row.group and self.settings.stains_from == "group"
            chunks[(row.domain, row.group) if together else place // step].append(row)
        bar = tqdm(desc="Labelling", total=len(listing.rows), unit="image")
        with bar, ThreadPoolExecutor(THREADS) as pool:
            for chunk in chunks.values():
                opened = list(pool.map(lambda row: self._open(listing.folder, row), chunk))
                for fault in (each for each in opened if isinstance(each, str)):
                    say(f"Not labelled: {fault}")
                if batch := [each for each in opened if isinstance(each, _Opened)]:
                    inputs = self._inputs(listing.folder, batch).split(step)
                    logits.append(outputs(self.model, inputs, self.precision).numpy())
                    rows += [each.row for each in batch]
                bar.update(len(chunk))
        return rows, np.concatenate(logits)

    def _open(self, folder: Path, row: ImageRow) -> _Opened | str:
        """The image at the model's size, or else what is wrong with it."""
        subject, outlined = str(row), self.method.at_evaluation
        try:
            image = read_upright(folder / row.path, row.bits)
            boxes = row.fractions(image.size) if outlined else []
            if outlined and row.mask:
                subject += f" has the mask {row.mask}, which"
                read_mask(folder / row.mask)
        except InputError as error:
            return f"{subject} {error}."
        return _Opened(row, whole_image(image, self.size), boxes)

    def _inputs(self, folder: Path, batch: list[_Opened]) -> Tensor:
        images = send(pixels := np.stack([each.pixels for each in batch]), self.device)
        if not self.method.at_evaluation:
            return images
        rows = {each.row.path: each.row for each in batch}
        cells = [(row.path, -1, row.domain, "new", row.group or None, boxes) for row, _, boxes in batch]
        dataset = Dataset(
            name=self.settings.dataset,
            **{fact: self.data[fact] for fact in ("kind", "evidence", "metric", "classes")},
            size=self.size,
            table=pd.DataFrame(cells, columns=["image", "label", "domain", "split", "group", "boxes"]),
            read_image=lambda name: read_upright(folder / name, rows[name].bits),
            read_mask=lambda name: read_mask(folder / rows[name].mask) if rows[name].mask else None,
            content="",
            has_eval_splits=False,
            stored={"images": pixels},
        )
        augmentation = make_augmentation(self.settings, dataset, scoring=True, **self.fitted)
        targets = send(dataset.one_hot(places := np.arange(len(batch))), self.device)
        return augmentation.with_targets(images, targets, places, np.random.default_rng(0))[0]
