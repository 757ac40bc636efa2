"""Unlabelled images from WILDS's folders and from a user's manifest."""

import numpy as np
import pytest
import wilds_layouts
from PIL import Image

from tdlib.data import load_dataset
from tdlib.data.unlabelled import with_unlabelled
from tdlib.errors import InputError
from tdlib.own.check import check
from tdlib.settings import make_settings
from tdlib.train import train


@pytest.mark.parametrize(
    ("name", "count", "domains"), [("iwildcam", 12, {"0", "1", "2"}), ("camelyon17", 4, {"2"})]
)
def test_wilds_unlabelled_folder_is_found_beside_the_labelled_one(name, count, domains, tmp_path):
    folder = getattr(wilds_layouts, name)(tmp_path)
    settings = make_settings({"dataset": name, "method": "noisy_student", "steps": 2, "batch_size": 4})
    with pytest.raises(InputError, match=f"{name}_unlabeled_v1.0"):
        train(settings, before := load_dataset(name, folder, (32, 32)), tmp_path / "runs")
    wilds_layouts.unlabelled(tmp_path)
    for data in (tmp_path, folder):
        dataset = load_dataset(name, data, (32, 32))
        table = with_unlabelled(dataset).unlabelled.table
        assert (len(table), set(table.domain), set(table.label)) == (count, domains, {-1})
        assert dataset.fingerprint == before.fingerprint  # The other methods' runs stay as they are.
    assert train(settings, dataset, tmp_path / "runs").finished


def survey(folder, extra):
    rng, lines = np.random.default_rng(0), ["path,label,domain,group,split"]
    for number in range(30):
        Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(folder / f"{number}.png")
    lines += [f"{n}.png,{'ab'[n % 2]},site-{n % 3},slide-{n % 6}," for n in range(24)]
    (folder / "survey.csv").write_text("\n".join([*lines, *extra]))
    return folder / "survey.csv"


@pytest.mark.parametrize("spelling", ["unlabelled", "Unlabeled", "test_unlabeled"])
def test_a_manifests_unlabelled_rows_train_swav_and_change_no_other_run(spelling, tmp_path):
    before = load_dataset("histology", survey(tmp_path, []))
    path = survey(tmp_path, [f"{n}.png,{'secret' * (n % 2)},new,,{spelling}" for n in range(24, 30)])
    found, dataset = check(path).as_json(), load_dataset("histology", path)
    assert (found["images"], found["splits"]["unlabelled"], found["faults"]) == (30, 6, [])
    assert dataset.fingerprint == before.fingerprint and dataset.classes == ("a", "b")
    settings = make_settings({"dataset": "histology", "method": "swav", "steps": 1, "batch_size": 4})
    assert len(train(settings, dataset, tmp_path / "runs").compute) == 2


def test_an_unlabelled_image_that_gives_a_scored_one_away_is_left_out(tmp_path):
    path = survey(
        tmp_path, ["24.png,,site-0,slide-0,unlabelled", "25.png,,new,,unlabelled", "26.png,,new,,unlabelled"]
    )
    (tmp_path / "25.png").write_bytes((tmp_path / "0.png").read_bytes())
    found = check(path)
    assert found.unlabelled.image.tolist() == ["26.png"] and "24.png, 25.png" in " ".join(found.warnings)


def test_a_blank_label_is_a_fault_that_names_the_way_out(tmp_path):
    found = check(survey(tmp_path, ["24.png,,new,,"]))
    assert "has no label" in found.faults[0] and "the split `unlabelled`" in " ".join(found.warnings)
