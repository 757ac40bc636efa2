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
    assert intervals.over_seeds(np.array(values) / 1000)[1:3] == pytest.approx(tuple(expected))


def test_two_sources_of_variance_give_welchs_interval():
    one, other = np.random.default_rng(0).normal(size=4), np.random.default_rng(1).normal(0, 3, 15)
    spreads = [intervals.Spread(x.var(ddof=1) / len(x), len(x) - 1) for x in (one, other)]
    expected = stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert intervals.t_interval(one.mean() - other.mean(), spreads)[1:3] == pytest.approx(tuple(expected))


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
@pytest.mark.parametrize(
    ("domains", "by_seed", "by_domain"), [(1, 0.02, 0), (12, 0.005, 0.06), (20, 0.02, 0.06)]
)
def test_with_no_true_effect_about_95_percent_cover_zero(domains, by_seed, by_domain):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        shared = 0.5 + rng.normal(0, 0.05, domains) + rng.normal(0, 0.03, (3, 1))
        methods = {
            name: {"test": shared + rng.normal(0, by_seed, (3, 1)) + rng.normal(0, by_domain, domains)}
            for name in ("erm", "flip")
        }
        scores = records(methods)
        covered.append(scores.difference(*scores.rows).verdict() == "inconclusive")
    assert 0.91 <= np.mean(covered) <= 0.985


@pytest.mark.slow
def test_a_method_on_the_line_is_found_on_it_about_95_percent_of_the_time():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        methods = {}
        for name, level in {"erm": 0, "mixup": 0.15, "cutout": 0.3, "copy_paste_same_y": 0.9}.items():
            inside = level + rng.normal(0, 0.05, (3, 1))
            methods[name] = {
                "id_test": ndtr(inside),
                "test": ndtr(0.8 * inside - 0.5 + rng.normal(0, 0.04, (3, 1))),
            }
        scores = records(methods)
        covered.append(robustness.height(scores, robustness.fit_line(scores), scores.rows[-1]).verdict())
    assert 0.89 <= covered.count("inconclusive") / 100 < 1


def test_the_line_is_least_squares_on_the_probit_scale_or_the_users_own():
    methods = {"erm": steady(0.3, id_test=0.5), "mixup": steady(0.4, id_test=0.7), "lisa": steady(0.9)}
    scores = records(methods)
    x, y = (
        ndtri(np.ravel([methods[name][split] for name in ("erm", "mixup")])) for split in ("id_test", "test")
    )
    line = stats.linregress(x, y)
    assert robustness.fit_line(scores).coefficients == pytest.approx([line.intercept, line.slope])
    scores = records(methods, line={"slope": 1, "intercept": 0})
    assert robustness.height(scores, robustness.fit_line(scores), scores.rows[-1]).estimate == pytest.approx(
        0.1
    )


def test_folds_are_pooled_and_are_no_replicates():
    scores = records({"erm": {"test": [[0.2, 0.4, 0.9]]}, "flip": {"test": [[0.4, 0.5, 1.0]]}}, folds=2)
    assert scores.by_seed(scores.rows[0]).tolist() == pytest.approx([0.5])
    assert scores.difference(*scores.rows[::-1]).verdict() == "inconclusive"


def test_only_shared_seeds_are_compared():
    scores = records({"flip": {"test": [[0.6], [0.7], [0.8]]}, "erm": {"test": [[0.5], [0.6], [0.7], [0.0]]}})
    assert scores.difference(*scores.rows).estimate == pytest.approx(0.1)


def test_groups_are_resampled_where_the_dataset_says_so():
    gaps = 0.02 + 0.1 * np.resize([-1, 1], 12) + np.array([[-0.001], [0], [0.001]])
    by_domain = records({"flip": {"test": 0.5 + gaps}, "erm": {"test": np.full((3, 12), 0.5)}})
    one_site = replace(
        by_domain, confusion=by_domain.confusion.assign(group=by_domain.confusion.domain, domain="d")
    )
    by_group = replace(one_site, resampled_by="group")
    assert one_site.difference(*one_site.rows).verdict() == "supported"
    assert by_group.difference(*by_group.rows) == by_domain.difference(*by_domain.rows)
    assert by_group.difference(*by_group.rows).verdict() == "inconclusive"
