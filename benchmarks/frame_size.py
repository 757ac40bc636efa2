"""Choose the size of the frames in the study camera-traps, on the validation cameras of the real sample.

For each size it trains ERM as that study does, and prints macro-F1 on validation, and the CPU time that a
frame's features take. The study takes the smallest size that is within one point of the best.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tdlib.data import load_dataset
from tdlib.study.params import read_study
from tdlib.study.tuning import trials_of
from tdlib.train import train

SIZES = ["224x168", "280x210", "336x252", "378x280"]
FOLDS = SEEDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds cct-night")
    frames = load_dataset("cct-night", parser.parse_args().data)
    study = read_study("camera-traps", "erm")
    (erm,) = (config for config in study.configs if config.wanted)
    print("size     val macro-F1  by fold           CPU-seconds a frame")
    for size in SIZES:
        start, rows = time.process_time(), []
        with TemporaryDirectory() as out:
            for fold in range(FOLDS):
                for trial, values in enumerate(trials_of(erm, study.trials)):
                    for seed in range(SEEDS):
                        changes = {"size": size, "folds": FOLDS, "fold": fold, "seed": seed, **values}
                        settings = erm.settings(**changes).model_copy(update={"dataset": frames.name})
                        scores = train(settings, frames, out).scores().set_index(["split", "metric"]).value
                        rows.append({"fold": fold, "trial": trial, "val": 100 * scores["val", "macro_f1"]})
                        if len(rows) == 1:  # The first run computes every frame's features.
                            cost = (time.process_time() - start) / (frames.table.label >= 0).sum()
        best = pd.DataFrame(rows).groupby(["fold", "trial"]).val.mean().groupby("fold").max()
        print(f"{size}  {best.mean():12.1f}  {'  '.join(f'{x:.1f}' for x in best)}  {cost:.2f}", flush=True)


if __name__ == "__main__":
    main()
