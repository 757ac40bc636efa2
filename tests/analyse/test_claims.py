from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import records, steady

from tdlib.analyse import colours
from tdlib.analyse.advice import advise
from tdlib.analyse.claims import CLAIMS, judge

BASELINES = ("erm", "randaugment", "cutout", "mixup", "cutmix", "lisa", "cdan")


def judged(scores):
    return judge(scores).set_index("claim")


def cameras(**changes):
    methods = {name: steady(0.3 + n / 100, id_test=0.6 + n / 100) for n, name in enumerate(BASELINES)}
    return records(methods | {"copy_paste_same_y": steady(0.5, wobble=2)} | changes)


def test_the_best_baseline_is_chosen_on_validation():
    claim = judged(cameras(cutout=steady(0.4, val=0.7), mixup=steady(0.9))).loc["copy-paste-best"]
    assert (claim.estimate, claim.verdict) == (pytest.approx(0.1), "supported") and "Cutout" in claim.note


def test_a_claim_that_lacks_a_method_is_not_run():
    claims = judged(records({"erm": steady(0.3), "copy_paste_same_y": steady(0.5, id_test=0.7, wobble=2)}))
    assert claims.verdict["copy-paste-id"] == "contradicted"
    assert set(claims.verdict.drop("copy-paste-id")) == {"not run"} and len(CLAIMS) == 13


@pytest.mark.parametrize(
    ("inside", "outside", "verdict"),
    [
        (0.7, 0.4, "supported"),
        (0.8, 0.4, "inconclusive"),
        (0.9, 0.4, "contradicted"),
        (0.8, 0.6, "contradicted"),
    ],
)
def test_invariance_costs_needs_both_intervals(inside, outside, verdict):
    claims = judged(cameras(lisa=steady(outside, val=0.6, id_test=inside)))
    assert claims.verdict["invariance-costs"] == verdict


def test_the_ablations_and_the_line():
    claims = judged(cameras(copy_paste_all=steady(0.45), foreground_only=steady(0.7)))
    assert claims.estimate[["same-y-beats-all", "background-helps"]].tolist() == pytest.approx([0.05, -0.2])
    high = judged(cameras(copy_paste_same_y=steady(0.5, id_test=0.62))).loc["effective-robustness"]
    assert (high.estimate, high.verdict) == (pytest.approx(0.18, abs=0.005), "supported")


def test_selection_claims_compare_rules_on_test():
    metric = "worst_region_accuracy"
    rules = {
        f"val:{metric}": steady(0.4, val=0.6, wobble=3),
        "val:accuracy": steady(0.5),
        f"val:{metric}@epoch": steady(0.3),
    }
    methods = {("erm", "batch 64", rule): scores for rule, scores in rules.items()}
    methods["erm", "+ higher lr", f"val:{metric}"] = steady(0.45)
    curves = [("erm-batch 64-0-0", step, step == 2, "val", metric, 0.5) for step in (1, 2)]
    claims = judged(records(methods, "land", metric, curves=curves))
    assert claims.estimate.to_dict() == pytest.approx(
        {"select-per-metric": -0.1, "validate-often": 0.1, "small-batch": 0.05}
    )
    assert (
        claims.verdict["select-per-metric"] == "contradicted" and "+10.0" in claims.note["select-per-metric"]
    )
    assert judged(records(methods, "land", metric, curves=curves[1:])).verdict["validate-often"] == "not run"


@pytest.mark.parametrize(
    ("checkpoints", "noise", "verdict"),
    [(200, 30, "supported"), (20, 0.1, "contradicted"), (18, 1, "not run")],
)
def test_the_correlation_is_of_the_second_half(checkpoints, noise, verdict):
    rng, curves, z = np.random.default_rng(0), [], []
    for seed in range(3):
        val = rng.normal(size=checkpoints) + 100 * (np.arange(checkpoints) >= checkpoints // 2)
        test = val + noise * rng.normal(size=checkpoints)
        z.append(np.arctanh(np.corrcoef(val[checkpoints // 2 :], test[checkpoints // 2 :])[0, 1]))
        for split, values in {"val": val, "test": test}.items():
            curves += [
                (f"erm-default-{seed}-0", n + 1, False, split, "accuracy", x) for n, x in enumerate(values)
            ]
    claim = judged(records({"erm": steady(0.3)}, curves=curves)).loc["weak-val-test"]
    assert claim.verdict == verdict
    assert verdict == "not run" or claim.estimate == pytest.approx(np.tanh(np.mean(z)), abs=1e-5)


@pytest.mark.parametrize(("seen", "verdict"), [([1, 5, 20], "supported"), ([1, 6, 20], "contradicted")])
def test_few_labels_is_a_count(seen, verdict):
    census = pd.DataFrame(
        [(camera, label) for camera, n in enumerate(seen) for label in range(n)], columns=["domain", "label"]
    )
    scores = replace(records({"erm": steady(0.3)}), census=census, classes=list("abcdefghijklmnopqrst"))
    assert judged(scores).loc["few-labels", ["estimate", "verdict"]].tolist() == [seen[1], verdict]
    assert judged(replace(scores, evidence="simulated")).verdict["few-labels"] == "by construction"


@pytest.mark.parametrize(
    ("gap", "slides", "verdict"), [(0.2, 5, "supported"), (-0.2, 5, "contradicted"), (0.2, 1, "inconclusive")]
)
def test_colour_flips_resamples_slides(gap, slides, verdict):
    rows = [("train", "t", 0, 10, 4.0), ("train", "t", 1, 10, 6.0)]
    for slide in range(slides):
        rows += [
            ("test", f"s{slide}", 0, 10, 10 * (0.5 + gap + slide / 100)),
            ("test", f"s{slide}", 1, 10, 5.0),
        ]
    found = colours.flip(pd.DataFrame(rows, columns=["split", "group", "label", "n", "total"]))
    assert found.estimate == pytest.approx(-gap - (slides - 1) / 200) and found.verdict(below=0) == verdict


@pytest.mark.parametrize(
    ("jitter", "opening"),
    [
        (steady(0.7, val=0.6, wobble=2), "Use Stain jitter."),
        (steady(0.5, val=0.6, wobble=2), "Use Stain jitter, though its gain is not certain."),
        (steady(0.3, val=0.6, wobble=2), "Use plain training (ERM)."),
        (steady(0.9, val=0.4, wobble=2), "Use plain training (ERM)."),
    ],
)
def test_advice_goes_by_validation_and_says_how_sure_it_is(jitter, opening):
    advice = advise(records({"erm": steady(0.5), "stain_jitter": jitter}, "pathology"))
    assert advice.sentences[0] == opening and "95% interval" in advice.sentences[2]
    assert advice.run == f"{advice.row.method}-default-2-0"


@pytest.mark.parametrize(("accuracy", "warned"), [(0.1, True), (0.9, False)])
def test_advice_warns_of_a_model_that_only_guesses(accuracy, warned):
    scores = records({"erm": steady(accuracy)})
    rare = scores.confusion.assign(label=1, prediction=1, n=100)
    advice = advise(replace(scores, confusion=pd.concat([scores.confusion, rare])))
    assert ("guessing, which scores 83.3% accuracy" in advice.sentences[0]) == warned
    assert advice.sentences[1] == "It is the only method that was run."
