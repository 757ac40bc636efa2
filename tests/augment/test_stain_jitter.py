import numpy as np
import pytest
import torch
from toy_data import noise, rng

from tdlib.augment import StainJitter
from tdlib.augment.stain_jitter import jitter_stains

M = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def unmix(images):
    """Each pixel's three stains, of shape (N, H, W, 3)."""
    return -np.log(images.permute(0, 2, 3, 1).double().numpy() + 1e-6) @ np.linalg.inv(M)


def algorithm_2(images, alpha, beta):
    stains = alpha[:, None, None] * unmix(images) + beta[:, None, None]
    return (np.exp(-stains @ M) - 1e-6).clip(0, 255).transpose(0, 3, 1, 2)


@pytest.mark.parametrize("sigma", [0.05, 0.1, 0.5, 1.0])
def test_it_is_algorithm_2_rounded(sigma):
    images = noise(64, 3, 12, 20)
    images[:, :, 0, 0], images[:, :, 0, 1] = 0, 255
    alpha, beta = 1 + rng(1).uniform(-sigma, sigma, (64, 3)), rng(2).uniform(-sigma, sigma, (64, 3))
    assert abs(jitter_stains(images, alpha, beta).numpy() - algorithm_2(images, alpha, beta)).max() < 0.505


def test_a_grey_varies_as_much_as_the_logarithm_of_0_to_255_implies():
    grey = torch.full((20_000, 3, 1, 1), 204, dtype=torch.uint8)
    deviation = (StainJitter(0.1)(grey, rng=rng()) / 255).std(dim=(0, 2, 3))
    assert deviation.tolist() == pytest.approx([0.167, 0.189, 0.158], abs=0.004)


def test_each_image_and_stain_has_its_own_uniform_draw():
    images = (40 + noise(1, 3, 16, 16) // 3).expand(400, -1, -1, -1)  # Far from where it would clip.
    before, after = (unmix(x).reshape(400, -1, 3) for x in (images, StainJitter(0.1)(images, rng=rng())))
    lines = np.array([np.polyfit(before[0, :, stain], after[:, :, stain].T, 1) for stain in range(3)])
    draws = np.concatenate([lines[:, 0] - 1, lines[:, 1]])
    assert draws.mean(axis=1) == pytest.approx(0, abs=0.01)
    assert draws.std(axis=1) == pytest.approx(0.1 / np.sqrt(3), rel=0.1)
    assert np.corrcoef(draws) == pytest.approx(np.eye(6), abs=0.17)


def test_sigma_0_returns_every_colour_exactly():
    images = noise(4, 3, 256, 256)
    images[0, :, 0], images[0, :, 1, :8] = torch.arange(256), 255 * torch.tensor([*np.ndindex(2, 2, 2)]).T
    assert StainJitter(0)(images).equal(images)


@pytest.mark.parametrize("value", [0, 255])
def test_black_and_white_follow_the_formula_and_never_wrap_around(value):
    images = torch.full((200, 3, 2, 2), value, dtype=torch.uint8)
    alpha, beta = rng(1).uniform(0.9, 1.1, (200, 3)), rng(2).uniform(-0.1, 0.1, (200, 3))
    result = jitter_stains(images, alpha, beta).numpy()
    assert abs(result - algorithm_2(images, alpha, beta)).max() < 0.505
    assert result.max() == value


@pytest.mark.parametrize("sigma", [-0.1, 1.5, float("nan")])
def test_a_bad_sigma_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma"):
        StainJitter(sigma)
