from dataclasses import replace

import numpy as np
import pytest
import torch
from small_runs import small

from tdlib.augment import StainNorm
from tdlib.augment.stain_norm import CONES

TISSUE = small("sim-hospitals")


def lab(image):
    """Equation 6 of Reinhard et al., in float64."""
    long, medium, short = np.log(CONES @ (image.reshape(3, -1) + 1.0))
    return np.array(
        [(long + medium + short) / 3**0.5, (long + medium - 2 * short) / 6**0.5, (long - medium) / 2**0.5]
    )


def reinhard(image, measured, reference):
    source = np.hstack([lab(each) for each in measured])
    moved = (lab(image).T - source.mean(axis=1)) / source.std(axis=1) * reference[1] + reference[0]
    back = np.array([[1, 1, 1], [1, 1, -1], [1, -2, 0]]) / np.sqrt([3, 6, 2])
    return (np.linalg.solve(CONES, np.exp(back @ moved.T)) - 1).clip(0, 255).reshape(image.shape)


@pytest.mark.parametrize("stains_from", ["image", "group"])
def test_it_follows_the_formula(stains_from):
    normalise, rows = StainNorm(TISSUE, stains_from), TISSUE.rows("test")
    ours = normalise(torch.from_numpy(TISSUE.images(rows)), rows).numpy()
    for row, image, found in zip(rows, TISSUE.images(rows), ours, strict=True):
        slide = np.flatnonzero(TISSUE.groups == TISSUE.groups[row])
        measured = TISSUE.images(slide) if stains_from == "group" else [image]
        assert abs(found - reinhard(image, measured, normalise.reference)).max() < 0.6


def test_the_reference_is_of_the_training_rows_alone_and_can_be_given_again():
    training = TISSUE.images(TISSUE.rows("train"))
    normalise = StainNorm(TISSUE)
    means = np.median([lab(image).mean(axis=1) for image in training], axis=0)
    np.testing.assert_allclose(normalise.reference[0], means, atol=1e-4)
    others = replace(TISSUE, table=TISSUE.table.assign(split="test"), has_eval_splits=False)
    images = torch.from_numpy(training)
    assert torch.equal(StainNorm(others, **normalise.fitted)(images), normalise(images))


@pytest.mark.parametrize("value", [0, 255])
def test_a_flat_image_gets_the_references_mean_colour(value):
    normalise = StainNorm(TISSUE)
    flat = normalise(torch.full((3, 8, 8), value, dtype=torch.uint8)).numpy()
    np.testing.assert_allclose(lab(flat).mean(axis=1), normalise.reference[0], atol=0.01)
