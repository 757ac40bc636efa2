"""Choose a study's length of training on validation: train some of its methods for several lengths.

    python scripts/training_length.py real-cells 500 1000 2000 --data DIR --out outputs/lengths

It trains the first fold with the study's untuned settings, and writes `STUDY.csv`, which holds no test score.
A length is enough if doubling it moves no method's mean by more than the deviation between its seeds.
"""

import argparse
from pathlib import Path

import pandas as pd

from tdlib.data import load_dataset
from tdlib.files import write_table
from tdlib.study.params import Config, read_study
from tdlib.train import train


def validation_scores(config: Config, lengths: list[int], data: Path | None, out: Path) -> pd.DataFrame:
    """A length is in the study's own unit, steps or epochs. A decay by epoch still ends where it did."""
    usual, dataset, rows = config.settings(), load_dataset(config.dataset, data), []
    for length in lengths:
        by_epochs = usual.epochs and {"epochs": length, "lr_decay": usual.lr_decay ** (usual.epochs / length)}
        for seed in range(config.seeds):
            settings = config.settings(seed=seed, **by_epochs or {"steps": length})
            scores = train(settings, dataset, out / "runs").scores()
            value = scores.set_index(["split", "metric"]).value["val", dataset.metric]
            rows.append({"method": usual.method, "length": length, "seed": seed, "val": value})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("lengths", nargs="+", type=int)
    parser.add_argument("--methods", default="erm,randaugment")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("outputs/lengths"))
    given = parser.parse_args()
    study = read_study(given.study, given.methods, given.seeds)
    firsts = {config.key[:2]: config for config in reversed(study.configs) if config.wanted}
    table = pd.concat(
        validation_scores(each, given.lengths, given.data, given.out) for each in firsts.values()
    )
    write_table(given.out / f"{study.name}.csv", table)
    print((100 * table.groupby(["method", "length"]).val.agg(["mean", "std"])).round(1))


if __name__ == "__main__":
    main()
