"""Timing the parts of a run on a few of its images, with the machine as busy as the study will make it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from statistics import median
from threading import Event
from typing import NamedTuple, cast

import numpy as np
import psutil
import torch

from tdlib.data.dataset import Dataset
from tdlib.data.pixels import CHANNELS
from tdlib.needs import seen_by
from tdlib.settings import Settings
from tdlib.study.warm_kernel import Slot
from tdlib.train import devices
from tdlib.train.loop import Trainer
from tdlib.train.models import Classifier, frozen_backbone
from tdlib.train.probe import CHUNK
from tdlib.train.scoring import outputs


class Pace(NamedTuple):
    """What one kind of run takes, in seconds and bytes."""

    start: float
    step: float
    scored_image: float
    weights: int
    memory: int
    device_memory: int


def seconds(work: Callable[[], object], most: int = 9) -> float:
    """The median, after a first try that warms up. Slow work is repeated less often."""
    work()
    times: list[float] = []
    while len(times) < most and sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


@contextmanager
def as_busy_as(slots: list[Slot]) -> Iterator[None]:
    """Take one job's threads, and load the other jobs' cores. Two busy cores are often not twice one."""
    usual, over = torch.get_num_threads(), Event()

    def load() -> None:
        torch.set_num_threads(slots[0].threads)
        square = torch.ones(512, 512)
        while not over.is_set():
            square @ square

    torch.set_num_threads(slots[0].threads)
    with ThreadPoolExecutor(len(slots)) as pool:
        for _ in (slot for slot in slots[1:] if not slot.gpu):
            pool.submit(load)
        try:
            yield
        finally:
            over.set()
            torch.set_num_threads(usual)


def decoding(dataset: Dataset, layer: str, workers: int) -> float:
    """Seconds an image."""
    rng = np.random.default_rng(0)
    return seconds(lambda: dataset.pixels.decode(layer, rng.choice(len(dataset.table), 32), workers), 3) / 32


def embedding(settings: Settings, dataset: Dataset) -> tuple[float, int]:
    """The probe's seconds an image, and its number of features. Random weights are as fast as real ones."""
    device = devices.choose_device(settings.device)
    backbone = frozen_backbone(settings.model, False, dataset.size).to(device)
    images = torch.from_numpy(dataset.images(dataset.examples(CHUNK))).to(device)
    precision = devices.choose_precision(settings.precision, device)
    return seconds(lambda: outputs(backbone, [images], precision), 3) / CHUNK, backbone.width


def pace(settings: Settings, dataset: Dataset) -> Pace:
    """On a few batches' worth of decoded images. Under `probe` it is the pace once they are embedded."""
    changes = {"pretrained": False, "compile": False} | ({"model": "small_cnn"} if settings.probe else {})
    few, before = _few(seen_by(settings, dataset), settings), time.perf_counter()
    trainer = Trainer(settings.model_copy(update=changes), few)
    start, model = 0 if settings.probe else time.perf_counter() - before, trainer.objective.model
    if settings.pretrained and not settings.probe:
        cast(Classifier, model).freeze(settings.frozen)
    teacher = trainer.objective.scored_model(1) if settings.spec.pretrain_stage == "teacher" else None
    trainer.feed = trainer.make_feed(teacher)
    trainer.objective.train()
    steps = range(1, 1000)
    batches = zip(trainer.batches_for(steps), steps, strict=True)
    step = seconds(lambda: trainer.step(*next(batches)).item())

    with devices.autocast(trainer.device, trainer.precision):
        loss = trainer.objective.loss(*next(batches))  # What the backward pass needs is now in memory.
    memory = psutil.Process().memory_info().rss
    del loss
    (images,) = trainer.batches.for_scoring(np.resize(few.rows("train"), trainer.batches.scoring_size))
    scoring = seconds(lambda: outputs(model.eval(), [images], trainer.precision), 2) / len(images)
    weights = sum(each.nbytes for each in model.state_dict().values())
    on_device = torch.cuda.max_memory_reserved(trainer.device) if trainer.device.type == "cuda" else 0
    return Pace(start, step, scoring, weights, memory, on_device)


def _few(dataset: Dataset, settings: Settings) -> Dataset:
    known = dataset.table[dataset.table.split.isin(["train", "background"])].sample(frac=1, random_state=0)
    rows = known.groupby("domain").cumcount().sort_values(kind="stable").index[: 2 * settings.batch_size + 32]
    few = replace(
        dataset,
        table=known.loc[rows].reset_index(drop=True),
        unlabelled=dataset.unlabelled and _few(dataset.unlabelled, settings),
        has_eval_splits=False,
    )
    layers = [layer for layer in CHANNELS if layer in settings.spec.layers]
    return replace(few, stored={layer: few.pixels.read(layer, np.arange(len(rows)), 1) for layer in layers})
