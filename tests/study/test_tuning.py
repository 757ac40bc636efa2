import json

import numpy as np
import pytest
from scipy.stats import kstest

from tdlib.methods import METHODS
from tdlib.settings import make_settings
from tdlib.study.params import read_study
from tdlib.study.plan import Planner
from tdlib.study.tuning import Search, draw, space_of
from tdlib.train import train

DATASETS = {"cameras": "sim-cameras", "pathology": "sim-hospitals"}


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
    assert set(space_of(next(arm for arm in study.arms if arm.method == "mixup"), study)) == {"p", "alpha"}


def test_a_diverged_trial_has_failed_and_cannot_win(tmp_path):
    study, planner = (
        read_study("quick", overrides=["trials=2", "steps=2", "size=16"]),
        Planner(tmp_path, None),
    )
    search = Search(study.arms[0], 0, study, planner)
    assert search.winner() is None
    for task in search.tasks:
        train(task.settings, search.dataset, tmp_path / "tuning").notebook_path.touch()
    won = search.table().winner.argmax()
    run = search.tasks[won].run
    run.about_path.write_text(json.dumps(run.about | {"finished": False, "diverged": 2}))
    assert search.table().status[won] == "failed" and search.winner() == search.values[1 - won]
