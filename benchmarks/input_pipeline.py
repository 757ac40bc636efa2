"""Time the input pipeline, from files on disk to normalised batches, beside the authors' manner.

Every side runs on one CPU thread and is timed by the process's CPU time. The sides take turns on the same
rows, and each figure is the median over the rounds.
"""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from baseline import Baseline
from workloads import WORKLOADS, Workload, stored, write_files

from tdlib.data import Dataset
from tdlib.methods import METHODS
from tdlib.settings import Settings
from tdlib.train.batches import Batches
from tdlib.train.models import Normalise

Pipeline = Callable[[np.ndarray, int], object]


def ours(settings: Settings, dataset: Dataset) -> Pipeline:
    batches, normalise = Batches(settings, dataset, torch.device("cpu")), Normalise()
    return lambda rows, step: normalise(batches.for_training([rows], step).images)


def theirs(settings: Settings, dataset: Dataset) -> Pipeline:
    baseline = Baseline(settings, dataset)
    return lambda rows, step: baseline(rows.tolist())


def race(sides: dict[str, Pipeline], train: np.ndarray, batch_size: int, rounds: int) -> pd.DataFrame:
    """Milliseconds an image, for each side in each round. A first round warms them up and is dropped."""
    rng, times = np.random.default_rng(0), []
    for step in range(rounds + 1):
        rows, taken = rng.choice(train, batch_size, replace=False), {}
        for name in list(sides)[:: 1 if step % 2 else -1]:
            start = time.process_time()
            sides[name](rows, step)
            taken[name] = 1000 * (time.process_time() - start) / batch_size
        times.append(taken)
    return pd.DataFrame(times[1:])


def measure(workload: Workload, folder: Path, names: list[str], rounds: int) -> Iterator[dict[str, Any]]:
    files = write_files(workload, folder)
    start = time.process_time()
    store = stored(files, folder / "store")
    built = 1000 * (time.process_time() - start) / len(files.table)
    print(f"{workload.size} px: the store was built in {built:.2f} ms an image.", file=sys.stderr)
    for name in (name for name in names if METHODS[name].suits(files.kind)):
        settings = workload.settings(name, workers=0)
        sides = {
            "baseline": theirs(settings, files),
            "store": ours(settings, store),
            "streaming": ours(settings, files),
        }
        times = race(sides, files.rows("train"), settings.batch_size, rounds)
        yield {
            "method": name,
            "size": workload.size,
            **{f"{side}_ms": times[side].median() for side in sides},
            "ratio": (times.baseline / times.store).median(),
            "streaming_ratio": (times.baseline / times.streaming).median(),
        }


def main() -> None:
    timed = [name for name in METHODS if hasattr(Baseline, name)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only each augmentation's ratio, as JSON")
    parser.add_argument("--rounds", type=int, default=5, help="batches timed on each side")
    parser.add_argument("--methods", nargs="+", choices=timed, default=timed, metavar="METHOD")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if untimed := [name for name, method in METHODS.items() if method.augmentation and name not in timed]:
        print(f"Not timed, for want of a baseline: {', '.join(untimed)}.", file=sys.stderr)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)

    rows: list[dict[str, Any]] = []
    for workload in WORKLOADS:
        with TemporaryDirectory() as folder:
            rows += measure(workload, Path(folder), options.methods, options.rounds)
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format)
    print(table, file=sys.stderr if options.json else sys.stdout)
    if options.json:
        augmented = [row for row in rows if METHODS[row["method"]].augmentation]
        print(json.dumps([{key: row[key] for key in ("method", "size", "ratio")} for row in augmented]))


if __name__ == "__main__":
    main()
