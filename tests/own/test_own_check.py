import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from own_surveys import picture, survey, write_csv
from PIL import Image

from tdlib.data import load_dataset
from tdlib.data.splits import resplit
from tdlib.errors import InputError
from tdlib.own import images, verify
from tdlib.own.check import check
from tdlib.own.dataset import read


@pytest.fixture
def rows(tmp_path):
    return survey(tmp_path)


@pytest.fixture
def listed(tmp_path):
    return lambda rows: write_csv(tmp_path / "survey.csv", rows)


def with_splits(rows):
    return [
        row | {"split": {"cam2": "Validation", "cam3": "test"}.get(row["domain"], "train")} for row in rows
    ]


def test_counts(rows, listed):
    found = check(listed(with_splits(rows)))
    assert found.as_json() == {
        "images": 24,
        "images_with_boxes": 16,
        "labels": {"deer": 8, "empty": 8, "fox": 8},
        "domains": {"cam0": 6, "cam1": 6, "cam2": 6, "cam3": 6},
        "splits": {"test": 6, "train": 12, "val": 6},
        "columns": [
            "survey.csv: path from 'path'; label from 'label'; domain from 'domain'; split from 'split'; "
            "boxes from 'boxes'."
        ],
        "faults": [],
        "warnings": [],
    }
    assert "12  train" in found.text() and found.text().endswith("No faults.")


def test_every_fault_is_listed_at_once(tmp_path, rows, listed):
    rows = with_splits(rows)
    (tmp_path / rows[0]["path"]).unlink()
    truncated = tmp_path / rows[1]["path"]
    truncated.write_bytes(truncated.read_bytes()[:900])
    rows[2]["boxes"] = [[30, 8, 50, 16]]
    rows[3]["boxes"] = "4;8;20;16"
    rows[4]["boxes"] = [[0.1, 0.2, 0.5, 0.5]]
    rows[5]["label"] = ""
    rows[6]["split"] = "tarin"
    rows[7]["mask"] = "nowhere.png"
    rows[8]["group"] = rows[20]["group"] = "burst"
    Image.open(tmp_path / rows[9]["path"]).save(tmp_path / rows[21]["path"], "TIFF")
    rows[10]["split"] = "test"
    rows[11]["boxes"] = "[[1, NaN, 2, 3]]"
    path = listed([*rows, rows[12] | {"domain": "cam9"}])
    path.write_text(path.read_text() + "a,b,c,d,e,f,g,h\n")
    expected = [
        "(line 2) is missing",
        "(line 3) is truncated",
        "(line 4) has the box [30, 8, 50, 16], which does not lie within an image of 40×32",
        "(line 5) has the boxes '4;8;20;16'",
        "(line 6) has the box [0.1, 0.2, 0.5, 0.5], which is smaller than a pixel",
        "(line 7) has no label",
        "(line 8): Unknown split 'tarin'. Did you mean 'train'?",
        "(line 9) has the mask nowhere.png, which is missing",
        "group 'burst' is in several splits",
        "same image is in several splits: cam1/empty/1.png (line 11) in 'train', cam3/empty/1.png",
        "domain 'cam1' is in several splits",
        "(line 13) has the boxes",
        "(line 26) is listed twice, with the domain 'cam9' and at line 14 with 'cam2'",
        "line 27: more cells than columns",
    ]
    faults = check(path).faults
    assert [sum(part in fault for fault in faults) for part in expected] == [1] * len(faults)
    with pytest.raises(InputError, match="14 faults") as raised:
        read(path, "camera-traps")
    assert all(fault in str(raised.value) for fault in faults)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({12: {"domain": "cam3"}}, "domain 'cam3' is in several splits: .* 'val', .* 'test'"),
        ({12: {"patient": "P"}, 18: {"patient": "P"}}, "group 'P' is in several splits: .* 'val', .* 'test'"),
        ({18: {"path": "copy.png"}}, "same image is in several splits: .* 'val', .* 'test'"),
        ({18: {"split": "id_val"}}, "domain 'cam3' is in several splits: .* 'id_val', .* 'test'"),
        (
            {0: {"split": "id_test", "slide": "S"}, 1: {"slide": "S"}},
            "group 'S' is in several splits: .* 'id_test', .* 'train'",
        ),
    ],
)
def test_a_leak_between_any_two_splits_is_refused(tmp_path, rows, listed, changes, fault):
    shutil.copyfile(tmp_path / rows[12]["path"], tmp_path / "copy.png")
    with pytest.raises(InputError, match=fault):
        read(listed([row | changes.get(n, {}) for n, row in enumerate(with_splits(rows))]), "histology")


def test_warnings_reach_the_dataset_and_the_terminal(rows, listed, capsys):
    rows = with_splits(rows)
    rows[-1]["label"] = "Fox"
    rows[0]["masks"] = "x"
    about, said = read(listed(rows), "camera-traps").credit, capsys.readouterr().err
    for part in (
        "never seen in training (1): Fox",
        "label from 'label'",
        "Fox / fox",
        "'masks' is not read",
    ):
        assert part in about and part in said


def test_one_domain_is_counted_but_cannot_be_studied(rows, listed):
    found = check(listed(rows[:6]))
    assert not found.faults and found.as_json()["domains"] == {"cam0": 6}
    with pytest.raises(InputError, match="one domain"):
        read(listed(rows[:6]), "histology")


def test_what_spans_domains_is_a_fault_when_any_may_be_held_out(tmp_path, rows, listed):
    shutil.copyfile(tmp_path / rows[0]["path"], tmp_path / rows[6]["path"])
    rows[1]["group"] = rows[13]["group"] = "1"
    group, copy = check(listed(rows)).faults
    assert "group '1' is in several domains" in group and "line 15" in group
    assert "same image is in several domains" in copy and "line 8" in copy


def test_given_splits_cannot_be_redrawn_into_a_leak(tmp_path, rows, listed):
    shutil.copyfile(tmp_path / rows[0]["path"], tmp_path / rows[6]["path"])
    dataset = read(listed(with_splits(rows)), "camera-traps")
    with pytest.raises(InputError, match=r"same image is in both .*cam0/deer/0.png"):
        for fold in range(4):
            resplit(dataset, 4, fold)


def test_drawn_splits_keep_domains_groups_and_copies_whole(tmp_path, listed):
    rows = [row | {"group": f"g{number // 2}"} for number, row in enumerate(survey(tmp_path, 6, each=6))]
    copies = [(number + 1, number + 2) for number in range(0, len(rows), 6)]
    for original, copy in copies:
        shutil.copyfile(tmp_path / rows[original]["path"], tmp_path / rows[copy]["path"])
    dataset = read(listed(rows), "camera-traps")
    tables = [resplit(dataset, None, fold).table for fold in range(dataset.folds)]
    for table in tables:
        assert set(table.split) == {"train", "id_val", "id_test", "val", "test"}
        assert table.groupby("group").split.nunique().max() == 1
        assert all(table.split[original] == table.split[copy] for original, copy in copies)
    assert (sum(table.split == "test" for table in tables) == 1).all()


def test_the_real_sample_keeps_its_folds(samples):
    dataset = load_dataset("cct-night", samples)
    prints = [resplit(dataset, 3, fold).fingerprint[:12] for fold in range(3)]
    assert prints == ["eb420f62c7f4", "fae763246cee", "7e1099055e87"]


def test_image_box_and_mask_refer_to_the_upright_picture(tmp_path, rows, listed):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = picture(tmp_path / rows[0]["path"], 100, exif=exif)
    mask = np.zeros((20, 16), np.uint8)
    mask[:10] = 1
    Image.fromarray(mask).save(tmp_path / "mask.png")
    rows[0] |= {"boxes": [[0, 20, 33, 21]], "mask": "mask.png"}
    dataset = read(listed(rows), "camera-traps")
    assert np.array_equal(dataset.read_image(rows[0]["path"]), np.rot90(stored, -1))
    assert dataset.boxes(0) == [(0, 0.5, 1, 0.5)]
    foreground = dataset.foregrounds([0])[0, 0]
    assert foreground[:70].min() == 255 and foreground[90:].max() == 0
    rows[0] |= {"width": 40, "height": 32}
    assert "upright it is 32×40" in check(listed(rows)).faults[0]


@pytest.mark.parametrize("name", ["L.JPG", "RGBA.png", "P.png", "CMYK.tif", "I;16.png", "I;16.tif", "LA.png"])
def test_every_kind_of_file_gives_the_same_picture_and_mask(tmp_path, name):
    grey, mode = np.kron([[0, 204], [0, 0]], np.ones((12, 12))).astype(np.uint8), name.split(".")[0]
    image = Image.fromarray(grey * np.uint16(257)) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(tmp_path / name, quality=95) if mode == "L" else image.save(tmp_path / name)
    assert np.allclose(images.read_upright(tmp_path / name), grey[..., None], atol=8)
    assert np.array_equal(images.read_mask(tmp_path / name), grey > 0)


def test_an_image_past_the_limit_is_a_fault(tmp_path, rows, listed, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 2000)
    picture(tmp_path / rows[0]["path"], 100, (50, 41))
    (fault,) = check(listed(rows)).faults
    assert "(line 2) has more than 2,000 pixels" in fault


def test_only_changed_files_are_opened_again(tmp_path, rows, listed, monkeypatch, capsys):
    path = listed(rows)
    with ThreadPoolExecutor(3) as pool:
        (before,) = set(pool.map(lambda _: read(path, "histology").fingerprint, range(3)))
    opened = []
    monkeypatch.setattr(verify, "decode", lambda file: opened.append(file) or images.decode(file))
    assert read(path, "histology").fingerprint == before and not opened
    picture(tmp_path / rows[3]["path"], 100)
    assert read(path, "histology").fingerprint != before
    assert opened == [tmp_path / rows[3]["path"]]
    assert capsys.readouterr().out == ""


def test_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, rows, listed, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    before = check(listed(rows)).content
    (cache,) = (tmp_path / "cache").glob("*/*")
    cache.write_text('{"cam0/deer/0.png": [')
    assert check(listed(rows)).content == before
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert check(listed(rows)).content == before


def test_the_command_prints_json_fails_and_needs_no_torch(tmp_path, rows, listed):
    rows[0]["path"] = "gone\x1b[2J.png"
    code = "import sys; sys.modules['torch'] = None; from tdlib.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "check", listed(rows), "--json"], capture_output=True)
    assert done.returncode == 1, done.stderr
    assert json.loads(done.stdout)["faults"] == ["gone\\x1b[2J.png (line 2) is missing."]


def test_what_limits_the_answer_is_a_warning(rows, listed):
    rows = [row | {"label": row["label"].replace("empty", "blank")} for row in with_splits(rows)]
    rows[0]["label"] = "lynx"
    untested, backgrounds = check(listed(rows)).warnings
    assert "no test domain" in untested and "(1): lynx" in untested and "'empty'" in backgrounds


def test_a_wrong_start_for_every_path_is_named_once(tmp_path, rows, listed):
    found = check(listed([row | {"path": f"{row['path']}.jpg"} for row in rows]))
    assert found.warnings[0].startswith(f"No image could be opened. Their paths start from {tmp_path}")


def test_a_folder_given_in_place_of_its_listing_names_the_listing(tmp_path, rows, listed):
    listed(rows)
    assert "in place of the folder (1): survey.csv" in check(tmp_path).warnings[0]
    write_csv(tmp_path / "cam0" / "list.csv", rows)
    with pytest.raises(InputError, match=r"lists them: list\.csv"):
        check(tmp_path / "cam0")


def test_id_splits_are_described_only_where_they_exist(rows, listed):
    about = read(listed([row | {"group": row["domain"]} for row in rows]), "histology").credit
    assert "too few groups" in about and "Whole groups" not in about
