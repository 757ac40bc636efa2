"""A finished run's model, applied to image files."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from tqdm import tqdm

from tdlib.backbones import IMAGENET, LOCAL, Scale
from tdlib.data.boxes import Box
from tdlib.data.dataset import Dataset, Pixels
from tdlib.errors import InputError
from tdlib.own.images import read_mask, read_upright
from tdlib.own.listing import ImageRow, Listing
from tdlib.own.verify import THREADS
from tdlib.record import Run
from tdlib.settings import Settings, make_settings
from tdlib.tensors import send
from tdlib.train import devices
from tdlib.train.batches import Batches
from tdlib.train.models import Classifier, Normalise, ProbeHead, frozen_backbone
from tdlib.train.scoring import outputs

_BATCH_PIXELS = 2**20


class _Opened(NamedTuple):
    entry: ImageRow
    pixels: Pixels
    boxes: list[Box]


class Labeller:
    """A run's model at the checkpoint that its study reports."""

    def __init__(self, run: Run, device: str) -> None:
        self.run = run
        if not run.about_path.is_file():
            raise InputError(f"{run.folder} holds no run.json. Give a study's folder, or one of its runs/.")
        try:
            if run.corruption:
                raise InputError(
                    f"The run is damaged. {run.corruption} Copy it again, or run its study again."
                )
            if run.diverged:
                raise InputError(f"{run.folder} diverged, so it has no model. Train with a lower lr.")
            if not run.finished:
                raise InputError(f"{run.folder} has not finished training. Run its study again.")
            self.settings, self.data = _with_its_own_copies(run), run.about["data"]
            self.method, self.size = self.settings.spec, tuple(self.data["size"])
            self.model = self._load(load_file(run.weights_path(run.selected_steps[run.rule()])), run)
        except InputError:
            raise
        except (OSError, SafetensorError, RuntimeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The run in {run.folder} is damaged or incomplete: {error}") from None
        self.device = devices.choose_device(
            make_settings({"dataset": self.settings.dataset, "method": "erm", "device": device}).device
        )
        self.precision = devices.choose_precision(self.settings.precision, self.device)
        self.model.to(self.device).eval()

    def _load(self, weights: dict[str, Tensor], run: Run) -> nn.Module:
        settings, classes = self.settings, len(self.data["classes"])
        if settings.probe:
            head = ProbeHead(weights["centre"][None], classes, "featurizer.0.weight" in weights)
            head.load_state_dict(weights)
            backbone = frozen_backbone(settings.model, settings.pretrained, self.size)
            return nn.Sequential(backbone, head)
        model = Classifier(settings.model, False, self.size, classes, self.method.n_inputs)
        model.load_state_dict(weights)
        # Format 1 records no scale, and always used ImageNet's.
        model.normalise = Normalise(Scale(**run.about.get("input_scale", IMAGENET._asdict())))
        return model

    def open(self, folder: Path, entry: ImageRow) -> _Opened | str:
        """The image at the model's size, or else what is wrong with it."""
        subject = str(entry)
        try:
            image = read_upright(folder / entry.path, entry.bits)
            boxes = entry.fractions(image.size) if self.method.at_evaluation else []
            if self.method.at_evaluation and entry.mask:
                subject += f" has the mask {entry.mask}, which"
                read_mask(folder / entry.mask)
        except InputError as error:
            return f"{subject} {error}."
        pixels = np.asarray(image.resize(self.size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)
        return _Opened(entry, pixels, boxes)

    def logits(
        self, listing: Listing, say: Callable[[str], None]
    ) -> tuple[list[ImageRow], NDArray, list[str]]:
        """The images that could be read, their logits, and the names of those that could not."""
        entries, logits, unread = [], [np.empty((0, len(self.data["classes"])), np.float32)], []
        step = max(1, _BATCH_PIXELS // (self.size[0] * self.size[1]))
        with (
            ThreadPoolExecutor(THREADS) as pool,
            tqdm(desc="Labelling", total=len(listing.rows), unit="image") as bar,
        ):
            for start in range(0, len(listing.rows), step):
                some = listing.rows[start : start + step]
                opened = list(pool.map(lambda entry: self.open(listing.folder, entry), some))
                for entry, each in zip(some, opened, strict=True):
                    if isinstance(each, str):
                        unread.append(entry.path or entry.where)
                        say(f"Not labelled: {each}")
                if batch := [each for each in opened if isinstance(each, _Opened)]:
                    entries += [each.entry for each in batch]
                    logits.append(
                        outputs(self.model, [self._inputs(listing.folder, batch)], self.precision).numpy()
                    )
                bar.update(len(some))
        return entries, np.concatenate(logits), unread

    def _inputs(self, folder: Path, batch: list[_Opened]) -> Tensor:
        pixels = np.stack([opened.pixels for opened in batch])
        if not self.method.at_evaluation:
            return send(pixels, self.device)
        masks = {opened.entry.path: opened.entry.mask for opened in batch}
        bits = {opened.entry.path: opened.entry.bits for opened in batch}
        rows = [(opened.entry.path, -1, "", "new", opened.boxes) for opened in batch]
        dataset = Dataset(
            name=self.settings.dataset,
            **{fact: self.data[fact] for fact in ("kind", "evidence", "metric")},
            classes=tuple(self.data["classes"]),
            size=self.size,
            table=pd.DataFrame(rows, columns=["image", "label", "domain", "split", "boxes"]),
            read_image=lambda name: read_upright(folder / name, bits[name]),
            read_mask=lambda name: read_mask(folder / masks[name]) if masks[name] else None,
            content="",
            has_eval_splits=False,
            stored={"images": pixels},
        )
        return Batches(self.settings, dataset, self.device).as_scored(np.arange(len(batch)))


def _with_its_own_copies(run: Run) -> Settings:
    """The run's settings, naming the code and the model's layout that it keeps, in place of the originals."""
    values = run.about["settings"]
    for part in (values.get("definition") or {"parts": ()})["parts"]:
        place, _, name = part["target"].rpartition(":")
        if place.endswith(".py"):
            part["target"] = f"{run.code_path(part['source']) / PureWindowsPath(place).name}:{name}"
    if run.model_path.exists() and not values["probe"]:
        values["model"] = f"{LOCAL}{run.model_path}"
    return Settings(**values)
