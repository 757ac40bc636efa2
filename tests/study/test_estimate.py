"""`--estimate` counts the work that is left. Its times belong to the benchmarks."""

import json
from itertools import count

import pytest
from small_runs import small
from typer.testing import CliRunner

from tdlib.cli import app
from tdlib.study import run_study
from tdlib.study.estimate import estimate_study
from tdlib.study.params import read_study
from tdlib.study.plan import Plan
from tdlib.train.loop import Trainer

STUDY = {"datasets": ["sim-hospitals"], "steps": 10, "seeds": 2, "evaluations": 2, "batch_size": 8}
pytestmark = pytest.mark.usefixtures("slices")


def estimate(folder, methods, **settings):
    return estimate_study(Plan(read_study(STUDY | settings, methods), folder, notebooks=False), 1, False)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The real work is done, but whatever is timed takes three seconds."""
    monkeypatch.setattr("tdlib.study.stopwatch.perf_counter", count(0, 3).__next__)


def test_a_few_real_steps_are_multiplied_out(tmp_path, monkeypatch):
    taken, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self, *rest: taken.append(self.settings) or step(self, *rest))
    found = estimate(tmp_path, ["erm", "flip"], steps=1000)
    assert [settings.method for settings in taken] == ["erm", "erm", "flip", "flip"]
    assert found.runs == 4 and found.seconds["training"] == 4 * 1000 * 3
    assert found.seconds["scoring"] == pytest.approx(4 * 2 * 20 * 3 / (2**19 // (32 * 16)))
    assert found.seconds["decoding"] == pytest.approx(len(small("sim-hospitals").table) * 3 / 32)
    assert not list(tmp_path.iterdir())


def test_it_counts_the_runs_that_the_study_then_trains_and_bounds_its_disk(tmp_path, no_page):
    methods = {"erm": {}, "flip": {"search": {"lr": [0.1, 0.2, 0.3]}}, "noisy_student": {}, "swav": {}}
    before = estimate(tmp_path, methods, steps=2)
    run_study(STUDY | {"steps": 2}, methods, out=tmp_path)
    assert before.runs == len(list(tmp_path.glob("runs/*"))) == 2 + (3 + 1) + 2 + (1 + 2)
    written = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) / 1e9
    assert written < before.disk_gb < 4 * written
    assert estimate(tmp_path, methods, steps=2).runs == 0


@pytest.mark.parametrize("probe", [False, True])
def test_every_kind_of_run_can_be_timed(probe, tmp_path):
    methods = ["copy_paste_same_y", "crop_and_frame", "cdan", "noisy_student", "swav"]
    found = estimate(tmp_path, methods, datasets=["sim-cameras"], probe=probe, seeds=1)
    assert found.runs == 5 + 2 and found.seconds["training"] == 7 * 10 * 3
    dataset = small("sim-cameras")
    at_least = 2 * len(dataset.table) + len(dataset.rows("train"))  # As they are, cropped, and pasted.
    assert found.seconds["embedding"] >= at_least * 3 / 32 if probe else found.seconds["embedding"] == 0


def test_the_command_prints_json_alone(tmp_path):
    arguments = ["replicate", "--methods", "erm", "--estimate", "--json", "--out", str(tmp_path / "out")]
    found = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert found["runs"] == 6 and found["hours"] == pytest.approx(sum(found["hours_by_part"].values()))
    assert found["hours_by_part"]["training"] * found["jobs"] == pytest.approx(3 * (400 + 200) * 3 / 3600)
    assert 0.1 < found["memory_gb"] < 100 and not (tmp_path / "out").exists()
