"""The readers of the two real samples, against the counts that their sources give."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tdlib.augment.copy_paste import background_pools
from tdlib.data import load_dataset
from tdlib.data.splits import resplit
from tdlib.errors import InputError


@pytest.fixture(scope="module")
def cameras(samples):
    return load_dataset("cct-night", samples, (384, 280))


@pytest.fixture(scope="module")
def manifest(samples):
    table = pd.read_csv(samples / "cct-night" / "manifest.csv", dtype=str)
    return table.set_index(table.filename.str.replace("\\", "/"))


@pytest.fixture(scope="module", params=["radboud-to-utrecht", "utrecht-to-radboud"])
def hospitals(samples, request):
    return load_dataset(request.param, samples)


def test_frames_keep_their_species_cameras_and_splits(cameras, manifest):
    table = cameras.table.query("label >= 0")
    listed = manifest.loc[table.image]
    assert (len(cameras.table), len(table), cameras.table.domain.nunique()) == (1200, 1026, 117)
    assert [cameras.classes[label] for label in table.label] == listed["class"].tolist()
    assert table.domain.tolist() == listed.location.tolist()
    assert table.split.replace("id_test", "train").tolist() == listed.split.tolist()
    assert len(cameras.rows("test")) == 195
    domains = table.groupby("split").domain.agg(set)
    assert domains["id_test"] <= domains["train"]


def test_frames_without_a_box_are_never_scored_and_only_training_cameras_lend_them(cameras):
    unboxed = cameras.table[~cameras.table.boxes.map(bool)]
    assert unboxed.split.value_counts().to_dict() == {"background": 107, "unused": 67}
    assert all(
        np.array_equal(x, cameras.rows("background")) for x in background_pools(cameras, False).values()
    )


def test_boxes_become_fractions_within_the_frame(cameras, manifest, samples):
    table = cameras.table.query("label >= 0")
    boxes = np.concatenate(table.boxes.tolist())
    assert boxes.min() >= 0 and (boxes[:, :2] + boxes[:, 2:]).max() <= 1 + 1e-9
    assert np.median(boxes[:, 2] * boxes[:, 3]) == pytest.approx(0.037, abs=0.001)
    with Image.open(samples / "cct-night" / table.image.iloc[0]) as image:
        in_pixels = [float(number) for number in manifest.bbox[table.image.iloc[0]].split(";")]
        assert boxes[0] * (image.size * 2) == pytest.approx(in_pixels)


def test_one_hospital_trains_and_the_other_is_the_test(hospitals):
    table = hospitals.table
    assert (table.groupby(["domain", "label"]).size() / 16).tolist() == [29, 28, 16, 16]
    train_on, test_on = hospitals.name.split("-to-")
    assert table.groupby("split").domain.agg(set).to_dict() == {
        "train": {train_on},
        "id_val": {train_on},
        "test": {test_on},
    }
    assert table.groupby("split").label.nunique().eq(2).all()


def test_no_pixel_of_a_slide_is_in_both_train_and_id_val(hospitals):
    numbers = hospitals.table.image.str.extract(r"_(\d+)_(\d+)_(\d+)\.png#(\d+),(\d+)").astype(int).to_numpy()
    slide, corner = numbers[:, 0], numbers[:, 1:3] + numbers[:, 3:]
    train, held_out = hospitals.rows("train")[:, None], hospitals.rows("id_val")
    near = abs(corner[train] - corner[held_out]).max(axis=2) < 64
    assert not (near & (slide[train] == slide[held_out])).any()


def test_a_tiles_sixteen_patches_are_the_tile(hospitals, samples):
    joined = (
        hospitals.images(range(16)).reshape(4, 4, 3, 64, 64).transpose(0, 3, 1, 4, 2).reshape(256, 256, 3)
    )
    with Image.open(samples / "camelyon16-tiles" / hospitals.table.image[0].partition("#")[0]) as tile:
        assert np.array_equal(joined, np.asarray(tile)[..., :3])


def test_truncated_and_missing_frames_are_named_and_counted(samples, manifest, tmp_path):
    folder, listed = tmp_path / "cct-night", manifest.head(3)
    for name in listed.index[:2]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(samples / "cct-night" / name, folder / name)
    listed.to_csv(folder / "manifest.csv", index=False)
    _, truncated, missing = listed.index
    (folder / truncated).write_bytes((folder / truncated).read_bytes()[:2000])
    with pytest.raises(InputError, match="2 of 3 images") as refusal:
        load_dataset("cct-night", tmp_path)
    assert f"{truncated} (truncated" in str(refusal.value) and f"{missing} (missing)" in str(refusal.value)


def test_brca_m2c_tests_each_hospital_once_and_keeps_patients_whole(samples):
    whole = load_dataset("brca-m2c", samples)
    assert (len(whole.table), whole.table.group.nunique()) == (24_939, 113)
    folds = [resplit(whole, fold=fold).table for fold in range(whole.folds)]
    tested = [site for table in folds for site in set(table.domain[table.split == "test"])]
    assert sorted(tested) == sorted(set(whole.table.domain)) and len(tested) == 12
    validated = [site for table in folds for site in set(table.domain[table.split == "val"])]
    assert len(validated) == len(set(validated))
    for table in folds:
        assert table.domain[table.split == "train"].nunique() >= 2
        assert (table.label[table.split == "val"] == 0).sum() > 100
        assert set(table.groupby("group").split.nunique()) == {1}
        assert table.groupby("split").label.nunique().to_dict() == dict.fromkeys(
            ["id_test", "test", "train", "val"], 3
        )


def test_four_folds_of_brca_m2c_each_train_on_three_sizeable_hospitals(samples):
    whole = load_dataset("brca-m2c", samples)
    folds = [resplit(whole, 4, fold).table for fold in range(4)]
    tested = [site for table in folds for site in set(table.domain[table.split == "test"])]
    assert sorted(tested) == sorted(set(whole.table.domain))
    for table in folds:
        assert (table.domain[table.split == "train"].value_counts() > 500).sum() >= 3
        assert (table.label[table.split == "val"] == 0).sum() > 100
        assert set(table.groupby("group").split.nunique()) == {1}


def test_a_brca_m2c_square_is_centred_on_its_cell(samples):
    cells = load_dataset("brca-m2c", samples)
    tile = cells.table.image[0].partition("#")[0]
    y, x, kind = np.loadtxt(samples / "brca-m2c" / "labels" / f"{tile[:-4]}_gt_class_coords.txt", int)[0]
    pixels = np.asarray(Image.open(samples / "brca-m2c" / "images" / tile).convert("RGB"))
    assert np.array_equal(cells.images([0])[0].transpose(1, 2, 0), pixels[y - 24 : y + 24, x - 24 : x + 24])
    assert cells.table.label[0] == kind - 1
