"""The three metrics, against scikit-learn and `wilds`."""

import numpy as np
import pandas as pd
import pytest
import torch
import wilds_layouts as layouts
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from tdlib.analyse import accuracy, macro_f1, worst_region_accuracy
from tdlib.metrics import auroc, resampled, score


def predictions(seed, count=300):
    rng = np.random.default_rng(seed)
    true = rng.geometric(0.3, count)
    guessed = np.where(rng.random(count) < 0.6, true, rng.integers(30, size=count))
    regions = rng.choice(["Africa", "Asia", "Oceania", "Other"], count, p=[0.2, 0.7, 0.05, 0.05])
    domains = rng.integers(6, size=count)
    return pd.DataFrame({"label": true, "prediction": guessed, "region": regions, "domain": domains, "n": 1})


@pytest.mark.parametrize("seed", range(5))
def test_against_scikit_learn(seed):
    rows = predictions(seed)
    true, guessed = rows.label, rows.prediction
    by_region = [
        accuracy_score(g.label, g.prediction) for name, g in rows.groupby("region") if name != "Other"
    ]
    assert accuracy(true, guessed) == pytest.approx(accuracy_score(true, guessed))
    assert macro_f1(true, guessed) == pytest.approx(
        f1_score(true, guessed, average="macro", labels=true.unique())
    )
    assert worst_region_accuracy(true, guessed, rows.region) == pytest.approx(min(by_region))


def test_real_iwildcam_predictions(samples, tmp_path, monkeypatch):
    rows = pd.read_csv(samples / "wilds-excerpts/iwildcam-predictions.csv")
    layouts.iwildcam(tmp_path)
    official = layouts.official("iwildcam", tmp_path, monkeypatch)
    theirs, _ = official.eval(torch.tensor(rows.y_pred.tolist()), torch.tensor(rows.y_true.tolist()), None)
    assert macro_f1(rows.y_true, rows.y_pred) == pytest.approx(0.258879, abs=1e-6)
    assert macro_f1(rows.y_true, rows.y_pred) == pytest.approx(theirs["F1-macro_all"])
    assert accuracy(rows.y_true, rows.y_pred) == pytest.approx(theirs["acc_avg"])
    assert f1_score(rows.y_true, rows.y_pred, average="macro") == pytest.approx(0.241620, abs=1e-6)


def test_a_class_that_is_only_predicted_is_left_out():
    assert macro_f1([0, 0, 1, 1], [0, 2, 1, 1]) == pytest.approx((2 / 3 + 1) / 2)


def test_the_region_other_is_never_the_worst():
    assert worst_region_accuracy([1, 1, 1, 1], [0, 1, 0, 1], ["Other", "Asia", "Asia", "Africa"]) == 0.5


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "worst_region_accuracy"])
def test_a_draw_of_domains_scores_as_their_repeated_rows(metric):
    rows, draws = predictions(0), pd.DataFrame([[1, 1, 1, 1, 1, 1], [0, 3, 0, 2, 1, 0], [6, 0, 0, 0, 0, 0]])
    repeated = [rows.loc[rows.index.repeat(draw[rows.domain])] for draw in draws.to_numpy()]
    assert resampled(metric, rows, draws) == pytest.approx([score(metric, each) for each in repeated])


@pytest.mark.parametrize(("true", "guessed"), [([], []), ([0, 1], [0]), ([[0]], [[0]])])
def test_labels_that_do_not_pair_are_refused(true, guessed):
    with pytest.raises(ValueError, match="one length"):
        macro_f1(true, guessed)


@pytest.mark.parametrize("seed", range(5))
def test_auroc_is_scikit_learns_over_the_classes_present(seed):
    rng = np.random.default_rng(seed)
    true, chances = rng.choice([0, 1, 3], 60), rng.dirichlet(np.ones(4), 60).round(1)
    expected = np.mean([roc_auc_score(true == label, chances[:, label]) for label in (0, 1, 3)])
    assert auroc(true, chances) == pytest.approx(expected)


def test_auroc_ignores_a_shifted_threshold_and_needs_two_classes():
    tumour = np.array([0.01, 0.02, 0.03, 0.04])
    assert auroc([0, 0, 1, 1], np.stack([1 - tumour, tumour], axis=1)) == 1
    assert np.isnan(auroc([1, 1], [[0.5, 0.5], [0.2, 0.8]]))
