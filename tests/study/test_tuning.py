import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

from tdlib.methods import METHODS
from tdlib.record import Run
from tdlib.settings import make_settings
from tdlib.study.params import read_study
from tdlib.study.plan import Plan
from tdlib.study.replicate import Replication
from tdlib.study.tuning import draw

DATASETS = {
    "cameras": "sim-cameras",
    "pathology": "sim-hospitals",
    "land": "sim-land",
    "satellite": "eurosat",
}
STUDY = {
    "datasets": {"sim-cameras": {"methods": ["erm"]}, "sim-hospitals": {"methods": ["dann"]}},
    **{"trials": 3, "seeds": 2, "steps": 4, "batch_size": 8, "evaluations": 2},
}
pytestmark = pytest.mark.usefixtures("slices", "no_page")


def test_the_draws_follow_table_2():
    trials = [draw(METHODS["mixup"].search["cameras"], trial) for trial in range(300)]
    assert kstest(np.log10([each["lr"] for each in trials]), "uniform", (-5, 3)).pvalue > 0.01
    assert kstest([each["p"] for each in trials], "uniform", (0.5, 0.4)).pvalue > 0.01
    assert {each["alpha"] for each in trials} == {0.2, 0.4}
    assert draw(METHODS["erm"].search["cameras"], 7)["lr"] == trials[7]["lr"]


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.search])
def test_every_draw_is_a_valid_setting(name):
    for kind, space in METHODS[name].search.items():
        values = draw(space, 0)
        settings = make_settings({"dataset": DATASETS[kind], "method": name, **values})
        assert {key: getattr(settings, key) for key in space} == values


def test_set_pins_a_setting():
    study = read_study("paper-iwildcam", overrides=["lr=1e-4"])
    assert set(next(each for each in study.configs if each.variant.method == "mixup").space) == {"p", "alpha"}


def plan(out, methods=None, **settings):
    return Plan(read_study(STUDY, methods, overrides=settings), out, notebooks=False)


def left(plan):
    return [task.role for task in plan.tasks() if not task.done]


def test_tuning_chooses_on_validation_and_replicate_uses_the_winner(tmp_path):
    assert Replication(plan(tmp_path)).tune()
    trials = pd.read_csv(tmp_path / "tuning.csv")
    erm, dann = (trials[trials.method == method] for method in ("erm", "dann"))
    logs = [pd.read_csv(tmp_path / "runs" / run / "log.csv") for run in erm.run]
    best = [log.query("split == 'val' and metric == 'macro_f1'").value.max() for log in logs]
    assert erm.value.tolist() == pytest.approx(best) and erm.winner.argmax() == best.index(max(best))
    assert set(dann.criterion) == {"domain_probe"} and dann.winner.argmax() == dann.value.argmin()
    runs = [task for task in plan(tmp_path).tasks() if task.role == "run"]
    assert {task.settings.lr for task in runs[:2]} == {erm.lr[erm.winner].item()}
    assert {task.settings.penalty for task in runs[2:]} == {dann.penalty[dann.winner].item()}
    assert [task.name for task in runs if task.done] == trials.run[trials.winner].tolist()


def test_tuning_one_method_keeps_the_trials_of_another(tmp_path):
    for method in ("erm", "dann", "erm"):
        Replication(plan(tmp_path, method)).tune()
    trials = pd.read_csv(tmp_path / "tuning.csv")
    assert trials.groupby("method").winner.agg(["size", "sum"]).values.tolist() == [[3, 1], [3, 1]]


def test_what_was_tuned_is_tuned_again_under_other_settings_and_never_runs_untuned(tmp_path):
    assert left(plan(tmp_path, "erm")) == ["run"] * 2
    Replication(plan(tmp_path, "erm")).tune()
    assert left(plan(tmp_path, "erm", steps=5)) == ["trial"] * 3 + ["run"] * 2


def test_trials_whose_runs_are_gone_keep_their_table(tmp_path):
    Replication(plan(tmp_path, "erm")).tune()
    before = (tmp_path / "tuning.csv").read_bytes()
    shutil.rmtree(tmp_path / "runs")
    Replication(plan(tmp_path, "erm", steps=1)).tune()
    assert (tmp_path / "tuning-kept.csv").read_bytes() == before


def test_a_method_is_added_to_a_tuned_study_of_which_only_the_records_are_left(tmp_path):
    Replication(plan(tmp_path, "erm")).tune()
    Replication(plan(tmp_path, "erm")).replicate()
    before = [pd.read_csv(tmp_path / name) for name in ("results.csv", "tuning.csv")]
    shutil.rmtree(tmp_path / "runs")
    assert left(plan(tmp_path, "erm")) == ["run"] * 2
    assert left(plan(tmp_path, "erm", select="last")) == ["trial"] * 3 + ["run"] * 2
    Replication(plan(tmp_path, "dann")).tune()
    Replication(plan(tmp_path, "dann")).replicate()
    for name, old in zip(("results.csv", "tuning.csv"), before, strict=True):
        new = pd.read_csv(tmp_path / name)
        assert set(new.method) == {"erm", "dann"}
        assert new.value[new.method == "erm"].tolist() == pytest.approx(old.value.tolist())


def test_a_winner_that_was_lost_stays_the_winner_whatever_it_scores_when_it_trains_again(
    tmp_path, monkeypatch
):
    Replication(plan(tmp_path, "erm")).tune()
    before = (tmp_path / "tuning.csv").read_bytes()
    shutil.rmtree(tmp_path / "runs")
    monkeypatch.setattr(Run, "scores", lambda run: pytest.fail("Its first score stands."))
    for _ in range(2):
        Replication(plan(tmp_path, "erm")).replicate()
    assert (tmp_path / "tuning.csv").read_bytes() == before and len(list(tmp_path.glob("runs/*"))) == 2


def test_scores_that_were_edited_in_the_table_do_not_overrule_the_trials(tmp_path):
    Replication(plan(tmp_path, "erm")).tune()
    trials = pd.read_csv(tmp_path / "tuning.csv")
    trials.assign(value=1.0 - trials.winner).to_csv(tmp_path / "tuning.csv", index=False)
    first = next(task for task in plan(tmp_path, "erm").tasks() if task.role == "run")
    assert first.name == trials.run[trials.winner].item()


def test_trials_that_an_earlier_format_kept_apart_still_count(tmp_path):
    Replication(plan(tmp_path, "erm")).tune()
    (tmp_path / "runs").rename(tmp_path / "tuning")
    (tmp_path / "tdlib-ledger.txt").unlink()
    assert left(plan(tmp_path, "erm")) == ["run"]
    Replication(plan(tmp_path, "erm")).replicate()
    assert len(list(tmp_path.glob("runs/*"))) == 1
    assert set(pd.read_csv(tmp_path / "results.csv").seed) == {0, 1}


def test_a_diverged_trial_has_failed_and_cannot_win(tmp_path):
    Replication(tuned := plan(tmp_path, "erm", trials=2)).tune()
    (tmp_path / "tuning.csv").unlink()
    search = tuned.search(tuned.study.configs[0], 0, tuning=True)
    run = search.runs[won := search.winner()]
    run.metadata_path.write_text(json.dumps(run.metadata | {"finished": False, "diverged": 2}))
    assert search.table().status[won] == "failed" and search.winner() == 1 - won
