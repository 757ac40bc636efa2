"""What holds for every augmentation in the table of methods."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_data import BOX, images_of, noise, rng, toy

from tdlib import tensors
from tdlib.augment import Cutout, Flip, RandAugment, StainJitter
from tdlib.augment.build import make_augmentation
from tdlib.data.sources import SOURCES
from tdlib.methods import METHODS
from tdlib.settings import make_settings

AUGMENTED = [name for name, method in METHODS.items() if method.augmentation and method.n_inputs == 1]
GATED = [name for name in AUGMENTED if "p" in METHODS[name].parameters]
QUICK = settings(max_examples=12)
SIDES = st.tuples(st.integers(1, 20), st.integers(1, 20))


@cache
def cameras(size=(24, 16)):
    entries = [(label, domain, "train") for label in (0, 1, 2) for domain in "ab"] + [(1, "z", "test")]
    return toy(entries, size=size, boxes=[[BOX] if label else [] for label, _, _ in entries])


def build(name, dataset, **hparams):
    source = next(each for each, source in SOURCES.items() if METHODS[name].suits(source.kind))
    return make_augmentation(make_settings({"dataset": source, "method": name, **hparams}), dataset)


def augment(name, dataset, images, rows, seed=0, p=1):
    targets = torch.eye(4)[dataset.table.label[rows].tolist()].to(images.device)
    augmentation = build(name, dataset, **({"p": p} if name in GATED else {}))
    return augmentation.with_targets(images, targets, np.array(rows), rng(seed))


@pytest.mark.parametrize("name", AUGMENTED)
@QUICK
@given(
    size=st.sampled_from([(16, 16), (17, 31), (40, 16)]),
    rows=st.lists(st.integers(0, 5), min_size=1, max_size=9),
    seed=st.integers(0, 99),
)
def test_the_seed_decides_and_the_input_is_left_alone(name, size, rows, seed):
    dataset = cameras(size)
    images = images_of(dataset, rows)
    result, targets = augment(name, dataset, images, rows, seed)
    assert (result.shape, result.dtype) == (images.shape, torch.uint8)
    assert images.equal(images_of(dataset, rows))
    assert targets.min() >= 0 and targets.sum(dim=1).numpy() == pytest.approx(1)
    channels_last = images.contiguous(memory_format=torch.channels_last)
    assert augment(name, dataset, channels_last, rows, seed)[0].equal(result)


@pytest.mark.parametrize("name", GATED)
def test_p_0_changes_nothing_and_p_1_does(name):
    rows = [*range(6)] * 4
    images = images_of(cameras(), rows)
    assert augment(name, cameras(), images, rows, p=0)[0].equal(images)
    assert not augment(name, cameras(), images, rows, p=1)[0].equal(images)


@pytest.mark.parametrize("name", AUGMENTED)
def test_a_batch_in_pieces_equals_the_batch_whole(name, monkeypatch):
    rows = [*range(6)] * 8
    whole, _ = augment(name, cameras(), images_of(cameras(), rows), rows)
    monkeypatch.setattr(tensors, "_CACHE_PIXELS", 1000)
    assert augment(name, cameras(), images_of(cameras(), rows), rows)[0].equal(whole)


@pytest.mark.parametrize("name", AUGMENTED)
def test_the_code_for_gpus_gives_the_same_pixels_on_a_cpu(name, monkeypatch):
    rows = [*range(6)] * 8
    usual, _ = augment(name, cameras(), images_of(cameras(), rows), rows, p=0.9)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert augment(name, cameras(), images_of(cameras(), rows), rows, p=0.9)[0].equal(usual)


@pytest.mark.parametrize("name", AUGMENTED)
def test_no_value_is_read_back_from_the_device(name):
    rows = [*range(6)] * 8
    images = images_of(cameras(), rows).to("meta")  # It has no values, so reading one raises.
    result, targets = augment(name, cameras(), images, rows)
    assert result.is_meta and targets.is_meta and result.shape == images.shape


@pytest.mark.cuda
@pytest.mark.parametrize("name", AUGMENTED)
def test_cuda_equals_the_cpu_within_rounding(name):
    rows = [*range(6)] * 20
    images = images_of(cameras(), rows)
    expected, expected_targets = augment(name, cameras(), images, rows)
    result, targets = augment(name, cameras(), images.cuda(), rows)
    assert result.is_cuda and torch.allclose(targets.cpu(), expected_targets, atol=1e-6)
    # RandAugment's second operation can magnify a rounding in its first.
    assert (abs(result.cpu().int() - expected) > 1).double().mean() <= (0.01 if name == "randaugment" else 0)


@pytest.mark.parametrize("augmentation", [StainJitter(0.1), Flip(), RandAugment(6), Cutout()], ids=type)
@QUICK
@given(leading=st.lists(st.integers(0, 3), max_size=2), sides=SIDES)
def test_any_leading_dimensions_and_any_size(augmentation, leading, sides):
    images = noise(*leading, 3, *sides)
    flat = augmentation(images.reshape(-1, 3, *sides), rng=rng())
    assert augmentation(images, rng=rng()).equal(flat.view(images.shape))


@pytest.mark.parametrize("p", [0.4, 1.0])
def test_flip_mirrors_an_image_with_probability_half_p(p):
    images = noise(2000, 3, 2, 5)
    result = Flip(p)(images, rng=rng())
    mirrored = (result != images).flatten(1).any(dim=1)
    assert result[mirrored].equal(images[mirrored].flip(-1))
    assert mirrored.double().mean() == pytest.approx(p / 2, abs=0.03)


def test_p_gates_each_image():
    images = noise(2000, 3, 2, 2)
    changed = (StainJitter(0.1, p=0.3)(images, rng=rng()) != images).flatten(1).any(dim=1)
    assert changed.double().mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("name", ["copy_paste_same_y", "copy_paste_all", "randaugment", "cutout"])
def test_the_authors_flip_follows_under_the_same_p(name):
    rows = np.full(400, 2)
    images, augmentation = images_of(cameras(), rows), build(name, cameras(), p=0.5)
    result = augmentation(images, rows, rng())
    augmentation.flips = False
    plain = augmentation(images, rows, rng())
    mirrored = (result != plain).flatten(1).any(dim=1)
    assert result[mirrored].equal(plain[mirrored].flip(-1))
    assert mirrored.double().mean() == pytest.approx(0.25, abs=0.06)


def test_without_a_generator_torchs_seed_decides():
    images, results = noise(4, 3, 4, 4), []
    for _ in range(2):
        torch.manual_seed(1)
        results += [StainJitter(0.1)(images), StainJitter(0.1)(images)]
    assert results[0].equal(results[2]) and not results[0].equal(results[1])


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        (torch.zeros(3, 4, 4), TypeError, "uint8"),
        (np.zeros((3, 4, 4), np.uint8), TypeError, "ndarray"),
        (noise(4, 4, 3), ValueError, "3, H, W"),
    ],
)
def test_other_inputs_are_refused(images, error, message):
    with pytest.raises(error, match=message):
        StainJitter(0.1)(images)


def test_crop_and_frame_is_the_crop_and_then_the_untouched_frame():
    dataset, rows = cameras(), [0, 2, 4]
    both, _ = augment("crop_and_frame", dataset, frames := images_of(dataset, rows), rows)
    assert both[:, :3].equal(augment("crop", dataset, frames, rows)[0]) and both[:, 3:].equal(frames)
    assert both[0, :3].equal(frames[0]) and not both[1, :3].equal(frames[1])
