"""The one table of a study's runs, and the order in which they are handed out."""

from collections import Counter

import pytest
from small_runs import small

from tdlib.study import run_study
from tdlib.study.dry_run import dry_run
from tdlib.study.jobs import Queue
from tdlib.study.params import read_study
from tdlib.study.plan import Plan
from tdlib.train import train

STUDY = {"datasets": ["sim-hospitals"], "steps": 2, "seeds": 2, "evaluations": 1, "batch_size": 8}
pytestmark = pytest.mark.usefixtures("slices", "no_page")


def plan(out, methods, **settings):
    return Plan(read_study(STUDY | settings, methods), out, notebooks=False)


def test_the_dry_run_lists_every_folder_that_the_study_makes(tmp_path):
    methods = {"noisy_student": {}, "swav": {}, "flip": {"search": {"lr": [0.1, 0.2]}}}
    before = dry_run(plan(tmp_path, methods, refit=True))
    assert Counter((row["role"], row["status"]) for row in before.rows) == {
        ("stage", "to run"): 2 + 1 + 1,  # Two teachers, one pretraining, and the final model's teacher.
        ("run", "to run"): 4,
        ("trial", "to run"): 2,
        ("run", "untuned"): 2,
        ("final", "to choose"): 1,
    }
    assert len(before.as_json()) == 6 and "4 stages: 4 to run." in before.text()
    run_study(STUDY, methods, out=tmp_path, refit=True)
    after = dry_run(plan(tmp_path, methods, refit=True)).rows
    assert {row["status"] for row in after} == {"finished"}
    assert {row["run"] for row in after} == {path.parent.name for path in tmp_path.glob("*/*/run.json")}


def test_runs_that_methods_and_seeds_leave_out_stay_while_their_settings_match(tmp_path):
    def reported(methods, **settings):
        run_study(STUDY | {"methods": ["erm", "stain_jitter"]}, methods, out=tmp_path, **settings)
        return Counter(row.method for row in plan(tmp_path, "erm").folder.entries)

    assert reported(None) == {"erm": 2, "stain_jitter": 2}
    assert reported("flip", seeds=1) == reported("erm", seeds=1) == {"erm": 2, "stain_jitter": 2, "flip": 1}
    assert reported("stain_jitter", seeds=1, sigma=0.05) == {"erm": 2, "stain_jitter": 1, "flip": 1}


def test_no_job_is_started_that_would_wait_for_anothers_stage(tmp_path):
    def started():
        return [(task.settings.method, task.settings.seed) for task in queue.take_ready()]

    tasks = plan(tmp_path, ["flip", "noisy_student", "swav", "erm"]).tasks()
    queue = Queue([task for task in tasks if task.role == "run"])
    assert started() == [("erm", 0), ("erm", 1), ("swav", 0), ("flip", 0), ("flip", 1)] and not started()
    for method, released in [("swav", ("swav", 1)), ("erm", ("noisy_student", 0))]:
        stage = next(task for task in tasks if task.role == "stage" and task.settings.method == method)
        train(stage.settings, small("sim-hospitals"), tmp_path / "runs")
        assert started() == [released]
    queue.running.clear()  # The second teacher has failed, so its student is to try.
    assert started() == [("noisy_student", 1)]
