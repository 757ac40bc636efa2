from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import records, steady
from scipy.signal import detrend

from tdlib.analyse import colours
from tdlib.analyse.claims import CLAIMS, judge, readable
from tdlib.report.answer import answer, headline

BASELINES = ("erm", "randaugment", "cutout", "mixup", "cutmix", "lisa", "cdan")


def judged(scores):
    return judge(scores).set_index("claim")


def cameras(**changes):
    methods = {name: steady(0.3 + n / 100, id_test=0.6 + n / 100) for n, name in enumerate(BASELINES)}
    return records(methods | {"copy_paste_same_y": steady(0.5, wobble=2)} | changes)


@pytest.mark.parametrize(
    ("changes", "estimate", "verdict"),
    [
        ({"cutout": steady(0.4, val=0.7)}, 0.1, "supported"),
        ({"cutout": steady(0.4, val=0.7), "lisa": steady(0.38, wobble=60)}, 0.1, "inconclusive"),
        ({"cutout": steady(0.4, val=0.7), "mixup": steady(0.9)}, -0.4, "inconclusive"),
        ({"cutout": steady(0.6, val=0.7), "mixup": steady(0.9)}, -0.4, "contradicted"),
    ],
)
def test_a_lead_must_hold_against_every_baseline_and_only_validations_choice_contradicts(
    changes, estimate, verdict
):
    claim = judged(cameras(**changes)).loc["copy-paste-best"]
    assert (claim.estimate, claim.verdict) == (pytest.approx(estimate), verdict)
    assert "validation's choice, Cutout" in claim.note
    assert ("No lead is shown over LISA." in claim.note) == ("lisa" in changes)


@pytest.mark.parametrize(
    ("control", "estimate", "verdict"), [(0.4, 0.1, "supported"), (0.5, 0, "inconclusive")]
)
def test_haze_must_beat_colour_jitter_too(control, estimate, verdict):
    methods = dict.fromkeys(BASELINES, steady(0.3)) | {"haze": steady(0.5, wobble=2)}
    assert judged(records(methods, "satellite")).verdict["haze-best"] == "not run"
    claims = readable(judge(records(methods | {"colour_jitter": steady(control)}, "satellite")))
    assert set(claims.claim) == {"haze-best", "small-batch", "select-per-metric", "validate-often"}
    claim = claims.set_index("claim").loc["haze-best"]
    assert (claim.estimate, claim.verdict) == (pytest.approx(estimate), verdict) and "ours" in claim.statement


@pytest.mark.parametrize(
    ("student", "swav", "verdict"),
    [
        (steady(0.4, val=0.7), steady(0.9), "supported"),
        (steady(0.504, val=0.7), steady(0.9), "supported"),  # A loss of under a point still matches.
        (steady(0.512, val=0.7), steady(0.9), "inconclusive"),
        (steady(0.6, val=0.7), steady(0.1), "contradicted"),
        (steady(0.9, val=0.4), steady(0.4, val=0.55), "supported"),
        (steady(0.4, val=0.55), steady(0.4, val=0.45), "no evidence"),
    ],
)
def test_beats_unlabelled_needs_a_rival_that_beats_its_own_control(student, swav, verdict):
    scores = cameras(noisy_student=student, swav=swav, randaugment=steady(0.3, val=0.6))
    claim = judged(scores).loc["beats-unlabelled"]
    assert claim.verdict == verdict.replace("no evidence", "inconclusive")
    assert ("Neither rival beats its own control" in claim.note) == (verdict == "no evidence")


@pytest.mark.parametrize(
    ("domains", "scope", "verdict", "words"),
    [
        (9, "these domains", "supported", "At the 9 hospitals held out"),
        (10, "new domains", "inconclusive", "At new hospitals"),
    ],
)
def test_a_gain_at_one_hospital_says_nothing_of_new_ones(domains, scope, verdict, words):
    gains = np.array([0.4, 0.01, 0.01, *[-0.01] * (domains - 3)])
    methods = {name: steady(np.full(domains, 0.5)) for name in [*BASELINES[:-1], "dann"]}
    scores = records(methods | {"stain_jitter": steady(0.5 + gains, wobble=2)}, "pathology")
    claims = readable(judge(scores)).set_index("claim")
    claim = claims.loc["stain-jitter-best"]
    assert (claim.scope, claim.verdict, claim.positive_at, claim.domains) == (scope, verdict, 3, domains)
    assert (
        claim.without_best_domain == pytest.approx(gains[1:].mean(), abs=1e-6) and "without d0" in claim.note
    )
    said = " ".join([*answer(scores, scores.featured), *claims.statement, *claims.note])
    assert said.startswith(words) and (" new " in said) == (scope == "new domains")


def test_iries_claims_go_by_seeds_alone_however_many_domains_there_are():
    gains, metric = np.resize([0.12, -0.1], 12), "worst_region_accuracy"
    ours, rest = steady(0.5 + gains, wobble=2), steady(np.full(12, 0.5))
    methods = {("erm", "batch 64", f"val:{metric}"): ours, ("erm", "+ higher lr", f"val:{metric}"): rest}
    methods |= {("erm", "batch 64", rule): rest for rule in ("val:accuracy", f"val:{metric}@epoch")}
    curves = [("erm-batch 64-0-0", step, step == 2, "val", metric, 0.5) for step in (1, 2)]
    scores = records(methods, "satellite", metric, curves=curves)
    claims = judged(scores).drop("haze-best")
    assert claims.verdict.tolist() == ["supported", "supported", "contradicted"]
    assert set(claims.scope) == {"these domains"} and set(claims.positive_at) == {6}
    assert scores.difference(*scores.variants).verdict() == "inconclusive"


def test_selecting_by_accuracy_is_no_claim_where_that_is_the_main_metric():
    curves = [("erm-default-0-0", step, True, "val", "accuracy", 0.5) for step in (1, 2)]
    claims = judged(records({("erm", "default", "val:accuracy"): steady(0.5)}, curves=curves))
    assert claims.verdict["select-per-metric"] == "not run"


def test_a_claim_that_lacks_a_method_is_not_run():
    claims = judged(records({"erm": steady(0.3), "copy_paste_same_y": steady(0.5, id_test=0.7, wobble=2)}))
    assert claims.verdict["copy-paste-id"] == "contradicted"
    assert set(claims.verdict.drop("copy-paste-id")) == {"not run"} and len(CLAIMS) == 15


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
    ).assign(split="train")
    scores = replace(records({"erm": steady(0.3)}), census=census, classes=list("abcdefghijklmnopqrst"))
    assert judged(scores).loc["few-labels", ["estimate", "verdict"]].tolist() == [seen[1], verdict]
    assert judged(replace(scores, evidence="simulated")).verdict["few-labels"] == "by construction"
    assert judged(replace(scores, census=census.assign(split="test"))).verdict["few-labels"] == "not run"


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
def test_the_answer_words_each_sign_and_verdict(test, seeds, words):
    methods = {"erm": steady(0.5, seeds=seeds), "stain_jitter": steady(test, val=0.6, seeds=seeds, wobble=2)}
    scores = records(methods, "pathology")
    said, short = answer(scores, scores.featured), headline(scores, scores.featured)
    assert words in said[0] and short.startswith("We cannot tell") == ("unlikely" not in words)
    assert ("does worse" in short) == (test == 0.3 and seeds == 3)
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
        gains.append(scores.by_seed(scores.best(scores.variants)).mean() - average)
        leaky.append(max(map(np.mean, luck.values())) - average)
    assert abs(np.mean(gains)) < 0.01 < 0.025 < np.mean(leaky)


def test_the_chosen_variant_is_the_one_that_most_folds_choose_whatever_test_says():
    erm = {"val": [[0.5, 0.5, 0.99]], "test": [[0.9, 0.9, 0.9]]}
    scores = records({"erm": erm, "flip": {"val": [[0.6, 0.7, 0.1]], "test": [[0.1, 0.1, 0.1]]}}, folds=3)
    assert scores.best(scores.variants).title == "Flip / Flip / ERM (one for each fold)"
    assert scores.best_run(scores.chosen) == ("flip-default-0-1", 1)


def test_the_papers_size_is_that_on_the_same_kind_of_images():
    rules = ["val:worst_region_accuracy", "val:worst_region_accuracy@epoch", "val:accuracy"]
    methods = {("erm", "default", rule): steady(0.5, wobble=20 * n) for n, rule in enumerate(rules)}
    curves = [("erm-default-0-0", step, step == 2, "val", "accuracy", 0.5) for step in (1, 2)]
    notes = judged(records(methods, "land", "worst_region_accuracy", curves=curves)).note
    assert "the paper's size, 0.5 points" in notes["select-per-metric"]
    assert "rules out only values below" in notes["validate-often"]  # The paper has no figure on FMoW.
