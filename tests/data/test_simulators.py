"""The properties that the simulators are built to have, measured on their tables and pixels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import label as components

from tdlib.data import load_dataset
from tdlib.data.sim import hospitals as sim_hospitals


@pytest.fixture(scope="module")
def cameras():
    return load_dataset("sim-cameras", size=(96, 96))


@pytest.fixture(scope="module")
def hospitals():
    return load_dataset("sim-hospitals", size=(96, 96))


@pytest.fixture(scope="module")
def land():
    return load_dataset("sim-land")


@pytest.mark.parametrize("name", ["cameras", "hospitals", "land"])
def test_an_image_depends_on_its_row_alone(name, request):
    dataset, rows = request.getfixturevalue(name), np.array([0, 1, 900, 2000])
    again = replace(load_dataset(dataset.name), size=dataset.size)
    images = dataset.pixels.decode("images", rows, 1)
    assert again.fingerprint == dataset.fingerprint and dataset.evidence == "simulated"
    assert np.array_equal(again.pixels.decode("images", rows[::-1], 2)[::-1], images)
    assert len({image.tobytes() for image in images}) == 4
    assert dataset.scored_splits == ["id_val", "id_test", "val", "test"]


def test_twenty_species_or_more_rare_and_common_and_few_at_a_camera(cameras):
    table = cameras.table
    counts = table.query("split == 'train' and label > 0").label.value_counts()
    assert len(counts) == len(cameras.classes) - 1 >= 20
    assert counts.max() > 10 * counts.min()
    assert table.groupby("domain").label.nunique().max() < 6
    assert table.query("split == 'train'").groupby("domain").label.min().eq(cameras.empty_label).all()


def test_unseen_cameras_stand_in_old_habitats_which_predict_the_species(cameras):
    animals = cameras.table.query("label > 0").assign(habitat=lambda t: t.domain.str.split("-").str[0])
    train, test = (animals[animals.split == split] for split in ("train", "test"))
    assert not set(train.domain) & set(test.domain) and set(train.habitat) == set(test.habitat)
    usual = pd.crosstab(train.label, train.habitat).idxmax(axis=1)
    assert (test.label.map(usual) == test.habitat).mean() > 2 / train.habitat.nunique()


def test_a_cameras_background_is_fixed_and_its_own(cameras):
    empty = cameras.table.query("split == 'train' and label == 0").groupby("domain").head(2)
    likeness = np.corrcoef(cameras.images(empty.index).mean(axis=1).reshape(len(empty), -1))
    np.fill_diagonal(likeness, -1)
    assert empty.domain.iloc[likeness.argmax(axis=1)].tolist() == empty.domain.tolist()


def test_a_mask_lies_in_its_box_and_covers_what_differs_from_the_background(cameras):
    frames = cameras.table[cameras.table.domain == cameras.table.domain[0]].head(24)
    grey, masks = cameras.images(frames.index).mean(axis=1), cameras.foregrounds(frames.index)[:, 0] > 0
    view = grey[frames.label == 0].mean(axis=0)
    for row, image, mask in zip(frames.index, grey, masks, strict=True):
        assert mask.any() == bool(cameras.boxes(row)) == (frames.label[row] > 0)
        for box in cameras.boxes(row):
            x, y, width, height = np.rint(96 * np.array(box)).astype(int)
            assert mask[y : y + height, x : x + width].sum() == mask.sum()
            residual = abs(image - view * image[~mask].mean() / view[~mask].mean())
            assert residual[mask].mean() > 2 * residual[~mask].mean()


@pytest.fixture(scope="module")
def patches(hospitals):
    """Sixty patches from each hospital, with their brightness, and their stains by the Beer–Lambert law."""
    table = hospitals.table.groupby("group").head(6)
    images, measured = hospitals.images(table.index), []
    for domain, image in zip(table.domain, images, strict=True):
        hospital = sim_hospitals.HOSPITALS[int(domain[-1])]
        stains = np.transpose([hospital.haematoxylin, hospital.eosin])
        density = -np.log((image.reshape(3, -1) + 0.5) / 248)
        amounts = np.linalg.pinv(stains) @ density
        nuclei = amounts[0].reshape(96, 96) > np.quantile(amounts[0], 0.9) / 2
        measured.append((image.mean(), abs(stains @ amounts - density).mean(), components(nuclei)[1]))
    return table.join(pd.DataFrame(measured, table.index, ["brightness", "misfit", "nuclei"]))


def test_five_balanced_hospitals_each_with_its_own_two_stains(hospitals, patches):
    domains = hospitals.table.groupby("split").domain.nunique()
    assert domains[["train", "val", "test"]].tolist() == [3, 1, 1]
    assert hospitals.table.groupby(["domain", "split"]).label.mean().eq(0.5).all()
    assert len({(each.haematoxylin, each.eosin) for each in sim_hospitals.HOSPITALS}) == 5
    assert patches.misfit.max() < 0.005


def test_tumour_is_darker_in_training_and_paler_in_the_test_hospital(patches):
    brightness = patches.pivot_table("brightness", ["split", "domain"], "label")
    darker = brightness[0] - brightness[1]
    assert (darker["train"] > 10).all() and (darker["test"] < -10).all()


def test_shape_carries_the_label_in_every_hospital(patches):
    right = (patches.nuclei < patches.nuclei.median()) == patches.label
    assert right.groupby(patches.domain).mean().min() > 0.8


def test_land_is_split_by_year_in_regions_of_unequal_size(land):
    years = land.table.domain.astype(int).groupby(land.table.split)
    assert years.max()[["train", "val"]].tolist() == [2012, 2015]
    assert years.min()[["val", "test"]].tolist() == [2013, 2016]
    sizes = land.table.region.value_counts().drop("Other")
    assert sizes.max() > 3 * sizes.min() and land.metric == "worst_region_accuracy"


def test_the_land_drifts_with_the_year(land):
    table = land.table.query("region == 'Europe'").groupby("domain").head(6)
    red, _, blue = land.images(table.index).mean(axis=(2, 3)).T
    assert np.corrcoef(table.domain.astype(int), blue / red)[0, 1] > 0.6
