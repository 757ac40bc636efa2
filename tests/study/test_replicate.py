"""Whole studies, through the command line's own entry point and real kernels."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import wilds_layouts
from typer.testing import CliRunner

from tdlib.cli import app
from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.study import run_study
from tdlib.study.jobs import share
from tdlib.study.params import packaged

pytestmark = pytest.mark.slow
TINY = ["--set", "steps=6", "--set", "size=24"]
FEW = "datasets: [camelyon17]\nseeds: 1\nsize: 16\nbatch_size: 8\n"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick") / "a {study} of mine"
    result = command("replicate", "--methods", "erm,stain_jitter", "--seeds", 1, "--out", folder, *TINY)
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[-1].endswith(str(folder / "report.html"))
    return folder


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """A few dozen images, where a simulator would draw thousands."""
    wilds_layouts.camelyon17(folder := tmp_path_factory.mktemp("wilds"))
    return folder


@pytest.fixture
def copy(quick, tmp_path):
    return shutil.copytree(quick, tmp_path / "moved")


def test_a_study_writes_its_tables_and_each_runs_notebook(quick):
    results, claims = pd.read_csv(quick / "results.csv"), pd.read_csv(quick / "claims.csv")
    assert " ".join(results).startswith(
        "dataset method variant seed selected_by primary step split metric value"
    )
    primary = results[results.primary & (results.split == "test") & (results.metric == "accuracy")]
    primary = primary.merge(pd.read_csv(quick / "records" / "runs.csv"))
    assert len(primary) == 3 and primary.value.between(0, 1).all()
    assert set(primary.selected_by) == {"val:macro_f1", "val:accuracy"}
    for row in primary.itertuples():
        predictions = pd.read_csv(quick / "runs" / row.run / "predictions" / f"step-{row.step}.csv").query(
            "split == 'test'"
        )
        assert row.value == pytest.approx((predictions.label == predictions.prediction).mean())
        cells = nbformat.read(quick / "runs" / row.run / "notebook.ipynb", 4).cells
        (injected,) = (cell for cell in cells if "injected-parameters" in cell.metadata.tags)
        lesson = nbformat.read(packaged("notebooks") / f"{METHODS[row.method].notebook}.ipynb", 4).cells
        assert f"seed = {row.seed}\n" in injected.source
        assert [cell.source for cell in cells if cell is not injected] == [cell.source for cell in lesson]
    verdicts = claims.set_index(["claim", "dataset"]).verdict
    assert verdicts["stain-jitter-best", "sim-hospitals"] == "not run"
    assert (
        verdicts["colour-flips", "sim-hospitals"]
        == verdicts["few-labels", "sim-cameras"]
        == "by construction"
    )


def test_a_moved_studys_runs_are_skipped(copy, no_page):
    before, results = stamps(copy), (copy / "results.csv").read_text()
    assert (
        command("replicate", "--methods", "stain_jitter", "--seeds", 1, "--out", copy, *TINY).exit_code == 0
    )
    assert stamps(copy) == before and (copy / "results.csv").read_text() == results


def test_the_report_is_rebuilt_from_the_records_alone(copy):
    claims, results = ((copy / name).read_text() for name in ("claims.csv", "results.csv"))
    assert (copy / "figures" / "sim-cameras-gao-figure-1.png").exists()
    notebooks = re.findall(r'href="(runs/.*?)"', (copy / "runs.html").read_text())
    assert notebooks and {copy / each for each in notebooks} == set(copy.glob("runs/*/notebook.ipynb"))
    for name in ("runs", "store", "tables"):
        shutil.rmtree(copy / name)
    (copy / "runs").mkdir()
    (copy / "claims.csv").unlink()
    assert command("report", copy, "--no-images").exit_code == 0
    assert (copy / "claims.csv").read_text() == claims and (copy / "results.csv").read_text() == results
    assert not list(copy.glob("figures/*gao-figure-[12]*"))
    assert 'href="runs/' not in (page := (copy / "runs.html").read_text()) and "batch_size=" in page
    assert "Figure 1 of Gao" not in (page := (copy / "report.html").read_text()) and "Figure 3 of Gao" in page


def test_one_failed_run_is_named_and_counted_nowhere(patches, tmp_path):
    methods = "{erm: {variants: {wild: {lr: 1e30, optimizer: sgd}, calm: {}}}}"
    (tmp_path / "s.yaml").write_text(f"{FEW}steps: 6\nmethods: {methods}")
    result = command("replicate", tmp_path / "s.yaml", "--data", patches, "--out", tmp_path / "out")
    (failed,) = tmp_path.glob("out/runs/*/failed.ipynb")
    assert result.exit_code == 1 and str(failed) in result.stderr and "diverged" in result.stderr
    assert set(pd.read_csv(tmp_path / "out" / "results.csv").variant) == {"calm"}
    assert failed.parent.name in (tmp_path / "out" / "report.html").read_text()


def test_a_killed_study_resumes_while_a_second_command_waits(patches, tmp_path, no_page):
    (tmp_path / "s.yaml").write_text(f"{FEW}steps: 100\nmethods: [stain_jitter]")
    arguments = ["replicate", tmp_path / "s.yaml", "--data", patches]
    start = [Path(sys.executable).with_name("tdlib"), *arguments, "--out", tmp_path / "broken"]
    first = subprocess.Popen(
        start, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )
    try:
        while not list(tmp_path.glob("broken/runs/*/state.pt")):
            assert first.poll() is None
            time.sleep(0.02)
        os.killpg(first.pid, signal.SIGSTOP)
        second = subprocess.Popen(start, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert "Another command is working" in second.stderr.readline()
        assert not list(tmp_path.glob("broken/runs/*/notebook.ipynb"))
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    second.communicate()
    assert second.returncode == 0 and command(*arguments, "--out", tmp_path / "whole").exit_code == 0
    for pattern in ("results.csv", "runs/*/weights/step-100.safetensors"):
        broken, whole = (next((tmp_path / name).glob(pattern)).read_bytes() for name in ("broken", "whole"))
        assert broken == whole


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quik"], "Did you mean 'quick'"),
        (["--methods", "stain_jiter"], "Did you mean 'stain_jitter'"),
        (["real-cells", "--methods", "crop"], "suits crop"),
        (["--set", "sigmma=0.1"], "Did you mean 'sigma'"),
        (["--set", "steps"], "KEY=VALUE"),
        (["--set", "model=resnet81"], "Unknown model"),
        (["--set", "device=cuda:99"], "no device"),
        (["--executor", "slurn"], "Did you mean 'slurm'"),
        (["--jobs", "0"], "--jobs"),
        (["real-cameras"], "tdlib fetch cct-night"),
        (["camera-traps"], "--data"),
        (["--dry-run", "--set", "model=resnet81"], "Unknown model"),
        (["paper-iwildcam", "--dry-run", "--set", "model=local-dir:nowhere"], "Cannot read local-dir:"),
        (["real-cells", "--dry-run", "--data", "nowhere"], "no folder 'brca-m2c'"),
        (["--data", __file__], "camera-traps or histology"),
        (["--data", Path(__file__).parent], "reads no --data"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        command("replicate", *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_error_is_one_line_and_help_needs_no_torch(tdlib):
    result = tdlib("replicate", "quik")
    assert result.returncode == 1 and result.stderr == "Error: Unknown study 'quik'. Did you mean 'quick'?\n"
    imports = tdlib("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "replicate" in imports.stdout and "typer" in imports.stderr and "torch" not in imports.stderr


def test_jobs_share_the_cores_and_take_the_gpus_by_turns():
    assert share(3, 16, ["4", "7"]) == [(5, "4"), (5, "7"), (5, "4")]
    assert share(4, 2, []) == [(1, None)] * 4


@pytest.mark.parametrize(
    ("study", "layout"),
    [
        ("paper-iwildcam", "iwildcam"),
        ("paper-camelyon17", "camelyon17"),
        ("baselines-iwildcam", "iwildcam"),
        ("baselines-fmow", "fmow"),
    ],
)
def test_a_papers_study_runs_on_the_official_layout(study, layout, tmp_path):
    getattr(wilds_layouts, layout)(tmp_path)
    small = {"steps": 3, "size": 16, "batch_size": 16, "model": "small_cnn", "pretrained": False, "trials": 1}
    run_study(study, data=tmp_path, out=tmp_path / "out", seeds=1, **small)
    options = [f"--set={key}={value}" for key, value in small.items()]
    arguments = ["replicate", study, "--data", tmp_path, "--out", tmp_path / "out", "--seeds", 1, *options]
    listed = json.loads(command(*arguments, "--dry-run", "--json").stdout)
    assert {run["run"] for run in listed} == set(pd.read_csv(tmp_path / "out/records/runs.csv").run)
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert set(results.method) == {run["method"] for run in listed} and set(results.evidence) == {"wilds"}
    assert command("export", tmp_path / "out").exit_code == 0
    assert list(tmp_path.glob(f"out/leaderboard/*/{layout}_split:test_seed:0_epoch:best_pred.csv"))


def test_the_winning_trials_notebook_is_the_first_seeds(patches, tmp_path, no_page):
    (tmp_path / "s.yaml").write_text(FEW + "steps: 2\nmethods: {erm: {search: {lr: [0.1, 0.01]}}}")
    arguments = [tmp_path / "s.yaml", "--data", patches, "--out", tmp_path / "out"]
    assert command("tune", *arguments).exit_code == 0
    trained = stamps(tmp_path / "out")
    assert len(list(tmp_path.glob("out/runs/*/notebook.ipynb"))) == 2
    assert command("replicate", *arguments).exit_code == 0 and stamps(tmp_path / "out") == trained


def test_redirected_output_is_utf_8_whatever_the_code_page(tdlib):
    result = tdlib("report", "--σ", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert "--σ" in result.stderr
