import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from toy_data import noise, rng

from tdlib.augment import RandAugment
from tdlib.augment.randaugment import OPERATIONS


def affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


# Pillow's operation, its range, and the largest difference allowed. Pillow truncates where tdlib rounds.
PILLOW = {
    "autocontrast": (lambda x, _: ImageOps.autocontrast(x), 0, 0, 1),
    "equalize": (lambda x, _: ImageOps.equalize(x), 0, 0, 0),
    "brightness": (lambda x, v: ImageEnhance.Brightness(x).enhance(v), 0.05, 0.95, 1),
    "colour": (lambda x, v: ImageEnhance.Color(x).enhance(v), 0.05, 0.95, 2),
    "contrast": (lambda x, v: ImageEnhance.Contrast(x).enhance(v), 0.05, 0.95, 1),
    "sharpness": (lambda x, v: ImageEnhance.Sharpness(x).enhance(v), 0.05, 0.95, 1),
    "posterize": (lambda x, v: ImageOps.posterize(x, int(v)), 4, 8, 0),
    "solarize": (lambda x, v: ImageOps.solarize(x, int(v)), 0, 256, 0),
    "rotate": (lambda x, v: x.rotate(v), -30, 30, 0),
    "shear_x": (lambda x, v: affine(x, 1, v, 0, 0, 1, 0), -0.3, 0.3, 0),
    "shear_y": (lambda x, v: affine(x, 1, 0, 0, v, 1, 0), -0.3, 0.3, 0),
    "translate_x": (lambda x, v: affine(x, 1, 0, v * x.width, 0, 1, 0), -0.3, 0.3, 0),
    "translate_y": (lambda x, v: affine(x, 1, 0, 0, 0, 1, v * x.height), -0.3, 0.3, 0),
}


def test_the_operations_and_their_ranges_are_the_authors():
    assert {name: each[1:] for name, each in OPERATIONS.items()} == {n: e[1:3] for n, e in PILLOW.items()}


@pytest.mark.parametrize("name", PILLOW)
def test_each_operation_is_pillows(name):
    oracle, low, high, allowed = PILLOW[name]
    images, amounts = noise(12, 3, 40, 56), rng().uniform(low, high, 12)
    images[:4] = 30 + images[:4] // 2
    images[4], images[5], images[6, 1] = 0, 255, 77
    pictures = [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in images]
    expected = np.stack([oracle(*each) for each in zip(pictures, amounts, strict=True)]).transpose(0, 3, 1, 2)
    wrong = abs(OPERATIONS[name][0](images, amounts).int().numpy() - expected) > allowed
    # Pillow warps in fixed point, so a pixel that falls between two may take the other.
    assert wrong.mean() <= (0.001 if name.startswith(("rotate", "shear")) else 0)


def test_each_image_draws_k_operations_with_replacement_and_its_own_magnitudes(monkeypatch):
    magnitudes = []

    def count_in(column):
        def operation(images, amounts):
            magnitudes.extend(amounts)
            return images + (torch.arange(13) == column)[:, None]

        return operation

    for column, name in enumerate(OPERATIONS):
        monkeypatch.setitem(OPERATIONS, name, (count_in(column), 2, 6))
    counts = RandAugment(k=2)(torch.zeros(3000, 3, 13, 1, dtype=torch.uint8), rng=rng())[:, 0, :, 0].numpy()
    assert (counts.sum(axis=1) == 2).all()
    assert counts.mean(axis=0) == pytest.approx(2 / 13, rel=0.15)
    assert (counts.max(axis=1) == 2).mean() == pytest.approx(1 / 13, rel=0.2)
    assert len(set(magnitudes)) == 6000
    assert np.quantile(magnitudes, [0, 0.25, 0.5, 1]) == pytest.approx([2, 3, 4, 6], abs=0.1)


def test_no_operations_at_all_is_refused():
    with pytest.raises(ValueError, match="k is"):
        RandAugment(k=0)


@pytest.mark.parametrize("name", PILLOW)
@pytest.mark.parametrize("size", [(1, 1), (2, 5), (37, 300)])
def test_a_cpus_shortcuts_give_what_a_gpus_lines_give(name, size, monkeypatch):
    operation, low, high = OPERATIONS[name]
    images, amounts = 20 + noise(6, 3, *size) // 2, rng().uniform(low, high, 6)
    quick = operation(images, amounts)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert torch.equal(quick, operation(images, amounts))


def test_a_shift_that_rounding_would_break_is_the_same_on_a_cpu_as_on_a_gpu(monkeypatch):
    operation, images, amounts = OPERATIONS["translate_x"][0], noise(1, 3, 2, 448), np.array([3.499997 / 448])
    quick = operation(images, amounts)
    assert torch.equal(quick[..., :9], images[..., 3:12]) and torch.equal(quick[..., 400], images[..., 404])
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert torch.equal(quick, operation(images, amounts))
