import numpy as np
import pytest
import torch
from scipy.stats import kstest
from toy_data import rng, toy

from tdlib.augment import Cutout
from tdlib.augment.cutout import draw_square, overlap


def test_one_grey_rectangle_replaces_part_of_the_image_and_the_rest_stays():
    result = Cutout()(torch.full((200, 3, 20, 30), 7, dtype=torch.uint8), rng=rng()).permute(0, 2, 3, 1)
    hidden = (result == torch.tensor([125, 123, 114])).all(dim=3)
    assert (result[~hidden] == 7).all()
    assert hidden.equal(hidden.any(dim=2, keepdim=True) & hidden.any(dim=1, keepdim=True))
    assert len(hidden.unique(dim=0)) > 150


def test_the_side_and_the_corner_are_drawn_as_the_authors_draw_them():
    stream, other = rng(), rng(1)
    ours = np.array(
        [[(x.start, x.stop - x.start) for x in draw_square(1000, 1000, [], stream)] for _ in range(3000)]
    )
    side = other.uniform(0, 500, 20_000)
    corner = other.uniform(0, 1000 - side / 2)
    for start, length in ours.transpose(1, 2, 0):
        assert kstest(start, corner).pvalue > 0.001
        assert kstest(length, np.minimum(side, 1000 - corner)).pvalue > 0.001
    unclipped = ours[(ours.sum(axis=2) < 1000).all(axis=1)]
    assert abs(unclipped[:, 0, 1] - unclipped[:, 1, 1]).max() <= 1


def test_the_overlap_is_the_share_of_the_box_and_not_its_inverse():
    assert overlap(0.0, 0.3, 0.2, 0.4) == pytest.approx(0.25)
    assert (overlap(0.0, 0.1, 0.2, 0.4), overlap(0.0, 1.0, 0.25, 0.5)) == (0, 1)


def hidden_shares(box_aware, monkeypatch):
    """Of sixteen small boxes on a grid, which most squares would hide, so that three tries are too few."""
    boxes = [(x / 4, y / 4, 1 / 16, 1 / 16) for x, y in np.ndindex(4, 4)]
    dataset = toy([(1, "a", "train"), (1, "z", "test")], boxes=[boxes, []])
    monkeypatch.setattr(Cutout, "flips", False)
    result = Cutout(dataset, box_aware)(torch.zeros(400, 3, 64, 64, dtype=torch.uint8), [0] * 400, rng())
    return (result[:, 0] > 0).view(400, 4, 16, 4, 16)[:, :, :4, :, :4].double().mean(dim=(2, 4)).amax((1, 2))


def test_box_aware_hides_up_to_half_of_any_box_and_never_gives_up(monkeypatch):
    assert (hidden_shares(False, monkeypatch) > 0.5).double().mean() > 0.5
    shares = hidden_shares(True, monkeypatch)
    assert shares.max() == 0.5
    assert (shares == 0.25).any()


def test_box_aware_needs_the_dataset():
    with pytest.raises(ValueError, match="needs the dataset"):
        Cutout(box_aware=True)
