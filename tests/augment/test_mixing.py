"""MixUp, CutMix and LISA."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, kstest
from toy_data import images_of, noise, rng, toy

from tdlib.augment import CutMix, Lisa, MixUp
from tdlib.augment.lisa import Partners
from tdlib.augment.mixing import cut_mix


def test_mixup_blends_the_images_by_the_weights_of_their_labels():
    images = noise(33, 3, 10, 14)
    mixed, targets = MixUp(1.0)(images, torch.eye(33), rng())
    assert abs(mixed - torch.einsum("ij,jchw->ichw", targets.double(), images.double())).max() < 0.501


@pytest.mark.parametrize("alpha", [0.5, 2.0])
def test_mixup_draws_from_beta_and_pairs_by_a_permutation(alpha):
    _, targets = MixUp(alpha)(noise(600, 3, 1, 1), torch.eye(600), rng())
    others = targets - targets.diag().diag()
    assert (others > 0).sum(dim=0).max() == (others > 0).sum(dim=1).max() == 1
    assert kstest(targets.diag(), beta(alpha, alpha).cdf).pvalue > 0.001


@pytest.mark.parametrize("shape", [(96, 96), (20, 50)])
def test_cutmix_weights_the_labels_by_the_true_share_of_pixels(shape):
    images = torch.arange(101, dtype=torch.uint8)[:, None, None, None].expand(-1, 3, *shape)
    mixed, targets = CutMix(1.0)(images, torch.eye(101), rng())
    shares = torch.stack([image.flatten().bincount(minlength=101) / image.numel() for image in mixed])
    assert abs(shares - targets).max() < 1e-6
    assert 0.2 < 1 - targets.diag().mean() < 0.4


def test_the_box_has_the_images_shape_the_share_1_minus_lambda_and_any_centre():
    images = torch.zeros(3000, 3, 20, 60, dtype=torch.uint8)
    cut_mix(images, np.arange(3000), images + 1, np.full(3000, 0.75), rng())
    down, across = images[:, 0].any(dim=2), images[:, 0].any(dim=1)
    assert images[:, 0].equal(down[:, :, None] & across[:, None])
    for covered, half in [(down.double(), 10), (across.double(), 30)]:
        assert (covered.sum(dim=1).min(), covered.sum(dim=1).max()) == (half // 2, half)
        assert covered.mean(dim=0).numpy() == pytest.approx(covered.mean(dim=0).flip(0).numpy(), abs=0.1)
    assert abs(np.corrcoef(down.argmax(dim=1), across.argmax(dim=1))[0, 1]) < 0.15


@pytest.mark.parametrize("kind", [MixUp, CutMix])
def test_p_gates_whole_batches(kind):
    images, stream = noise(16, 3, 16, 16), rng()
    changed = np.array(
        [(kind(2.0, p=0.3)(images, torch.eye(16), stream)[0] != images).flatten(1).any(1) for _ in range(200)]
    ).sum(axis=1)
    assert changed[changed > 0].min() > 8
    assert (changed > 0).mean() == pytest.approx(0.3, abs=0.09)


@pytest.mark.parametrize("kind", [MixUp, CutMix])
def test_a_batch_of_one_mixes_with_itself(kind):
    images, targets = noise(1, 3, 8, 8), torch.tensor([[0.0, 1.0]])
    mixed, mixed_targets = kind(1.0)(images, targets, rng())
    assert mixed.equal(images) and mixed_targets.equal(targets)


def test_labels_that_are_not_one_hot_are_refused():
    with pytest.raises(ValueError, match="one-hot"):
        MixUp(1.0)(noise(2, 3, 4, 4), torch.tensor([0, 1]))


ENTRY = st.tuples(st.integers(0, 3), st.sampled_from("abc"), st.sampled_from(["train", "train", "id_val"]))


@given(st.lists(ENTRY, max_size=12))
def test_lisas_partners_are_all_the_training_rows_with_the_label_and_another_domain(entries):
    entries = [(1, "a", "train"), *entries, (1, "z", "test")]
    dataset = toy(entries)
    partners = Partners(dataset)
    for row in dataset.rows("train"):
        label, domain, _ = entries[row]
        allowed = {
            n for n, (y, d, split) in enumerate(entries) if (y, split) == (label, "train") and d != domain
        }
        assert set(partners(np.full(200, row), rng())) == (allowed or {-1})


@pytest.fixture(scope="module")
def dataset():
    return toy([(1, "a", "train"), (1, "b", "train"), (2, "a", "train"), (2, "a", "train"), (2, "z", "test")])


def test_lisas_cutmix_pastes_its_box_without_blending(dataset):
    rows, (own, partner) = np.zeros(200, int), images_of(dataset, [0, 1])
    result = Lisa(dataset, "cutmix")(images_of(dataset, rows), rows, rng())
    pasted = (result == partner).all(dim=1)
    assert result.equal(torch.where(pasted[:, None], partner, own))
    assert pasted.equal(pasted.any(dim=2, keepdim=True) & pasted.any(dim=1, keepdim=True))
    assert 0.25 < pasted.double().mean() < 0.4


def test_lisas_mixup_blends_with_a_weight_from_beta_2_2(dataset):
    rows, (own, partner) = np.zeros(400, int), images_of(dataset, [0, 1]).double()
    result = Lisa(dataset, "mixup")(images_of(dataset, rows), rows, rng()) - partner
    lam = (result * (own - partner)).sum(dim=(1, 2, 3), keepdim=True) / (own - partner).square().sum()
    assert abs(result - lam * (own - partner)).max() < 1
    assert kstest(lam.flatten(), beta(2, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("mix", ["mixup", "cutmix"])
@pytest.mark.parametrize("rows", [[2], [2, 0, 3]])
def test_lisa_keeps_the_labels_and_any_image_with_no_partner(dataset, mix, rows):
    images, targets = images_of(dataset, rows), torch.rand(len(rows), 4)
    result, kept = Lisa(dataset, mix).with_targets(images, targets, np.array(rows), rng())
    assert (result != images).flatten(1).any(dim=1).tolist() == [row == 0 for row in rows]
    assert kept.equal(targets)
