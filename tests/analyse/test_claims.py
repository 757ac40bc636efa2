import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import records, steady
from scipy.signal import detrend
from sklearn.metrics import f1_score

from tdlib.analyse import colours
from tdlib.analyse.claims import CLAIMS, judge, readable
from tdlib.own.advice import advise
from tdlib.report.answer import answer

EITHER = "Use Stain jitter or plain training (ERM): test did not bear out its lead on validation."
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
    assert set(claims.verdict.drop("copy-paste-id")) == {"not run"} and len(CLAIMS) == 14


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
    verdicts = judged(records(methods, "land", metric, curves=curves[1:])).verdict
    assert set(verdicts[["validate-often", "select-per-metric"]]) == {"not run"}


@pytest.mark.parametrize(
    ("checkpoints", "noise", "verdict"),
    [(200, 30, "supported"), (20, 0.1, "contradicted"), (18, 1, "not run")],
)
def test_the_correlation_is_of_the_second_half_less_its_trend(checkpoints, noise, verdict):
    rng, curves, z = np.random.default_rng(0), [], []
    for seed in range(3):
        val = rng.normal(size=checkpoints) + 100 * (np.arange(checkpoints) >= checkpoints // 2)
        test = val + noise * rng.normal(size=checkpoints)
        val, test = (each + 50 * np.arange(checkpoints) for each in (val, test))  # Both rise with training.
        z.append(
            np.arctanh(np.corrcoef(detrend([val, test], bp=checkpoints // 2)[:, checkpoints // 2 :])[0, 1])
        )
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
        (steady(0.503, val=0.6, wobble=2), "Use Stain jitter, though its gain is not certain."),
        (steady(0.497, val=0.6, wobble=2), EITHER),
        (steady(0.5, val=0.6, wobble=2), EITHER),
        (steady(0.3, val=0.6, wobble=2), "Use plain training (ERM)."),
        (steady(0.9, val=0.4, wobble=2), "Use plain training (ERM)."),
    ],
)
def test_advice_goes_by_validation_and_says_how_sure_it_is(jitter, opening):
    advice = advise(records({"erm": steady(0.5), "stain_jitter": jitter}, "pathology"))
    assert advice.sentences[0] == opening and "95% interval" in advice.sentences[2]
    assert advice.run == f"{advice.row.method}-default-2-0"


def test_guessing_knows_only_how_common_each_label_is_in_training():
    rng, shares = np.random.default_rng(0), np.array([0.05, 0.15, 0.5, 0.3])
    census = pd.DataFrame({"split": "train", "domain": "a", "label": range(4), "n": 100 * shares, "fold": 0})
    scores = records({"erm": steady(0.001)}, metric="macro_f1")
    rare = scores.confusion.assign(label=1, prediction=0, n=100)
    said = advise(replace(scores, confusion=pd.concat([scores.confusion, rare]), census=census)).sentences[0]
    truth = np.repeat([0, 1], [500_000, 100_000])
    expected = f1_score(truth, rng.choice(4, len(truth), p=shares), labels=[0, 1], average="macro")
    assert float(re.search(r"scores ([\d.]+)%", said)[1]) == pytest.approx(100 * expected, abs=0.2)


@pytest.mark.parametrize(("accuracy", "warned"), [(0.1, True), (0.9, False)])
def test_advice_warns_of_a_model_that_only_guesses(accuracy, warned):
    scores = records({"erm": steady(accuracy)})
    rare = scores.confusion.assign(label=1, prediction=1, n=100)
    advice = advise(replace(scores, confusion=pd.concat([scores.confusion, rare])))
    assert ("guessing, which scores 83.3% accuracy" in advice.sentences[0]) == warned
    assert advice.sentences[1] == "It is the only method that was run."


@pytest.mark.parametrize(
    ("test", "seeds", "words"),
    [
        (0.7, 3, "a gain of 20.0 points (95% interval +19.5 to +20.5), which is unlikely to be chance"),
        (0.503, 3, "a gain of 0.3 points (95% interval −0.2 to +0.8), which may be chance"),
        (0.5, 3, "no change (95% interval −0.5 to +0.5), which may be chance"),
        (0.497, 3, "a loss of 0.3 points (95% interval −0.8 to +0.2), which may be chance"),
        (0.3, 3, "a loss of 20.0 points (95% interval −20.5 to −19.5), which is unlikely to be chance"),
        (0.3, 1, "a loss of 20.0 points, but how sure that is cannot be said"),
    ],
)
def test_the_advice_and_the_answer_word_each_sign_and_verdict(test, seeds, words):
    methods = {"erm": steady(0.5, seeds=seeds), "stain_jitter": steady(test, val=0.6, seeds=seeds, wobble=2)}
    scores = records(methods, "pathology")
    said = advise(scores).sentences
    assert words in said[2] and words in answer(scores)[0]
    assert test > 0.5 or "gain" not in " ".join(said)


def test_a_headline_claim_that_is_not_run_still_shows_the_gain_beside_its_control():
    methods = {"erm": steady(0.5), "colour_jitter": steady(0.6), "stain_jitter": steady(0.705, wobble=2)}
    claim = readable(judge(records(methods, "pathology"))).set_index("claim").loc["stain-jitter-best"]
    assert claim.verdict == "not run" and claim.shown
    assert "Against ERM: +20.5" in claim.note and "Against Colour jitter: +10.5" in claim.note


@pytest.mark.parametrize(
    ("by_seed", "by_domain", "words"),
    [
        (0.05, 0, "does not rule out a gain of the paper's size, 1.8 points. More seeds"),
        (0.001, 0.01, "It rules out a gain of the paper's size, 1.8 points. More cameras"),
    ],
)
def test_an_inconclusive_verdict_says_what_it_rules_out_and_what_would_help(by_seed, by_domain, words):
    gaps = by_seed * np.array([[-1], [0], [1]]) + by_domain * np.resize([-1, 1], 12)
    methods = {"copy_paste_same_y": {"test": 0.5 + gaps}, "copy_paste_all": {"test": np.full((3, 12), 0.5)}}
    assert words in judged(records(methods)).note["same-y-beats-all"]


def test_small_batch_shows_both_sides_work_and_a_control_with_equal_steps():
    scores = {"batch 64": 0.3, "+ higher lr": 0.4, "batch 64, equal steps": 0.42}
    made = records({("erm", name, "last"): steady(score) for name, score in scores.items()}, "land")
    steps = made.runs.variant.map(dict(zip(scores, [280, 880, 880], strict=True)))
    made = replace(
        made,
        runs=made.runs.assign(
            steps=steps, images=steps * np.where(made.runs.variant == "+ higher lr", 20, 64)
        ),
    )
    assert (
        judged(made)
        .note["small-batch"]
        .startswith(
            "The variant '+ higher lr' takes 880 steps on 17,600 images. "
            "The variant 'batch 64' takes 280 steps on 17,920 images. "
            "Against batch 64 with as many steps (880 steps on 56,320 images): −2.0."
        )
    )


def test_among_methods_that_differ_by_noise_the_chosen_one_gains_nothing_on_test():
    """Each method is lucky at some domains. One fold's validation domain is the next fold's test domain."""
    rng, gains, leaky = np.random.default_rng(0), [], []
    for _ in range(40):
        luck = {name: 0.5 + rng.normal(0, 0.05, (1, 3)) for name in BASELINES[:5]}
        scores = records({name: {"test": x, "val": np.roll(x, 1)} for name, x in luck.items()}, folds=3)
        average = np.mean(list(luck.values()))
        gains.append(scores.by_seed(scores.best(scores.rows)).mean() - average)
        leaky.append(max(map(np.mean, luck.values())) - average)
    assert abs(np.mean(gains)) < 0.01 < 0.025 < np.mean(leaky)


def test_the_advice_reports_the_folds_own_choices():
    erm = {"val": [[0.5, 0.5, 0.5]], "test": [[0.5, 0.5, 0.5]]}
    flip = {"val": [[0.9, 0.6, 0.1]], "test": [[0.1, 0.9, 0.6]]}
    advice = advise(records({"erm": erm, "flip": flip}, folds=3))
    assert "Flip / Flip / ERM" in advice.sentences[1] and "choice has 50.0%" in advice.sentences[2]
