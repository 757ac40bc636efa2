"""`format-1/` is a study as the first release stored it. It never changes, and every release must open it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tdlib.cli import predict, report
from tdlib.data import load_dataset
from tdlib.errors import InputError
from tdlib.study import run_study

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(STORED, tmp_path / "study")


def test_its_params_name_the_same_run(study):
    (run,) = study.glob("runs/*")
    run_study(study / "params.yaml", out=study)
    assert list(study.glob("runs/*")) == [run]
    assert (run / "run.json").read_bytes() == (STORED / "runs" / run.name / "run.json").read_bytes()


@pytest.mark.parametrize("with_runs", [True, False])
def test_its_report_is_rebuilt(study, with_runs):
    if not with_runs:
        shutil.rmtree(study / "runs")
    report(study)
    for name in ("results.csv", "claims.csv"):
        stored = pd.read_csv(STORED / name).drop(columns="note", errors="ignore")
        rebuilt = pd.read_csv(study / name)[stored.columns]
        if "claim" in stored:  # A later release may know more claims, which these runs cannot judge.
            known = rebuilt.claim.isin(stored.claim)
            assert set(rebuilt.verdict[~known]) <= {"not run"}
            rebuilt = rebuilt[known].reset_index(drop=True)
        pd.testing.assert_frame_equal(rebuilt, stored)


def test_its_weights_predict_as_they_did(study, tmp_path):
    (run,) = study.glob("runs/*")
    stored, tissue = pd.read_csv(run / "predictions" / "step-1.csv").head(8), load_dataset("sim-hospitals")
    (tmp_path / "new").mkdir()
    for number, name in enumerate(stored.image):
        tissue.read_image(name).save(tmp_path / "new" / f"{number}.png")
    predict(run, tmp_path / "new", tmp_path / "labels.csv")
    assert pd.read_csv(tmp_path / "labels.csv").confidence.tolist() == pytest.approx(
        stored.confidence.tolist(), abs=3e-4
    )


def test_a_newer_format_is_refused_by_name(study):
    (path,) = study.glob("runs/*/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99, which needs a newer tdlib"):
        report(study)
