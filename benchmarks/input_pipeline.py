"""Time the input pipeline, from files on disk to normalised batches, beside the authors' manner.

With `--peers`, time the augmentations alone, beside albumentations, kornia and torchvision.

Every side runs on one CPU thread and is timed by the process's CPU time. The sides take turns on the same
rows, and each figure is the median over the rounds.
"""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from baseline import Baseline
from workloads import WORKLOADS, Workload, stored, write_files

from tdlib.data import Dataset, load_dataset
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


def against_peers(workload: Workload, names: list[str], rounds: int) -> Iterator[dict[str, Any]]:
    import peers

    dataset = load_dataset(workload.simulator, size=(workload.size, workload.size))
    rows = dataset.rows("train")[: workload.training["batch_size"]]
    for name in (name for name in names if name in peers.OURS and METHODS[name].suits(dataset.kind)):
        sides = peers.sides(name, dataset.images(rows))
        times = race(
            {side: lambda *_, run=run: run() for side, run in sides.items()}, rows, len(rows), rounds
        )
        fastest = times.drop(columns="tdlib").median().idxmin()
        ratio = (times[fastest] / times.tdlib).median()
        yield {"method": name, "size": workload.size, "peer": fastest, "ratio": ratio} | {
            f"{side} (ms)": times[side].median() for side in sides
        }


def main() -> None:
    timed = [name for name in METHODS if hasattr(Baseline, name)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only each augmentation's ratio, as JSON")
    parser.add_argument("--rounds", type=int, help="batches timed on each side; 5, or 41 with --peers")
    parser.add_argument("--peers", action="store_true", help="compare with other libraries")
    parser.add_argument("--methods", nargs="+", choices=timed, default=timed, metavar="METHOD")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.peers and not all(map(find_spec, ["albumentations", "kornia"])):
        parser.error('--peers needs them installed: pip install ".[peers]"')
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)

    rows: list[dict[str, Any]] = []
    for workload in WORKLOADS:
        if options.peers:
            rows += against_peers(workload, options.methods, options.rounds or 41)
            continue
        with TemporaryDirectory() as folder:
            rows += measure(workload, Path(folder), options.methods, options.rounds or 5)
    table = pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.3g}".format)
    print(table, file=sys.stderr if options.json else sys.stdout)
    if options.json:
        augmented = [row for row in rows if METHODS[row["method"]].augmentation]
        keys = ["method", "size", *["peer"] * options.peers, "ratio"]
        print(json.dumps([{key: row[key] for key in keys} for row in augmented]))


if __name__ == "__main__":
    main()
