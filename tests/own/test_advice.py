"""The advice, from made-up records. Validation chooses, and test only says how the choice did."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import records, steady
from sklearn.metrics import f1_score

from tdlib.own.advice import advise, choose
from tdlib.report.runs_page import anchor


@pytest.mark.parametrize(
    ("test", "seeds", "words"),
    [
        (0.7, 3, "a gain of 20.0 points (95% interval +19.5 to +20.5), which is unlikely to be chance"),
        (0.503, 3, "a gain of 0.3 points (95% interval −0.2 to +0.8), which may be chance"),
        (0.3, 3, "a loss of 20.0 points (95% interval −20.5 to −19.5), which is unlikely to be chance"),
        (0.3, 1, "a loss of 20.0 points, but how sure that is cannot be said"),
    ],
)
@pytest.mark.parametrize(("val", "opening"), [(0.6, "Use Stain jitter."), (0.4, "Use ERM.")])
def test_validation_decides_whatever_test_says_and_the_gain_is_told(test, seeds, words, val, opening):
    methods = {"erm": steady(0.5, seeds=seeds), "stain_jitter": steady(test, val=val, seeds=seeds, wobble=2)}
    said = advise(records(methods, "pathology"))
    assert said[0] == opening and words in said[1 if val > 0.5 else 3]
    assert f"has {test if val > 0.5 else 0.5:.1%} accuracy" in said[1]


@pytest.mark.parametrize("seed", range(5))
def test_scrambling_test_changes_no_choice(seed):
    rng = np.random.default_rng(seed)
    validation = {name: rng.random((3, 3)) for name in ("erm", "flip", "crop")}

    def chosen():
        scores = records(
            {name: {"val": val, "test": rng.random((3, 3))} for name, val in validation.items()}, folds=3
        )
        choice = choose(scores, scores.variants)
        return choice.final, choice.by_fold, scores.best_run(choice.final)

    assert chosen() == chosen()


def test_what_is_scored_is_each_fold_s_own_choice():
    erm = {"val": [[0.5, 0.5, 0.5]], "test": [[0.5, 0.5, 0.5]]}
    flip = {"val": [[0.6, 0.6, 0.1]], "test": [[0.6, 0.6, 0.9]]}
    said = advise(records({"erm": erm, "flip": flip}, folds=3))
    assert (
        said[0] == "Use Flip." and "Flip / Flip / ERM" in said[2] and "choice has 56.7% accuracy" in said[1]
    )


@pytest.mark.parametrize("splits", [["test"], ["id_val", "test"]])
def test_with_no_validation_domains_copy_paste_is_no_default(splits):
    methods = {
        "copy_paste_same_y": {"test": [[0.9]], "id_val": [[0.6]]},
        "erm": {"test": [[0.5]], "id_val": [[0.7]]},
    }
    assert (
        advise(records({name: {s: each[s] for s in splits} for name, each in methods.items()}))[0]
        == "Use ERM."
    )


@pytest.mark.parametrize(("domains", "where"), [(3, "At the 3 hospitals held out"), (12, "At new hospitals")])
def test_only_ten_domains_or_more_speak_of_new_ones(domains, where):
    gains = np.linspace(0.6, 0.7, domains)
    said = advise(
        records({"erm": steady(np.full(domains, 0.5)), "stain_jitter": steady(gains, 0.6)}, "pathology")
    )
    assert said[1].startswith(where) and f"positive at {domains} of {domains}" in said[1]
    assert ("fewer than ten" in said[-1]) == (domains < 10)


def test_guessing_knows_only_how_common_each_label_is_in_training():
    rng, shares = np.random.default_rng(0), np.array([0.05, 0.15, 0.5, 0.3])
    census = pd.DataFrame({"split": "train", "domain": "a", "label": range(4), "n": 100 * shares, "fold": 0})
    scores = records({"erm": steady(0.001)}, metric="macro_f1")
    rare = scores.confusion.assign(label=1, prediction=0, n=100)
    said = advise(replace(scores, confusion=pd.concat([scores.confusion, rare]), census=census))[0]
    truth = np.repeat([0, 1], [500_000, 100_000])
    expected = f1_score(truth, rng.choice(4, len(truth), p=shares), labels=[0, 1], average="macro")
    assert float(re.search(r"scores ([\d.]+)%", said)[1]) == pytest.approx(100 * expected, abs=0.2)


@pytest.mark.parametrize(("accuracy", "opening"), [(0.1, "No model is recommended."), (0.9, "Use ERM.")])
def test_a_model_that_only_guesses_is_not_recommended(accuracy, opening):
    scores = records({"erm": steady(accuracy)})
    rare = scores.confusion.assign(label=1, prediction=1, n=100)
    said = advise(replace(scores, confusion=pd.concat([scores.confusion, rare])))
    assert said[0].startswith(opening) and said[2] == "It is the only method that was run."
    assert ("guessing, which scores 83.3% accuracy" in said[0]) == (accuracy < 0.5)


@pytest.mark.parametrize(("test", "warns"), [(0.3, True), (0.7, False)])
def test_a_choice_that_loses_on_test_says_so(test, warns):
    said = advise(records({"erm": steady(0.5), "flip": steady(test, val=0.6)}))
    assert said[0] == "Use Flip." and ("Test does not bear that out." in said[2]) == warns


def test_folds_that_choose_different_rivals_of_erm_get_one_score_and_a_place_among_the_runs():
    vals = {"erm": [0.1, 0.9, 0.1], "flip": [0.6, 0.6, 0.2], "mixup": [0.2, 0.2, 0.6]}
    scores = records(
        {name: {"val": [val], "test": [[0.5, 0.6, 0.7]]} for name, val in vals.items()}, "images", folds=3
    )
    assert scores.featured.by_fold and " ".join(advise(scores)).count("each fold’s choice") == 1
    shown = {*scores.leading, *scores.variants}
    assert len({anchor(scores, each) for each in shown}) == len(shown) == 4
