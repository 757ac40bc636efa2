import numpy as np
import pytest
import torch

from tdlib.augment import Haze


@pytest.mark.parametrize("sigma", [0, 0.15, 1])
def test_it_follows_the_formula_with_a_draw_for_each_image(sigma):
    images = np.random.default_rng(1).integers(256, size=(20, 3, 5, 7), dtype=np.uint8)
    ours = Haze(sigma)(torch.from_numpy(images), rng=np.random.default_rng(2)).numpy()
    rng = np.random.default_rng(2)
    rng.random((2, 20))  # The draws of the gate and the flip.
    a, b = rng.uniform(-sigma, sigma, (2, 20, 1, 1, 1))
    expected = (images * (1 + a) + 100 * b * np.reshape([0.6, 0.75, 1], (3, 1, 1))).clip(0, 255)
    assert abs(ours - expected).max() <= (0.501 if sigma else 0)
