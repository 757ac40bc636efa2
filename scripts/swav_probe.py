"""Record SwAV's loss and a probe on its features, by which docs/evidence.md chooses how long it pretrains.

    python scripts/swav_probe.py real-cells 600 1200 2400 --data DIR

It pretrains on the study's first fold for each number of steps. The probe is a logistic regression on the
training images' features, scored on validation. The row for 0 steps is the network before any pretraining.
The rows go to outputs/published/lengths/STUDY-swav.csv. Those that are there already are not trained again.
"""

import argparse
from math import log
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lengths import LENGTHS
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from training_length import SCRATCH

from tdlib.analyse import macro_f1
from tdlib.data import load_dataset
from tdlib.data.dataset import Dataset
from tdlib.files import write_table
from tdlib.run import prepare, split
from tdlib.study.params import read_study
from tdlib.train import train
from tdlib.train.models import Classifier
from tdlib.train.scoring import outputs


def probe(model: Classifier, dataset: Dataset) -> float:
    def features(rows: np.ndarray) -> np.ndarray:
        batches = (torch.from_numpy(dataset.images(some)) for some in np.array_split(rows, len(rows) // 32))
        return outputs(model.eval().features, batches, "float32").numpy()

    known, new, labels = dataset.rows("train"), dataset.rows("val"), dataset.table.label.to_numpy()
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return macro_f1(labels[new], linear.fit(features(known), labels[known]).predict(features(new)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("lengths", nargs="+", type=int)
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    study = read_study(given.study, "swav")
    (config,) = (each for each in study.configs if each.wanted)
    settings, dataset = config.settings(), load_dataset(config.dataset, given.data)
    fold = split(settings, dataset)
    torch.manual_seed(0)  # As the pretraining starts.
    model = Classifier(settings.model, settings.pretrained, fold.size, len(fold.classes))
    chance = log(settings.prototypes or 10 * len(fold.classes))
    if (path := LENGTHS / f"{study.name}-swav.csv").exists():
        rows = pd.read_csv(path).to_dict("records")
    else:
        rows = [{"steps": 0, "loss": np.nan, "chance": chance, "val": probe(model, fold)}]
    for steps in sorted(set(given.lengths) - {row["steps"] for row in rows}):
        stage, _ = prepare(config.settings(pretrain_steps=steps), dataset).stages
        run = train(stage.settings, dataset, SCRATCH)
        model.load_state_dict(load_file(run.init_checkpoint))
        loss = run.log.query("metric == 'loss'").value.iloc[-1]
        rows.append({"steps": steps, "loss": loss, "chance": chance, "val": probe(model, fold)})
        write_table(path, pd.DataFrame(rows))
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
