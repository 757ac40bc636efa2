"""Time training at both papers' sizes, beside the authors' manner in float32.

It reports images a second, and the share of that time in which the loop waits for a batch. Both sides train
the paper's model with its targeted augmentation. The baseline is fed by a DataLoader, and tdlib by its store.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import timm
import torch
from baseline import Baseline
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from workloads import WORKLOADS, stored, write_files

from tdlib import devices
from tdlib.data import Dataset
from tdlib.errors import InputError
from tdlib.run import prepare
from tdlib.settings import Settings
from tdlib.train.loop import Trainer

Side = tuple[Iterator[Any], Callable[[Any, int], object], str]
"""The batches, a step on one of them, and the precision."""


def ours(settings: Settings, dataset: Dataset) -> Side:
    trainer = Trainer(prepare(settings, dataset))
    torch.backends.cudnn.benchmark = True  # As tdlib sets it in a long run.
    return trainer.batches_for(range(1, settings.steps + 1)), trainer.step, trainer.precision


def theirs(settings: Settings, dataset: Dataset) -> Side:
    device = devices.choose_device(settings.device)
    model = timm.create_model(settings.model, num_classes=len(dataset.classes)).to(device)
    if settings.optimizer == "sgd":
        optimizer: torch.optim.Optimizer = torch.optim.SGD(
            model.parameters(), settings.lr, settings.momentum, weight_decay=settings.weight_decay
        )
    else:
        optimizer = torch.optim.Adam(model.parameters(), settings.lr)
    rows = np.random.default_rng(0).choice(dataset.rows("train"), settings.steps * settings.batch_size)
    loader = DataLoader(
        rows.tolist(),
        settings.batch_size,
        collate_fn=Baseline(settings, dataset),
        num_workers=settings.workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if settings.workers else None,
    )

    def step(batch: list[torch.Tensor], _: int) -> None:
        images, targets = (each.to(device, non_blocking=True) for each in batch)
        optimizer.zero_grad()
        cross_entropy(model(images), targets).backward()
        optimizer.step()

    return iter(loader), step, "float32"


def measure(side: Side, settings: Settings, warm_up: int, clock: Callable[[], float]) -> dict[str, Any]:
    """A GPU may be busy while the loop waits, so there the share of waiting is an upper bound."""
    (batches, step, precision), device = side, devices.choose_device(settings.device)

    def finished() -> float:
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return clock()

    for number in range(1, warm_up + 1):
        step(next(batches), number)
    start, waited = finished(), 0.0
    for number in range(warm_up + 1, settings.steps + 1):
        asked = clock()
        batch = next(batches)
        waited += clock() - asked
        step(batch, number)
    taken, images = finished() - start, (settings.steps - warm_up) * settings.batch_size
    return {"precision": precision, "images_a_second": images / taken, "waiting": waited / taken}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, help="timed steps: 100 on a GPU and 2 on a CPU")
    parser.add_argument(
        "--batch-size", type=int, help="the papers' 168 and 24 on a GPU, and a sixth on a CPU"
    )
    parser.add_argument("--workers", type=int, default=4, help="the baseline's loading processes")
    parser.add_argument("--compile", action="store_true", help="tdlib trains through torch.compile")
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy CPU: one thread, no prefetching, and CPU time"
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        device = devices.choose_device("cpu" if options.cpu_time else options.device)
    except InputError as error:
        parser.error(str(error))
    warm_up, steps = (1, 2) if device.type == "cpu" else (20, 100)
    changes = {"device": str(device), "steps": warm_up + (options.steps or steps), "compile": options.compile}
    changes["workers"] = 0 if options.cpu_time else options.workers
    if options.cpu_time:
        torch.set_num_threads(1)
    clock = time.process_time if options.cpu_time else time.perf_counter
    torch.backends.cudnn.benchmark = True  # Both sides have it.

    rows = []
    for workload in WORKLOADS:
        usual = workload.training["batch_size"] // (6 if device.type == "cpu" else 1)
        settings = workload.settings(workload.targeted, batch_size=options.batch_size or usual, **changes)
        about = {"device": devices.describe(device), "model": settings.model, "size": workload.size}
        with TemporaryDirectory() as folder:
            files = write_files(workload, Path(folder))
            baseline = measure(theirs(settings, files), settings, warm_up, clock)
            tdlib = measure(ours(settings, stored(files, Path(folder))), settings, warm_up, clock)
        for side, found in {"baseline": baseline, "tdlib": tdlib}.items():
            ratio = found["images_a_second"] / baseline["images_a_second"]
            rows.append({**about, "batch": settings.batch_size, "side": side, **found, "ratio": ratio})
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format)
    print(json.dumps(rows) if options.json else table)


if __name__ == "__main__":
    main()
