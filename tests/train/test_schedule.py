"""When a run evaluates, at what rate it trains and on which rows, and what the rules pick from its log."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small_runs import losses, settings_for, small, trainer_for

from tdlib.selection import RULES, select
from tdlib.train.schedule import Schedule


def schedule(images=80, **changes):
    return Schedule(settings_for("erm", **changes), images)


@given(st.integers(1, 300), st.integers(1, 300), st.booleans(), st.none() | st.integers(1, 50))
def test_any_run_evaluates_five_times_or_at_each_step_and_at_its_end(images, steps, each_epoch, every):
    planned = schedule(images, steps=steps, each_epoch=each_epoch, validate_every=every).evaluations
    assert planned == sorted(set(planned)) and planned[0] >= 1 and planned[-1] == steps
    assert len(planned) >= min(5, steps)


def test_frequent_validation_counts_from_each_epochs_start_and_includes_its_end():
    planned = schedule(75, epochs=2, validate_every=4)
    assert planned.evaluations == [4, 8, 10, 14, 18, 20]
    assert [step for step in planned.evaluations if planned.ends_epoch(step)] == [10, 20]


def test_the_rate_decays_by_epoch_however_often_the_run_validates():
    planned = schedule(epochs=3, validate_every=2, schedule="constant", lr_decay=0.96)
    assert [planned.rate(step) for step in (1, 10, 11, 20, 21)] == pytest.approx([1, 1, 0.96, 0.96, 0.96**2])


def test_iries_decay_at_each_validation_is_a_setting():
    planned = schedule(epochs=3, validate_every=2, schedule="constant", lr_decay=0.96, decay_at="validation")
    assert [planned.rate(step) for step in (1, 2, 3, 11)] == pytest.approx([1, 1, 0.96, 0.96**5])


def test_cosine_is_torchs():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    torchs = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
    for step in range(1, 11):
        assert schedule().rate(step) == pytest.approx(torchs.get_last_lr()[0])
        optimizer.step()
        torchs.step()


def test_one_cycle_rises_for_three_tenths_and_then_falls():
    rates = np.array([schedule(steps=100, schedule="one_cycle").rate(step) for step in range(1, 101)])
    assert rates[[0, 30, 99]] == pytest.approx([0.04, 1, 0], abs=1e-3)
    assert (np.diff(rates[:31]) > 0).all() and (np.diff(rates[30:]) < 0).all()


def test_the_optimiser_follows_the_schedule():
    trainer = trainer_for("erm", lr=0.02)
    losses(trainer, 6)
    assert trainer.optimizer.param_groups[0]["lr"] == pytest.approx(0.01)


@pytest.mark.parametrize(("asked", "given"), [(3, 3), (24000, 5)])
def test_the_warm_up_is_at_most_half_the_run(asked, given):
    assert Schedule(settings_for("fish", warmup_steps=asked), 80).warmup == given


@pytest.mark.parametrize("batch_size", [7, 12, 50])
def test_an_epoch_holds_every_training_row_in_full_batches_and_the_next_is_reshuffled(batch_size):
    trainer = trainer_for("erm", batch_size=batch_size)
    steps = trainer.schedule.per_epoch
    epochs = np.reshape([trainer.sample(step + 1) for step in range(2 * steps)], (2, steps * batch_size))
    assert all(sorted(epoch[:36]) == small("sim-cameras").rows("train").tolist() for epoch in epochs)
    assert not np.array_equal(*epochs)


def domains_of(parts):
    dataset = small("sim-cameras")
    assert np.isin(np.concatenate(parts), dataset.rows("train")).all()
    return tuple(np.unique(dataset.training_domains[part]).item() for part in parts)


def test_a_batch_by_domain_is_from_distinct_domains_chosen_uniformly():
    sample = trainer_for("dann", batch_size=9).sample
    assert [len(part) for part in sample(1)] == [5, 4]
    shares = pd.Series([domains_of(sample(step)) for step in range(1, 601)]).value_counts(normalize=True)
    assert all(one != other for one, other in shares.index)
    assert shares.tolist() == pytest.approx([1 / 6] * 6, abs=0.05)


def test_each_of_fishs_inner_steps_has_another_domain():
    sample = trainer_for("fish", warmup_steps=2).sample
    loops = np.reshape([domains_of(sample(step)) for step in range(3, 33)], (10, 3))
    assert (np.sort(loops) == [0, 1, 2]).all() and len(np.unique(loops, axis=0)) > 1


def test_each_rule_picks_its_own_best_the_earliest_of_a_tie_and_never_looks_at_test():
    curves = {
        ("val", "accuracy"): [0.5, 0.7, 0.7, 0.6],
        ("val", "macro_f1"): [0.1, 0.2, 0.4, 0.3],
        ("id_val", "accuracy"): [0.9, np.nan, 0.1, 0.2],
        ("test", "accuracy"): [0.0, 0.0, 0.0, 1.0],
    }
    log = pd.DataFrame(
        [(n + 1, n % 2 == 1, *key, value) for key, curve in curves.items() for n, value in enumerate(curve)],
        columns=["step", "epoch_end", "split", "metric", "value"],
    )
    assert select(log) == {
        "last": 4,
        "val:accuracy": 2,
        "val:accuracy@epoch": 2,
        "val:macro_f1": 3,
        "val:macro_f1@epoch": 4,
        "id_val:accuracy": 1,
        "id_val:accuracy@epoch": 4,
    }
    assert not any("test" in rule for rule in RULES)
