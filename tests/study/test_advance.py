"""A long study that passes from machine to machine as records alone."""

import shutil
from itertools import islice
from pathlib import Path

import box_source
import pandas as pd
import publish
import pytest
import retrained
from advance import UNFINISHED, FewAtOnce, RunByRun
from sklearn.metrics import f1_score

from tdlib.folder import StudyFolder
from tdlib.study import destination
from tdlib.study.params import read_study
from tdlib.study.plan import Plan
from tdlib.study.replicate import Replication
from tdlib.train import train
from tdlib.train.schedule import Schedule

ROOT = Path(__file__).parents[2]
STUDY = {
    **{"datasets": ["sim-hospitals"], "seeds": 2, "steps": 3, "batch_size": 8, "evaluations": 1},
    "methods": {"erm": {"search": {"lr": [1e-3, 1e-2]}}, "flip": None},
}


def records(folder):
    results = pd.read_csv(folder / "results.csv")
    return results.sort_values(["method", "seed", "selected_by", "split", "metric"], ignore_index=True)


@pytest.mark.usefixtures("slices", "no_page")
def test_losing_each_run_as_it_ends_gives_the_unbroken_study(tmp_path):
    Replication(Plan(read_study(STUDY), tmp_path / "whole", notebooks=False)).replicate()
    trained = []
    while next(RunByRun(Plan(read_study(STUDY), tmp_path / "moved", notebooks=False)).advance(), None):
        (run,) = tmp_path.glob("moved/runs/*/run.json")
        trained.append(run.parent.name)
        shutil.rmtree(tmp_path / "moved" / "runs")
    pd.testing.assert_frame_equal(records(tmp_path / "moved"), records(tmp_path / "whole"))
    assert len(set(trained)) == 5 and len(trained) <= 6  # A winning trial that was lost trains again.


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_several_notebooks_at_once_record_every_run_and_train_none_twice(tmp_path):
    replication = RunByRun(
        Plan(read_study(STUDY | {"methods": {"erm": STUDY["methods"]["erm"]}}), tmp_path), 2
    )
    ended = list(replication.advance())
    assert len(ended) == len({task.name for task in ended}) == 3
    assert all(task.run.notebook_path.exists() for task in ended)
    assert set(records(tmp_path).seed) == {0, 1} and set(replication.folder.trials.status) == {"finished"}
    assert not replication.left() and not list(replication.advance())


@pytest.mark.usefixtures("slices")
def test_a_free_job_gets_the_first_run_that_waits_for_no_trial_and_no_teacher(tmp_path):
    def started():
        return [(task.settings.method, task.role, task.settings.seed) for task in queue.take_ready()]

    students = {"variants": {"default": None, "gentler": {"teacher": "erm", "k": 1}}, "teacher": "erm"}
    methods = {"noisy_student": students, "flip": STUDY["methods"]["erm"]}
    plan = Plan(read_study(STUDY | {"seeds": 1, "methods": methods}), tmp_path, notebooks=False)
    queue = FewAtOnce(2)
    queue.replan(tasks := RunByRun(plan).left())
    assert started() == [("noisy_student", "run", 0), ("flip", "trial", 0)] and not started()
    queue.jobs = 9
    assert started() == [("flip", "trial", 0)]
    teacher = tasks[0].stages[0]
    train(teacher.settings, teacher.prepared.dataset, tmp_path / "runs")
    assert started() == [("noisy_student", "run", 0)] and not started()


@pytest.mark.usefixtures("slices", "no_page")
def test_a_run_that_fails_stops_the_study_and_keeps_the_records_so_far(tmp_path, monkeypatch):
    study = read_study(STUDY | {"seeds": 1, "methods": ["erm", "flip", "cutout"]})
    ended = RunByRun(Plan(study, tmp_path, notebooks=False)).advance()
    assert next(ended).settings.method == "erm"
    monkeypatch.setattr(Schedule, "rate", lambda *_: 1 / 0)
    with pytest.raises(SystemExit, match=r"^Failed: sim-hospitals-flip-[\w-]+$"):
        next(ended)
    assert set(records(tmp_path).method) == {"erm"} and not list(tmp_path.glob("runs/*cutout*"))


@pytest.mark.usefixtures("slices", "no_page")
def test_a_run_that_diverges_is_trained_once_and_the_study_goes_on(tmp_path):
    study = STUDY | {"seeds": 1, "methods": {"erm": {"lr": 1e30}, "flip": None}}
    replication = RunByRun(Plan(read_study(study), tmp_path, notebooks=False))
    trained = [(task.settings.method, task.run.diverged) for task in islice(replication.advance(), 3)]
    assert trained == [("erm", True), ("flip", False)]
    assert set(records(tmp_path).method) == {"flip"}


@pytest.mark.usefixtures("slices", "no_page")
def test_a_teacher_that_is_here_is_used_before_another_is_trained(tmp_path):
    students = {"variants": {"default": None, "gentler": {"teacher": "erm", "k": 1}}, "teacher": "erm"}
    study = read_study(STUDY | {"methods": {"noisy_student": students}})
    seeds = [task.settings.seed for task in RunByRun(Plan(study, tmp_path, notebooks=False)).advance()]
    assert seeds == [0, 0, 1, 1]


@pytest.mark.usefixtures("slices", "no_page")
def test_a_teacher_that_trains_again_on_other_hardware_changes_no_record(tmp_path, monkeypatch):
    erm = {"search": {"lr": [1e-3, 1e-2]}, "variants": {"default": None, "untuned": {"tune": False}}}
    methods = {"erm": erm, "noisy_student": None}
    study = STUDY | {"seeds": 1, "steps": 20, "lr": 1e-3, "methods": methods}
    first = RunByRun(Plan(read_study(study, "erm"), tmp_path, notebooks=False))
    assert len(list(first.advance())) == 2
    results, trials = records(tmp_path), first.folder.trials
    shutil.rmtree(tmp_path / "runs")

    monkeypatch.setattr(Schedule, "rate", lambda *_: 0)
    monkeypatch.setattr("tdlib.devices.describe", lambda _: "another")
    (student,) = RunByRun(Plan(read_study(study), tmp_path, notebooks=False)).advance()
    teacher = student.stages[0].run
    losses = first.folder.read_record("curves").query("metric == 'loss'").set_index("run").value
    assert abs(teacher.log.query("metric == 'loss'").value.item() - losses[teacher.folder.name]) > 1e-3
    pd.testing.assert_frame_equal(first.folder.trials, trials)
    pd.testing.assert_frame_equal(records(tmp_path).query("method == 'erm'"), results)

    (pair,) = retrained.pairs(first.folder).query("split == 'val'").itertuples()
    at_the_end = f"step == 20 and split == 'val' and metric == '{pair.metric}'"
    assert (pair.run, pair.device_again) == (teacher.folder.name, "another")
    assert pair.value_again == pytest.approx(teacher.log.query(at_the_end).value.item(), abs=1e-6)
    before = results.query(f"variant == 'untuned' and selected_by == 'last' and {at_the_end}")
    assert pair.value == pytest.approx(before.value.item(), abs=1e-6) and pair.value != pair.value_again


@pytest.mark.slow
def test_a_study_published_part_way_names_the_methods_and_variants_that_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "PUBLISHED", tmp_path / "published")
    tuned = STUDY["methods"]["erm"]
    both = tuned | {"variants": {"default": None, "longer": {"steps": 4}}}
    study = read_study(STUDY | {"seeds": 1, "methods": {"erm": both, "flip": tuned}})
    replication = RunByRun(Plan(study, tmp_path / "quick", notebooks=False))
    trained = [(task.settings.method, task.settings.steps) for task in islice(replication.advance(), 3)]
    assert trained == [("erm", 3), ("erm", 3), ("erm", 4)]
    published = StudyFolder(publish.publish(replication.folder))
    assert list(published.trials.method) == ["erm", "erm"]
    assert list(published.trials.variant) == ["default", "default"]
    page = (published.path / "report.html").read_text(encoding="utf-8")
    assert "The runs of ERM, longer and Flip are not finished" in page


@pytest.mark.usefixtures("slices", "no_page")
def test_a_method_that_has_run_in_only_some_folds_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "PUBLISHED", tmp_path / "published")
    study = read_study(STUDY | {"seeds": 1, "folds": 3, "methods": {"erm": STUDY["methods"]["erm"]}})
    replication = RunByRun(Plan(study, tmp_path / "quick", notebooks=False))
    assert len(list(islice(replication.advance(), 2))) == 2
    with pytest.raises(SystemExit, match="ERM in only some of the folds"):
        publish.publish(replication.folder)
    assert not publish.PUBLISHED.exists()


@pytest.mark.parametrize("folder", sorted(UNFINISHED.glob("*/study.json")), ids=lambda path: path.parent.name)
def test_the_records_under_way_are_of_the_runs_that_today_s_code_would_train(folder, samples):
    methods = {row["method"] for row in pd.read_csv(folder.parent / "records/runs.csv").to_dict("records")}
    plan = Plan(read_study(folder.parent.name, sorted(methods)), folder.parent, samples)
    assert plan.folder.recorded <= {task.name for task in plan.tasks()}
    destination.check(plan)


@pytest.mark.usefixtures("no_page")
def test_crop_s_gain_by_box_source_is_scikit_learn_s(samples, tmp_path):
    study = {"datasets": ["cct-night"], "methods": ["erm", "crop"], "seeds": 1, "steps": 8, "size": 16}
    plan = Plan(read_study(study | {"evaluations": 1, "store": "never"}), tmp_path, samples, notebooks=False)
    runs = [task.run for task in RunByRun(plan).advance()]
    manifest = pd.read_csv(samples / "cct-night" / "manifest.csv")
    by_people = manifest.filename[manifest.box_source == "gt"].str.replace("\\", "/")
    whole = [run.predictions(8).query("split == 'test'") for run in runs]
    shutil.rmtree(tmp_path / "runs")
    gains, table = box_source.gains(plan.folder).set_index("box_source"), box_source.table(plan.folder)
    for name, both in {"any": whole, "gt": [each.merge(by_people.rename("image")) for each in whole]}.items():
        erm, crop = (f1_score(t.label, t.prediction, labels=t.label.unique(), average="macro") for t in both)
        assert gains.estimate[name] == pytest.approx(crop - erm) and gains.frames[name] == len(both[0])
        row = f"| {box_source.SOURCES[name]} | {len(both[0])} | {100 * (crop - erm):+.1f}"
        assert row in table.replace("−", "-")
