"""Labelling new images with a finished run."""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from tqdm import tqdm

from tdlib.backbones import IMAGENET, LOCAL, Scale
from tdlib.data.boxes import Box
from tdlib.data.dataset import Dataset, Pixels
from tdlib.data.images import read_mask, read_upright
from tdlib.data.own.check import printable
from tdlib.data.own.formats import read_listing
from tdlib.data.own.listing import Entry, Listing
from tdlib.data.own.verify import THREADS
from tdlib.errors import InputError
from tdlib.files import as_text, replacing
from tdlib.record import Run
from tdlib.settings import Settings
from tdlib.tensors import send
from tdlib.train import devices
from tdlib.train.batches import Batches
from tdlib.train.models import Classifier, Normalise, ProbeHead, frozen_backbone
from tdlib.train.scoring import outputs

_BATCH_PIXELS = 2**20
_HEADER = ["path", "label", "confidence"]


class _Opened(NamedTuple):
    entry: Entry
    pixels: Pixels
    boxes: list[Box]


class _Labeller:
    """A run's model at the checkpoint that its study reports, on this machine's best device."""

    def __init__(self, run: Run) -> None:
        if not run.about_path.is_file():
            raise InputError(f"{run.folder} holds no run.json. Give one of the folders in a study's runs/.")
        try:
            if not run.finished:
                raise InputError(f"{run.folder} has not finished training. Run its study again.")
            self.settings, self.data = _with_its_own_copies(run), run.about["data"]
            self.method, self.size = self.settings.spec, tuple(self.data["size"])
            self.model = self._load(load_file(run.weights_path(run.picks[run.rule()])), run)
        except InputError:
            raise
        except (OSError, SafetensorError, RuntimeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The run in {run.folder} is damaged or incomplete: {error}") from None
        self.device = devices.choose_device("auto")
        self.precision = devices.choose_precision(self.settings.precision, self.device)
        self.model.to(self.device).eval()

    def _load(self, weights: dict[str, Tensor], run: Run) -> nn.Module:
        settings, classes = self.settings, len(self.data["classes"])
        if settings.probe:
            head = ProbeHead(weights["centre"][None], classes, "featurizer.0.weight" in weights)
            head.load_state_dict(weights)
            backbone = frozen_backbone(settings.model, settings.pretrained, self.size)
            return nn.Sequential(backbone.normalise, backbone.featurizer, head)
        model = Classifier(settings.model, False, self.size, classes)
        model.load_state_dict(weights)
        # Format 1 records no scale, and always used ImageNet's.
        model.normalise = Normalise(Scale(**run.about.get("input_scale", IMAGENET._asdict())))
        return model

    def open(self, folder: Path, entry: Entry) -> _Opened | str:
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

    def label(self, folder: Path, batch: list[_Opened]) -> list[tuple[str, str, float]]:
        scores = outputs(self.model, [self._inputs(folder, batch)], self.precision).softmax(1)
        return [
            (opened.entry.path, self.data["classes"][row.argmax()], round(float(row.max()), 4))
            for opened, row in zip(batch, scores.numpy(), strict=True)
        ]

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


def predict_files(run_dir: Path, images: Path, out: Path) -> list[str]:
    """Write `path, label, confidence`, a batch at a time, and return what could not be labelled."""
    run = Run(Path(run_dir))
    labeller, listing, out = _Labeller(run), read_listing(Path(images), labelled=False), Path(out)
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out names a file that ends in .csv, and {out} is not one.")
    if out.exists() and any(out.samefile(file) for file in [*listing.files, run.log_path]):
        raise InputError(f"{out} is one of the inputs. Give --out another name.")
    if out.exists() and not _holds_only_predictions(out):
        raise InputError(f"{out} exists, and is not a file of predictions. Give --out another name.")
    if labeller.method.at_evaluation and {"foregrounds", "boxes"}.intersection(labeller.method.needs):
        _need_foregrounds(listing, labeller.method.title)
    for note in [*listing.warnings, *listing.faults]:
        _say(note)

    failed, entries = list(listing.faults), listing.entries
    step = max(1, _BATCH_PIXELS // (labeller.size[0] * labeller.size[1]))
    with (
        replacing(out) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ThreadPoolExecutor(THREADS) as pool,
        tqdm(desc="Labelling", total=len(entries), unit="image") as bar,
    ):
        writer = csv.writer(file)
        writer.writerow(_HEADER)
        for start in range(0, len(entries), step):
            some = entries[start : start + step]
            opened = list(pool.map(lambda entry: labeller.open(listing.folder, entry), some))
            for entry, each in zip(some, opened, strict=True):
                if isinstance(each, str):
                    failed.append(entry.path or entry.where)
                    _say(f"Not labelled: {each}")
            if batch := [each for each in opened if isinstance(each, _Opened)]:
                labelled = labeller.label(listing.folder, batch)
                writer.writerows((as_text(path), as_text(label), sure) for path, label, sure in labelled)
            bar.update(len(some))
    _say(f"Labelled {len(entries) + len(listing.faults) - len(failed):,} of {len(entries):,} images: {out}")
    return failed


def _holds_only_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).strip() in (b"", ",".join(_HEADER).encode())


def _need_foregrounds(listing: Listing, title: str) -> None:
    bare = [entry.path for entry in listing.entries if not (entry.boxes or entry.mask)]
    if len(bare) == len(listing.entries) and not listing.detected:
        raise InputError(
            f"{title} needs to know where the animals are, and these images have no boxes or masks. "
            "Give a manifest that has them, or put MegaDetector's JSON in the images' folder."
        )
    listing.warn(f"Images with no box or mask, which {title} treats as frames with no detection", bare)


def _say(line: str) -> None:
    tqdm.write(printable(line), file=sys.stderr)
