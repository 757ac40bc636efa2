"""`--estimate` counts the work that is left. Its times belong to the benchmarks."""

import json

import pytest

from tdlib.study import stopwatch
from tdlib.study.estimate import estimate_study
from tdlib.study.params import read_study
from tdlib.study.plan import Planner
from tdlib.study.replicate import Replication
from tdlib.train import train

STUDY = {"datasets": ["sim-hospitals"], "size": 16, "steps": 10, "seeds": 2, "evaluations": 2}


def estimate(folder, methods, **settings):
    work = Replication(
        read_study(STUDY | settings, methods), Planner(folder, None, notebooks=False), 1, "local"
    )
    return work, estimate_study(work, tuning=False)


@pytest.fixture
def fixed_pace(monkeypatch):
    """A step takes a second, a scored image a millisecond, and nothing else any time."""
    monkeypatch.setattr(stopwatch, "pace", lambda *_: stopwatch.Pace(0, 1, 0.001, 10**6, 0, 0))
    monkeypatch.setattr(stopwatch, "seconds", lambda *_: 0)


def test_steps_and_scored_images_are_multiplied_out(fixed_pace, tmp_path):
    _, found = estimate(tmp_path, ["erm", "flip"])
    assert found.runs == 4 and found.seconds["training"] == 40
    assert found.seconds["scoring"] == pytest.approx(4 * 2 * 1280 * 0.001)
    assert not list(tmp_path.iterdir())


def test_trials_and_stages_count_once_and_finished_runs_not_at_all(fixed_pace, tmp_path):
    assert estimate(tmp_path, {"erm": {"search": {"lr": [0.1, 0.2, 0.3]}}})[1].runs == 3 + 1
    assert estimate(tmp_path, ["noisy_student", "swav"])[1].runs == 8
    work, shared = estimate(tmp_path, ["erm", "noisy_student"])
    (task,) = work.searches[0].first_tasks
    train(task.settings, work.planner.dataset(task.settings), task.run.folder.parent)
    assert (shared.runs, estimate(tmp_path, ["erm", "noisy_student"])[1].runs) == (4, 3)


@pytest.mark.slow
@pytest.mark.parametrize("probe", [False, True])
def test_every_kind_of_run_can_be_timed(probe, tmp_path):
    methods = ["copy_paste_same_y", "crop_and_frame", "cdan", "noisy_student", "swav"]
    _, found = estimate(tmp_path, methods, datasets=["sim-cameras"], probe=probe, batch_size=4)
    assert found.seconds["training"] > 0 and (found.seconds["embedding"] > 0) == probe


@pytest.mark.slow
def test_the_command_prints_json_alone(tdlib, tmp_path):
    done = tdlib("replicate", "quick", "--methods", "erm", "--estimate", "--json", "--out", tmp_path / "out")
    found = json.loads(done.stdout)
    assert (
        all(found[key] > 0 for key in ("hours", "disk_gb", "memory_gb")) and not (tmp_path / "out").exists()
    )
