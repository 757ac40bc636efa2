from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import records, steady
from scipy import stats
from scipy.special import ndtr, ndtri

from tdlib.analyse import intervals, robustness
from tdlib.analyse.intervals import Interval


@given(st.lists(st.integers(-500, 500), min_size=3, max_size=12, unique=True))
def test_over_seeds_is_students_interval(values):
    expected = stats.ttest_1samp(np.array(values) / 1000, 0).confidence_interval()
    assert intervals.over_seeds(np.array(values) / 1000).bounds[1:] == pytest.approx(tuple(expected))


def test_two_sources_of_variance_give_welchs_interval():
    one, other = np.random.default_rng(0).normal(size=4), np.random.default_rng(1).normal(0, 3, 15)
    spreads = [intervals.Spread(x.var(ddof=1) / len(x), len(x) - 1) for x in (one, other)]
    expected = stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert intervals.t_interval(one.mean() - other.mean(), spreads).bounds[1:] == pytest.approx(
        tuple(expected)
    )


@pytest.mark.parametrize("values", [[0.3], [0.3, 0.31], [0.1, 0.1, 0.1]])
def test_few_seeds_or_no_variance_is_inconclusive(values):
    assert intervals.over_seeds(values).verdict() == "inconclusive"


def test_a_verdict_needs_the_whole_interval_on_one_side():
    bounds = [(0.1, 0.4), (-0.4, -0.1), (-0.1, 0.6), (0.0, 0.5), (0.6, 0.9)]
    assert [Interval(0, *each).verdict()[:3] for each in bounds] == ["sup", "con", "inc", "inc", "sup"]
    assert [Interval(0, *each).verdict(below=0.5)[:3] for each in bounds] == [
        "sup",
        "sup",
        "inc",
        "inc",
        "con",
    ]


@pytest.mark.slow
def test_a_method_on_the_line_is_found_on_it_about_95_percent_of_the_time():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        methods = {}
        for name, level in {"erm": 0, "mixup": 0.15, "cutout": 0.3, "copy_paste_same_y": 0.9}.items():
            inside = level + rng.normal(0, 0.05, (3, 1))
            methods[name] = {
                "id_test": ndtr(inside),
                "test": ndtr(0.8 * inside - 0.5 + rng.normal(0, 0.04, (3, 1))),
            }
        scores = records(methods)
        covered.append(robustness.height(scores, robustness.fit_line(scores), scores.variants[-1]).verdict())
    assert 0.88 <= covered.count("inconclusive") / 60 < 1


def test_the_line_is_least_squares_on_the_probit_scale_or_the_users_own():
    methods = {"erm": steady(0.3, id_test=0.5), "mixup": steady(0.4, id_test=0.7), "lisa": steady(0.9)}
    scores = records(methods)
    x, y = (
        ndtri(np.ravel([methods[name][split] for name in ("erm", "mixup")])) for split in ("id_test", "test")
    )
    line = stats.linregress(x, y)
    assert robustness.fit_line(scores)[:2] == pytest.approx([line.intercept, line.slope])
    scores = records(methods, line={"slope": 1, "intercept": 0})
    assert robustness.height(
        scores, robustness.fit_line(scores), scores.variants[-1]
    ).estimate == pytest.approx(0.1)


def test_folds_are_pooled_and_are_no_replicates():
    scores = records({"erm": {"test": [[0.2, 0.4, 0.9]]}, "flip": {"test": [[0.4, 0.5, 1.0]]}}, folds=2)
    assert scores.by_seed(scores.variants[0]).tolist() == pytest.approx([0.5])
    assert scores.difference(*scores.variants[::-1]).verdict() == "inconclusive"


def test_only_shared_seeds_are_compared():
    scores = records({"flip": {"test": [[0.6], [0.7], [0.8]]}, "erm": {"test": [[0.5], [0.6], [0.7], [0.0]]}})
    assert scores.difference(*scores.variants).estimate == pytest.approx(0.1)


def test_with_no_shared_seed_there_is_no_difference():
    scores = records({"flip": {"test": [[0.6], [0.7]]}, "erm": {"test": [[0.5], [0.6]]}})
    apart = replace(scores, results=scores.results.query("(method == 'erm') == (seed == 0)"))
    assert apart.difference(*apart.variants).in_full() == "" and apart.rivals(apart.variants[1]) == []
