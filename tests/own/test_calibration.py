import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from tdlib.own import calibration


def predictions(rng, domains=30, each=40, by_domain=0.0):
    """Confidences that are true chances, but for each domain's own bias."""
    confidence = rng.uniform(0.3, 1, (domains, each))
    right = rng.random((domains, each)) < confidence + rng.normal(0, by_domain, (domains, 1))
    columns = {"confidence": confidence.ravel(), "right": right.ravel(), "seed": 0}
    return pd.DataFrame(columns | {"domain": np.repeat(range(domains), each)})


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibration.fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.06)


def test_pooling_averages_a_groups_probabilities_and_leaves_the_rest():
    chances = np.array([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8], [0.6, 0.4]])
    pooled = softmax(calibration.pool(np.log(chances), ["a", "", "a", ""]), axis=1)
    assert pooled[:, 0] == pytest.approx([0.55, 0.3, 0.55, 0.6])


def test_the_threshold_meets_the_target_at_new_domains_nearly_always():
    rng, met = np.random.default_rng(0), []
    for _ in range(60):
        least = calibration.threshold(predictions(rng, by_domain=0.08), 0.8)
        new = predictions(rng, 400, by_domain=0.08)
        met.append(new.right[new.confidence >= least].mean() >= 0.8)
        assert least < 0.85
    assert np.mean(met) >= 0.9


@pytest.mark.parametrize("right", [45, 46])
def test_within_one_domain_the_bound_is_wilsons_and_seeds_add_no_images(right):
    table = pd.DataFrame({"confidence": 0.9, "right": np.arange(50) < right, "domain": "a", "seed": 0})
    enough = binomtest(right, 50).proportion_ci(0.95, "wilson").low >= 0.8
    repeated = pd.concat(table.assign(seed=seed) for seed in range(5))
    assert enough == (right == 46) == np.isfinite(calibration.threshold(repeated, 0.8))


def checked(table):
    return table.assign(final=True, cleared=calibration.cross_check(table, lambda _: table.confidence))


@pytest.mark.parametrize("target", [0.7, 0.8, 0.85])
def test_the_check_keeps_what_a_threshold_from_the_other_domains_keeps(target):
    table = predictions(np.random.default_rng(0), domains=5, each=300)
    least = table.domain.map(
        {each: calibration.threshold(table[table.domain != each], target) for each in range(5)}
    )
    assert (checked(table).cleared >= target).equals(table.confidence >= least) and np.isfinite(least).all()


def test_a_threshold_is_applied_only_if_it_passes_its_check():
    table = predictions(np.random.default_rng(0))
    found = calibration.policy(checked(table), 0.8)
    assert found.threshold < 0.85 and 0.8 < found.checked < 0.9 and "was met" in found.text("cameras")
    failures = {
        "No confidence is high enough": calibration.policy(checked(table.assign(right=table.index % 2 == 0))),
        "too few cameras": calibration.policy(checked(table.assign(domain=0)), 0.8),
        "falls short": found._replace(checked=0.7),
    }
    for words, each in failures.items():
        assert each.threshold == np.inf and words in each.text("cameras")
        assert each.text("cameras").endswith("so every label needs review.")


def test_accuracy_by_share_takes_the_surest_first():
    table = pd.DataFrame({"confidence": [0.2, 0.9, 0.5, 0.7], "right": [False, True, True, False]})
    assert calibration.accuracy_by_share(table).tolist() == pytest.approx([1, 1 / 2, 2 / 3, 1 / 2])
