"""Timing a few real steps of a run, on a few of its images."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil
import torch

from tdlib import devices
from tdlib.data.dataset import Dataset
from tdlib.run import Prepared
from tdlib.settings import Settings
from tdlib.train.loop import Trainer
from tdlib.train.models import frozen_backbone
from tdlib.train.probe import CHUNK
from tdlib.train.scoring import outputs


class Throughput(NamedTuple):
    """What one kind of run takes, in seconds and bytes."""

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
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def decoding(dataset: Dataset, layer: str, workers: int) -> float:
    """Seconds an image."""
    rng = np.random.default_rng(0)
    return seconds(lambda: dataset.pixels.decode(layer, rng.choice(len(dataset.table), 32), workers), 3) / 32


def embedding(prepared: Prepared) -> tuple[float, int]:
    """The probe's seconds an image, and its number of features. Random weights are as fast as real ones."""
    settings, dataset = prepared.settings, prepared.dataset
    device = devices.choose_device(settings.device)
    backbone = frozen_backbone(settings.model, False, dataset.size, **settings.built).to(device)
    images = torch.from_numpy(dataset.images(dataset.examples(CHUNK))).to(device)
    return seconds(lambda: outputs(backbone, [images], settings.precision), 3) / CHUNK, backbone.width


def throughput(prepared: Prepared) -> Throughput:
    """On decoded images. Under `probe` it is the throughput once they are embedded."""
    settings, few = prepared.settings, _few(prepared.dataset, prepared.settings)
    network = "small_cnn" if settings.probe else settings.model
    changes = {"model": network, "pretrained": False, "compile": False, "batches_at_once": 1}
    trainer = Trainer(replace(prepared, settings=settings.model_copy(update=changes), dataset=few))
    model, steps = trainer.objective.model, range(1, 1000)
    trainer.collate = trainer.make_collate(trainer.objective.scored_model(1))  # It stands in for a teacher.
    trainer.objective.train()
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
    return Throughput(step, scoring, weights, memory, on_device)


def _few(dataset: Dataset, settings: Settings) -> Dataset:
    """A few batches' worth of training images from all domains, decoded."""
    known = dataset.table[dataset.table.split.isin(["train", "background"])].sample(frac=1, random_state=0)
    rows = known.groupby("domain").cumcount().sort_values(kind="stable").index[: 2 * settings.batch_size + 32]
    few = replace(
        dataset,
        table=known.loc[rows].reset_index(drop=True),
        unlabelled=dataset.unlabelled and _few(dataset.unlabelled, settings),
        has_eval_splits=False,
    )
    stored = {layer: few.pixels.read(layer, np.arange(len(rows)), 1) for layer in settings.spec.layers}
    return replace(few, stored=stored)
