"""Copy-Paste, and Foreground Only, which shares its masks."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from toy_data import BOX, HEIGHT, WIDTH, images_of, noise, rng, toy, unflipped

from tdlib.augment import CopyPaste, ForegroundOnly
from tdlib.augment.copy_paste import background_pools, paste
from tdlib.augment.foreground_only import black_out

EMPTY, FOX, OWL, YAK = range(4)
ROWS = [
    (FOX, "a", "train"),
    (FOX, "b", "train"),
    (OWL, "c", "train"),
    (YAK, "d", "train"),  # 3: its camera has no empty frame.
    (EMPTY, "a", "train"),
    (EMPTY, "b", "train"),
    (EMPTY, "b", "train"),
    (EMPTY, "c", "train"),
    (FOX, "c", "id_val"),  # 8: camera c sees a fox, but not in training.
    (EMPTY, "a", "id_test"),
    (EMPTY, "z", "test"),
    (FOX, "z", "test"),
]
MASK = np.zeros((HEIGHT, WIDTH), np.uint8)
MASK[2:9, 3:8], MASK[10:13, 15:20] = 1, 2  # Two detections.
ANIMAL = torch.from_numpy(MASK > 0)


@pytest.fixture(scope="module")
def dataset():
    return toy(ROWS, dict.fromkeys(range(len(ROWS)), MASK))


def pools(dataset, same_y):
    return {label: rows.tolist() for label, rows in background_pools(dataset, same_y).items()}


def test_same_y_takes_empty_training_frames_of_cameras_that_saw_the_label_in_training(dataset):
    assert pools(dataset, True) == {FOX: [4, 5, 6], OWL: [7], YAK: []}


def test_all_backgrounds_takes_every_empty_training_frame(dataset):
    assert pools(dataset, False) == {label: [4, 5, 6, 7] for label in (FOX, OWL, YAK)}


def test_unlabelled_frames_of_training_cameras_serve_as_backgrounds():
    rows = [(0, "a", "train"), (-1, "a", "background"), (-1, "b", "background"), (-1, "z", "unused")]
    dataset = toy([*rows, (0, "z", "test")], classes=("fox",))
    assert (pools(dataset, True), pools(dataset, False)) == ({0: [1]}, {0: [1, 2]})


@pytest.mark.parametrize(("same_y", "pool"), [(True, [4, 5, 6]), (False, [4, 5, 6, 7])])
def test_the_animal_stays_in_place_on_a_background_drawn_uniformly(dataset, same_y, pool):
    rows = np.zeros(300, int)
    result = CopyPaste(dataset, same_y)(images_of(dataset, rows), rows, rng())
    pasted = torch.where(ANIMAL, images_of(dataset, [0]), images_of(dataset, pool))
    assert np.bincount(unflipped(result, pasted)) / 300 == pytest.approx(
        [1 / len(pool)] * len(pool), abs=0.08
    )


def test_each_image_of_a_mixed_batch_gets_its_own_mask_and_pool():
    masks = {0: MASK, 2: MASK[::-1].copy(), 3: MASK, 4: MASK}
    dataset, rows = toy(ROWS[:5] + ROWS[7:], masks, size=(WIDTH, HEIGHT)), np.array([4, 2, 1, 3, 0])
    every = images_of(dataset, range(6))
    fox, owl = torch.where(ANIMAL, every[0], every[4]), torch.where(ANIMAL.flip(0), every[2], every[5])
    # The empty frame, the fox with no mask and the yak with no background are left as they are.
    expected = [every[4], owl, every[1], every[3], fox]
    assert unflipped(CopyPaste(dataset)(every[rows], rows, rng()), expected).tolist() == [0, 1, 2, 3, 4]


def test_a_batch_with_nothing_to_paste_is_only_flipped(dataset):
    images = images_of(dataset, [3, 4])
    assert unflipped(CopyPaste(dataset)(images, [3, 4], rng()), images).tolist() == [0, 1]


def test_paste_and_black_out_are_their_formulas_rounded():
    images, backgrounds, masks = noise(4, 3, 32, 32), noise(4, 3, 32, 32, seed=1), noise(4, 1, 32, 32, seed=2)
    share = masks.double() / 255
    assert paste(images, masks, backgrounds).equal(
        (share * images + (1 - share) * backgrounds).round().byte()
    )
    assert black_out(images, masks).equal((share * images).round().byte())


@pytest.mark.parametrize("masks", [None, {0: np.zeros((4, 4), np.uint8)}], ids=["no mask", "blank mask"])
@pytest.mark.parametrize("confidence", [0.49, 0.5])
def test_confident_boxes_stand_in_with_an_edge_of_5_pixels_at_448(masks, confidence):
    rows = [(FOX, "a", "train"), (EMPTY, "a", "train"), (FOX, "z", "test")]
    dataset = toy(rows, masks, size=(448, 448), boxes=[[BOX], [], []], confidence=confidence)
    image, background = images_of(dataset, [0, 1])
    share = gaussian_filter(np.pad(np.ones((224, 224)), 112), 5) if confidence >= 0.5 else 1
    expected = share * image.numpy() + (1 - share) * background.numpy()
    result = CopyPaste(dataset)(image, [0], rng()).double().numpy()
    assert min(abs(result - expected).max(), abs(result[..., ::-1] - expected).max()) <= 1


def test_a_mask_of_another_size_is_rescaled():
    dataset = toy(ROWS, {0: np.pad(np.ones((32, 48), np.uint8), [(0, 32), (0, 48)])})
    image = images_of(dataset, [0])[0]
    result = ForegroundOnly(dataset)(image, [0])
    assert result[:, :7, :11].equal(image[:, :7, :11])
    assert not result[:, 9:].any() and not result[:, :, 13:].any()


def test_foreground_only_blacks_the_rest_and_never_flips(dataset):
    images = images_of(dataset, range(12))
    assert ForegroundOnly(dataset)(images, range(12), rng()).equal(images * ANIMAL)


def test_foreground_only_blacks_a_frame_with_no_detection():
    dataset = toy(ROWS, {0: MASK})
    assert not ForegroundOnly(dataset)(images_of(dataset, [1, 4]), [1, 4]).any()


@pytest.mark.parametrize("rows", [None, [0]])
def test_each_image_needs_its_row(dataset, rows):
    with pytest.raises(ValueError, match="needs `rows`"):
        CopyPaste(dataset)(images_of(dataset, [0, 1]), rows)


def test_images_of_another_size_are_refused(dataset):
    with pytest.raises(ValueError, match="takes a `size`"):
        CopyPaste(dataset)(images_of(dataset, [0, 1])[..., 1:], [0, 1])
