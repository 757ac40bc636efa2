"""From the sampler's rows to what an objective sees. Most methods take the rows' own images and labels."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import one_hot

from tdlib.augment.base import Flip
from tdlib.augment.random_view import LARGE, SMALL, random_views
from tdlib.backbones import configuration
from tdlib.data.dataset import Rows
from tdlib.settings import Settings
from tdlib.tensors import send
from tdlib.train.batches import Batch, Batches
from tdlib.train.models import Model
from tdlib.train.samplers import shuffled
from tdlib.train.schedule import Schedule
from tdlib.train.scoring import outputs

Collate = Callable[[list[Rows], int], Batch]
"""From a batch's rows, in parts, and its step."""


def labelled(batches: Batches, earlier: Model | None, precision: str) -> Collate:
    return batches.for_training


def pseudo_labelled(batches: Batches, teacher: Model | None, precision: str) -> Collate:
    """The labelled images, and then as many unlabelled ones with the teacher's labels."""
    if not (teacher and (dataset := batches.dataset.unlabelled)):  # A smoke test has no teacher.
        return batches.for_training
    settings = batches.settings.model_copy(update={"seed": batches.settings.seed + 2**32})  # Other draws.
    others, everything = batches.of(settings, dataset), dataset.rows("train")
    sample = shuffled(dataset, settings, Schedule(settings, len(everything)))
    rng, shown = np.random.default_rng([settings.seed, 7]), others.for_scoring(everything)
    weakly = shown if settings.probe else (Flip()(images, rng=rng) for images in shown)
    labels = outputs(teacher.to(batches.device).eval(), weakly, precision).argmax(dim=1).numpy()

    def collate(parts: list[Rows], step: int) -> Batch:
        (rows,) = sample(step)
        first, second = batches.for_training(parts, step), others.for_training([rows], step)
        guesses = one_hot(send(labels[rows], batches.device), len(dataset.classes)).float()
        pairs = (first.images, second.images), (first.targets, guesses), (first.domains, second.domains)
        images, targets, domains = map(torch.cat, pairs)
        return Batch(images, targets, domains, [len(first.images), len(rows)])

    return collate


def crops(batches: Batches, earlier: Model | None, precision: str) -> Collate:
    """Several views of each image. The batch has a part for each large one."""
    settings, small = batches.settings, small_size(batches.settings, batches.dataset.size)[::-1]

    def collate(parts: list[Rows], step: int) -> Batch:
        if settings.probe:  # Its views were embedded beforehand.
            return batches.for_training(parts * settings.hparam("crops"), step)
        (rows,), rng = parts, np.random.default_rng([settings.seed, 3, step])
        images, large, few = batches.plain(rows), settings.hparam("crops"), settings.hparam("small_crops")
        return Batch(
            random_views(images.repeat(large, 1, 1, 1), LARGE, images.shape[2:], rng),
            batches.targets(np.tile(rows, large)),
            send(batches.dataset.training_domains[np.tile(rows, large)], batches.device),
            [len(rows)] * large,
            random_views(images.repeat(few, 1, 1, 1), SMALL, small, rng) if few else None,
        )

    return collate


def small_size(settings: Settings, size: tuple[int, int]) -> tuple[int, int]:
    """As 96 pixels are to 448, and 32 at least. A model of one fixed size gets its small crops enlarged."""
    if configuration(settings.model).get("fixed_input_size"):
        return size
    share = min(max(96 / 448, 32 / min(size)), 1)
    return round(share * size[0]), round(share * size[1])
