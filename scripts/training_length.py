"""Choose a study's length of training on validation: train some of its methods for several lengths.

    python scripts/training_length.py real-cells 500 1000 2000 --data DIR

It trains the first fold with the study's untuned settings. After each run it adds a row, with no test score,
to outputs/published/lengths/STUDY.csv. Rows that are there already are not trained again.
`lengths.py` says which length is enough.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd
from lengths import LENGTHS, SEEDS, enough, summary

from tdlib.data import load_dataset
from tdlib.files import write_table
from tdlib.settings import Settings
from tdlib.study.params import Config, read_study
from tdlib.train import train

SCRATCH = Path(__file__).parents[1] / "outputs" / "lengths"


def of_length(config: Config, length: int, seed: int) -> Settings:
    """A length is in the study's own unit, steps or epochs. A decay by epoch still ends where it did."""
    usual = config.settings()
    by_epochs = usual.epochs and {"epochs": length, "lr_decay": usual.lr_decay ** (usual.epochs / length)}
    # No study's rule picks a checkpoint within an epoch, and scoring those can take longer than training.
    return config.settings(seed=seed, validate_every=None, **by_epochs or {"steps": length})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("lengths", nargs="+", type=int)
    parser.add_argument("--methods", default="erm,randaugment")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    study = read_study(given.study, given.methods, given.seeds)
    firsts = {config.key[1]: config for config in reversed(study.configs) if config.wanted}
    dataset = load_dataset(study.configs[0].dataset, given.data)
    path = LENGTHS / f"{study.name}.csv"
    rows = list(pd.read_csv(path).itertuples(index=False, name=None)) if path.exists() else []
    for length, seed, method in product(given.lengths, range(given.seeds), firsts):
        if (method, length, seed) not in [row[:3] for row in rows]:
            scores = train(of_length(firsts[method], length, seed), dataset, SCRATCH).scores()
            rows.append(
                (method, length, seed, scores.set_index(["split", "metric"]).value["val", dataset.metric])
            )
            write_table(path, pd.DataFrame(rows, columns=["method", "length", "seed", "val"]))
    table = summary(pd.read_csv(path))
    print(table.round(1), f"Enough: {enough(table) or 'none of these'}.", sep="\n")


if __name__ == "__main__":
    main()
