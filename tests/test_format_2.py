"""`format-2/` is a study with a composed method, the probe and a final model. Every release must open it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tdlib.cli import predict, report
from tdlib.data import load_dataset
from tdlib.study import run_study

STORED = Path(__file__).with_name("format-2")


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(STORED, tmp_path / "study")


def test_its_params_name_the_same_runs(study):
    before = {path: path.read_bytes() for path in study.glob("*/*/run.json")}
    run_study(study / "params.yaml", out=study)
    assert {path: path.read_bytes() for path in study.glob("*/*/run.json")} == before and len(before) == 2


def test_its_report_is_rebuilt(study):
    report(study)
    stored = pd.read_csv(STORED / "results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(study / "results.csv")[stored.columns], stored)


def test_its_run_predicts_as_it_did_and_its_final_model_opens(study, tmp_path):
    (run,) = study.glob("runs/*")
    stored, tissue = pd.read_csv(run / "predictions" / "step-3.csv").head(8), load_dataset("sim-hospitals")
    (tmp_path / "new").mkdir()
    for number, name in enumerate(stored.image):
        tissue.read_image(name).save(tmp_path / "new" / f"{number}.png")
    predict(run, tmp_path / "new", out := tmp_path / "labels.csv")
    assert pd.read_csv(out).confidence.tolist() == pytest.approx(stored.confidence.tolist(), abs=2e-3)
    predict(study, tmp_path / "new", out)
    assert pd.read_csv(out).review.notna().sum() == 8
