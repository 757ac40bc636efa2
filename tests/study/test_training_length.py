"""The curves by which a study's length is chosen."""

import pandas as pd
import pytest
from training_length import record

from tdlib.study.params import read_study
from tdlib.study.plan import Plan
from tdlib.train import train

pytestmark = pytest.mark.usefixtures("slices")
STUDY = {"datasets": ["sim-hospitals"], "methods": ["erm"], "batch_size": 8}


def test_each_row_is_the_validation_score_of_a_run_of_that_length_and_is_trained_once(tmp_path):
    study, path = read_study(STUDY | {"epochs": 4, "lr_decay": 0.5}), tmp_path / "lengths.csv"
    record(Plan(study, tmp_path / "first", notebooks=False), [1], 2, path)
    record(plan := Plan(study, tmp_path / "second", notebooks=False), [1, 2], 2, path)
    assert len(list(tmp_path.glob("second/runs/*"))) == 2
    table, dataset = pd.read_csv(path), plan.dataset("sim-hospitals")
    assert list(table) == ["method", "length", "seed", "val"]
    assert list(zip(table.length, table.seed, strict=True)) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    alone = train(study.configs[0].settings(seed=1, epochs=2, lr_decay=0.25), dataset, tmp_path / "alone")
    assert (tmp_path / "second" / "runs" / alone.folder.name).exists()
    scores = alone.scores().set_index(["split", "metric"]).value
    assert table.val.iloc[-1] == pytest.approx(scores["val", dataset.metric])


def test_a_run_that_diverges_gets_no_row_and_the_others_do(tmp_path):
    study = read_study(STUDY | {"steps": 3, "methods": {"erm": {"lr": 1e30}, "flip": None}})
    with pytest.raises(SystemExit, match="Failed: sim-hospitals-erm"):
        record(Plan(study, tmp_path, notebooks=False), [3], 1, tmp_path / "lengths.csv")
    assert list(pd.read_csv(tmp_path / "lengths.csv").method) == ["flip"]
