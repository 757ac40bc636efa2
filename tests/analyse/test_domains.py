"""The domain as the unit: the bootstrap, how often it errs, and what is shown beside a difference."""

from dataclasses import replace

import null_studies
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import records, steady
from scipy import stats
from sklearn.metrics import f1_score

from tdlib.analyse.class_mix import gain_from_mix, remixed
from tdlib.analyse.domains import Domains, bootstrap


def counts(matrices):
    """From an array of shape (domains, labels, predictions)."""
    cells = [(f"d{domain}", "", *rest, n) for (domain, *rest), n in np.ndenumerate(matrices)]
    return pd.DataFrame(cells, columns=["domain", "region", "label", "prediction", "n"])


def test_with_equal_domains_the_interval_is_students_over_the_domains():
    gains = np.random.default_rng(0).normal(0.02, 0.05, 12).round(3)
    scores = records({"flip": steady(0.5 + gains), "erm": steady(np.full(12, 0.5))})
    found, expected = scores.difference(*scores.variants), stats.ttest_1samp(gains, 0).confidence_interval()
    assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "studies", "least", "plain"),
    [
        ("12 hospitals", 300, 0.005, 0.06),
        ("115 cameras", 100, 0.005, 0.005),
        ("15 countries, the worst region has 1", 50, 0, 0.1),
    ],
)
def test_with_no_true_effect_about_one_study_in_forty_is_supported(design, studies, least, plain):
    wrong = null_studies.wrongly_supported(design, studies)
    assert least <= wrong.tdlib <= 0.025 + np.sqrt(0.05 * 0.95 / studies) and wrong.plain >= plain


@pytest.mark.slow
@pytest.mark.parametrize("design", ["12 hospitals", "15 countries, the worst region has 1"])
def test_a_large_true_effect_is_found(design):
    assert (null_studies.verdicts(design, 10, mean_effect=0.3).tdlib == "supported").mean() >= 0.8


def test_each_region_keeps_its_number_of_domains():
    draws = bootstrap(list("abbccbc"))
    assert {tuple(each) for each in pd.DataFrame(draws.T).groupby(list("abbccbc")).sum().T.values} == {
        (1, 3, 3)
    }
    assert draws[:, 1].std() > 0.5


def test_a_worst_region_of_one_domain_borrows_the_spread_of_the_others():
    gains = np.array([0.05, *np.resize([0.06, -0.06], 11)])
    level = np.array([0.2, *[0.7] * 11])
    methods = {"flip": steady(level + gains), "erm": steady(level)}
    scores = records(methods, "satellite", "worst_region_accuracy", regions="a" + "b" * 5 + "c" * 6)
    found = scores.difference(*scores.variants)
    assert found.estimate == pytest.approx(0.05)
    assert found.high - found.estimate == pytest.approx(stats.t.ppf(0.975, 11) * gains.std(ddof=1))


@pytest.mark.parametrize("seed", range(3))
def test_scores_at_and_without_each_domain_are_those_of_its_images(seed):
    table = counts(np.random.default_rng(seed).integers(0, 3, (3, 3, 3)) + np.eye(3, dtype=int))
    found = Domains("macro_f1", table).resample([table])
    for place, name in enumerate(["d0", "d1", "d2"]):
        for value, part in [(found.alone, table.domain == name), (found.without, table.domain != name)]:
            images = table[part]
            expected = f1_score(images.label, images.prediction, average="macro", sample_weight=images.n)
            assert value[0, place] == pytest.approx(expected)


def test_ties_are_counted_and_a_numbered_domain_is_named_by_its_kind():
    scores = records({"flip": steady(np.array([0.8, 0.5, 0.4])), "erm": steady(np.full(3, 0.5))})
    scores = replace(scores, confusion=scores.confusion.assign(domain=scores.confusion.domain.str[1:]))
    assert (
        scores.difference(*scores.variants).beside()
        == "positive at 1 of 3, and zero at 1; −5.0 without camera 0"
    )


@given(st.integers(0, 1000), st.booleans())
def test_remixing_moves_the_predicted_totals_and_keeps_the_true_ones_and_the_odds(seed, each_domain):
    rng = np.random.default_rng(seed)
    before = rng.integers(5, 50, (2, 3, 3))
    like = rng.permuted(before, axis=2)
    after = remixed(counts(before), counts(like), each_domain).n.to_numpy().reshape(2, 3, 3)
    summed = 1 if each_domain else (0, 1)
    assert after.sum(axis=2) == pytest.approx(before.sum(axis=2))
    assert after.sum(axis=summed) == pytest.approx(like.sum(axis=summed))
    for one, other in zip(before, after, strict=True):
        odds = [x * x[0, 0] / np.outer(x[:, 0], x[0]) for x in (one, other)]
        assert odds[1] == pytest.approx(odds[0], rel=1e-3)


def classifier(separation, thresholds):
    """Of two classes whose scores are logistic, so that moving a threshold keeps the odds ratio."""
    second = stats.logistic.sf(np.array(thresholds)[:, None], [-separation, separation])
    return counts(1000 * np.stack([1 - second, second], axis=2))


@pytest.mark.parametrize(
    ("theirs", "overall", "by_domain"),
    [
        (classifier(1.5, [2, 2]), 1, 1),  # The same model, with a bad threshold.
        (classifier(1.5, [2, -2]), 0, 1),  # With thresholds that err in opposite ways.
        (classifier(0.5, [0, 0]), 0, 0),  # A worse model.
    ],
)
def test_a_moved_threshold_is_all_mix_and_a_better_ranking_none(theirs, overall, by_domain):
    scores = records({"flip": {"test": [[0.5]]}, "erm": {"test": [[0.5]]}}, metric="macro_f1")
    sides = [
        classifier(1.5, [0, 0]).assign(run="flip-default-0-0", step=0),
        theirs.assign(run="erm-default-0-0", step=1),
    ]
    scores = replace(scores, confusion=pd.concat(sides).assign(split="test"))
    gain = scores.difference(*scores.variants)
    assert gain.estimate > 0.1
    for each_domain, share in [(False, overall), (True, by_domain)]:
        assert gain_from_mix(scores, *scores.variants, each_domain)[0] == pytest.approx(
            share * gain.estimate, abs=1e-4
        )
    parts = gain_from_mix(scores, *scores.variants, each_domain=True)[1]
    assert parts.tolist() == pytest.approx(list(by_domain * gain.by_domain), abs=1e-4)


def test_a_class_that_was_never_predicted_can_be_remixed():
    after = remixed(counts([[[30, 0], [70, 0]]]), counts([[[25, 5], [15, 55]]]), each_domain=True)
    assert after.groupby("prediction").n.sum().tolist() == pytest.approx([40, 60])
