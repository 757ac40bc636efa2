"""The WILDS readers, against `wilds` itself and against copies that are packed, partial or damaged."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import wilds_layouts as layouts
from PIL import Image

from tdlib.data import load_dataset
from tdlib.data.wilds import fmow, unpack
from tdlib.errors import InputError, MissingData
from tdlib.metrics import score
from tdlib.run import prepare
from tdlib.settings import make_settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:wilds")

NAMES = ["iwildcam", "camelyon17", "fmow"]
FOLDERS = dict(zip(NAMES, ["iwildcam_v2.0", "camelyon17_v1.0", "fmow_v1.1"], strict=True))


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("pooch.os_cache", lambda name: folder)
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("wilds")
    for name in NAMES:
        getattr(layouts, name)(root)
    return root


def copy_of(name, root, tmp_path):
    return shutil.copytree(root / FOLDERS[name], tmp_path / FOLDERS[name])


def pack(folder, archive, inside="."):
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        tar.add(folder, inside)
    return archive


def assert_same_rows(ours, theirs):
    fields = pd.DataFrame(theirs.metadata_array.numpy(), columns=theirs.metadata_fields)
    for column, values in (theirs.metadata_map or {}).items():
        fields[column] = [values[number] for number in fields[column]]
    columns = {
        "iwildcam": {"domain": "location", "group": "sequence"},
        "camelyon17": {"domain": "hospital", "group": "slide"},
        "fmow": {"domain": "year", "region": "region"},
    }
    assert set(ours.table.split) == set(theirs.split_dict)
    for split in theirs.split_dict:
        table, indices = ours.table.loc[ours.rows(split)], theirs.get_subset(split).indices
        assert table.label.tolist() == theirs.y_array[indices].tolist()
        for column, field in columns[ours.name].items():
            assert table[column].tolist() == fields[field][indices].astype(str).tolist()


@pytest.mark.parametrize("name", NAMES)
def test_rows_pixels_and_scores_are_those_of_wilds(name, root, monkeypatch):
    ours, theirs = load_dataset(name, root), layouts.official(name, root, monkeypatch)
    assert (ours.name, ours.evidence, len(ours.classes)) == (name, "wilds", theirs.n_classes)
    assert_same_rows(ours, theirs)
    rng = np.random.default_rng(0)
    for split in theirs.split_dict:
        table, subset = ours.table.loc[ours.rows(split)], theirs.get_subset(split)
        for image, index in zip(table.image, subset.indices, strict=True):
            assert np.array_equal(ours.read_image(image), theirs.get_input(index))
        guesses = np.where(rng.random(len(table)) < 0.8, table.label, rng.integers(2, size=len(table)))
        expected = layouts.official_scores(theirs, split, guesses)
        assert ours.metric in expected
        counts = table.assign(prediction=guesses, n=1)
        assert {metric: score(metric, counts) for metric in expected} == pytest.approx(expected)


def test_fmow_has_the_classes_of_wilds(root, monkeypatch):
    assert list(fmow.CLASSES) == list(layouts.official("fmow", root, monkeypatch).category_to_idx)


def test_real_camelyon17_rows(samples, tmp_path, monkeypatch):
    folder = tmp_path / "camelyon17_v1.0"
    folder.mkdir()
    (folder / "RELEASE_v1.0.txt").touch()
    shutil.copyfile(samples / "wilds-excerpts/camelyon17-metadata-sample.csv", folder / "metadata.csv")
    monkeypatch.setattr("tdlib.data.wilds.camelyon17.verified_content", lambda *_: "")
    ours = load_dataset("camelyon17", tmp_path)

    rows = pd.read_csv(folder / "metadata.csv")  # `wilds` needs the zeros that this copy has lost.
    rows.assign(patient=rows.patient.map("{:03}".format)).to_csv(folder / "metadata.csv", index=False)
    theirs = layouts.official("camelyon17", tmp_path, monkeypatch)
    assert_same_rows(ours, theirs)
    assert len(ours.table) == 10_000
    assert ours.table.image.tolist() == theirs._input_array


def test_real_iwildcam_rows(samples, tmp_path, monkeypatch):
    """The excerpt is all id_test, so its cameras are dealt into splits, and renumbered as `wilds` insists."""
    folder = tmp_path / "iwildcam_v2.0"
    folder.mkdir()
    (folder / "RELEASE_v2.0.txt").touch()
    shutil.copyfile(samples / "wilds-excerpts/iwildcam-categories.csv", folder / "categories.csv")
    rows = pd.read_csv(samples / "wilds-excerpts/iwildcam-metadata-sample.csv")
    for column in ("y", "location_remapped", "sequence_remapped"):
        rows[column] = pd.factorize(rows[column], sort=True)[0]
    rows["split"] = np.array(["train", "id_val", "id_test", "val", "test"])[rows.location_remapped % 5]
    rows.to_csv(folder / "metadata.csv", index=False)
    monkeypatch.setattr("tdlib.data.wilds.iwildcam.verified_content", lambda *_: "")
    ours, theirs = load_dataset("iwildcam", tmp_path), layouts.official("iwildcam", tmp_path, monkeypatch)
    assert_same_rows(ours, theirs)
    assert ours.table.image.tolist() == list(theirs._input_array)
    assert (len(ours.table), len(ours.classes), ours.empty_label) == (2826, 182, 0)


def test_readers_import_neither_torch_nor_wilds():
    code = (
        "import sys; from tdlib.data.wilds import camelyon17, fmow, iwildcam; "
        "sys.exit(bool({'torch', 'wilds'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", NAMES)
def test_no_copy_says_what_to_bring(name, root, tmp_path):
    other = root / FOLDERS[NAMES[NAMES.index(name) - 1]]
    for data in (tmp_path, tmp_path / "absent", other):
        with pytest.raises(MissingData, match=f"{FOLDERS[name]}.tar.gz"):
            load_dataset(name, data)


def test_a_partial_copy_says_so(root):
    assert "48 of 129,809 in train" in load_dataset("iwildcam", root).credit


def test_masks_come_first_then_confident_boxes(root):
    dataset, seen = load_dataset("iwildcam", root, layouts.FRAME), set()
    for row in dataset.table.itertuples():
        area = dataset.foregrounds([row.Index]).sum() / 255
        masked = (root / "instance_masks" / row.image).with_suffix(".png").exists()
        expected = 10 * 6 if masked else 12 * 8 if row.confidence >= 0.5 else 0
        assert area == pytest.approx(expected, rel=0.03)
        seen.add((expected, row.confidence))
    assert seen == {(60, 0.9), (60, 0.3), (96, 0.9), (0, 0.3), (0, 0.0)}


@pytest.mark.parametrize(("masks", "boxes"), [(True, False), (False, True), (False, False)])
def test_copy_paste_needs_masks_or_boxes(masks, boxes, tmp_path):
    folder = layouts.iwildcam(tmp_path, masks, boxes)
    (tmp_path / "instance_masks").mkdir(exist_ok=True)
    dataset = load_dataset("iwildcam", folder, layouts.FRAME)
    settings = make_settings({"dataset": "iwildcam", "method": "copy_paste_same_y"})
    assert dataset.foregrounds(dataset.rows("train")).any() == (masks or boxes)
    if masks or boxes:
        prepare(settings, dataset)
    else:
        with pytest.raises(InputError, match="CodaLab bundle"):
            prepare(settings, dataset)


def test_detections_are_clipped_or_refused(root, tmp_path):
    first, second = pd.read_csv(copy_of("iwildcam", root, tmp_path) / "metadata.csv").image_id[:2]

    def read_with(box):
        found = {"id": first, "max_detection_conf": 0.8, "detections": [{"bbox": box}]}
        failed = {"id": second, "failure": "Failure image access", "detections": None}
        (tmp_path / "megadetector_results.json").write_text(json.dumps({"images": [found, failed]}))
        return load_dataset("iwildcam", tmp_path)

    dataset = read_with([-0.01, 0.5, 0.26, 0.51])
    assert [dataset.boxes(row) for row in range(3)] == [[pytest.approx((0, 0.5, 0.25, 0.5))], [], []]
    with pytest.raises(InputError, match=f"image {first}: the box"):
        read_with([10, 20, 30, 40])
    (tmp_path / "megadetector_results.json").write_text('{"images": [{"id"')
    with pytest.raises(InputError, match=r"Cannot read .*megadetector_results"):
        load_dataset("iwildcam", tmp_path)


@pytest.mark.parametrize(
    ("info", "faint"),
    [
        ({"detector": "md_v1000.0.0-spruce.pt"}, True),
        ({"detector": "md_v4.1.0.pb"}, False),
        ({"detector_metadata": {"typical_detection_threshold": 0.5}}, False),
    ],
)
def test_megadetector_s_own_output_serves_iwildcam(root, tmp_path, info, faint):
    names = pd.read_csv(copy_of("iwildcam", root, tmp_path) / "metadata.csv").filename[:3]
    animal, other = [0.25, 0.5, 0.25, 0.5], [0, 0, 0.1, 0.1]
    clutter = [{"category": "2", "conf": 0.9, "bbox": other}, {"category": "1", "conf": 0.01, "bbox": other}]
    images = [
        {
            "file": f"D:\\train\\{name}",
            "detections": [{"category": "1", "conf": conf, "bbox": animal}, *clutter],
        }
        for name, conf in zip(names, (0.9, 0.3, 0.1), strict=True)
    ]
    output = {"info": info, "detection_categories": {"1": "animal", "2": "person"}}
    (tmp_path / "megadetector_results.json").write_text(json.dumps(output | {"images": images}))
    dataset = load_dataset("iwildcam", tmp_path)
    assert [dataset.boxes(row) for row in range(4)] == [
        [tuple(animal)],
        [tuple(animal)] * faint,
        [],
        [],
    ]
    (tmp_path / "megadetector_results.json").write_text(json.dumps({"images": [{"file": "other.jpg"}]}))
    with pytest.raises(InputError, match="none of its files"):
        load_dataset("iwildcam", tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_damage_after_a_good_read_is_named_and_counted(name, root, tmp_path):
    folder = copy_of(name, root, tmp_path)
    table = load_dataset(name, tmp_path).table
    gone, cut = (next(folder.rglob(image)) for image in table.image[:2])
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-40])
    message = rf"2 of {len(table)} images .*{gone.name} \(missing\).*{cut.name} \(truncated"
    with pytest.raises(InputError, match=message):
        load_dataset(name, tmp_path)


def test_images_are_decoded_once(root, monkeypatch):
    first = load_dataset("iwildcam", root)
    monkeypatch.setattr(Image, "open", lambda path: pytest.fail(f"{path} was decoded again"))
    assert load_dataset("iwildcam", root / "iwildcam_v2.0").fingerprint == first.fingerprint


def test_the_fingerprint_follows_images_and_masks_but_not_the_path(root, tmp_path):
    layouts.iwildcam(tmp_path)
    fingerprints = [load_dataset("iwildcam", tmp_path).fingerprint]
    assert fingerprints == [load_dataset("iwildcam", root).fingerprint]
    for pattern in ("iwildcam_v2.0/train/*.jpg", "instance_masks/*.png"):
        Image.new("L", layouts.FRAME, 1).save(next(tmp_path.glob(pattern)))
        fingerprints.append(load_dataset("iwildcam", tmp_path).fingerprint)
    assert len(set(fingerprints)) == 3


@pytest.mark.parametrize(
    ("name", "table", "column", "value"),
    [
        ("iwildcam", "metadata.csv", "y", "7"),
        ("iwildcam", "metadata.csv", "split", "dev"),
        ("camelyon17", "metadata.csv", "tumor", "2"),
        ("camelyon17", "metadata.csv", "center", ""),
        ("fmow", "rgb_metadata.csv", "timestamp", "01/02/2014"),
        ("fmow", "rgb_metadata.csv", "category", "moon_base"),
    ],
)
def test_a_bad_cell_is_named_by_line(name, table, column, value, root, tmp_path):
    path = copy_of(name, root, tmp_path) / table
    rows = pd.read_csv(path, dtype=str)
    rows.loc[3, column] = value
    rows.to_csv(path, index=False)
    with pytest.raises(InputError, match=f"line 5: {column} '{value}'"):
        load_dataset(name, tmp_path)
    rows.drop(columns=column).to_csv(path, index=False)
    with pytest.raises(InputError, match=f"Cannot read .*{column}"):
        load_dataset(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "archive", "inside", "data"),
    [
        ("fmow", "fmow_v1.1.tar.gz", ".", "."),
        ("fmow", "download.tar.gz", "fmow_v1.1", "download.tar.gz"),
        ("camelyon17", "camelyon17_v1.0/archive.tar.gz", ".", "."),
    ],
)
def test_an_archive_reads_as_its_folder_and_unpacks_once(name, archive, inside, data, root, tmp_path, capsys):
    (tmp_path / archive).parent.mkdir(exist_ok=True)
    pack(root / FOLDERS[name], tmp_path / archive, inside)
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: load_dataset(name, tmp_path / data).fingerprint, range(3)))
    assert found == {load_dataset(name, root).fingerprint}
    assert capsys.readouterr().err.count("Unpacking") == 1


def test_masks_and_boxes_are_found_beside_an_archive(root, tmp_path):
    folder = layouts.iwildcam(tmp_path)
    archive = pack(folder, tmp_path / "iwildcam_v2.0.tar.gz", folder.name)
    shutil.rmtree(folder)
    expected = load_dataset("iwildcam", root).fingerprint
    assert [load_dataset("iwildcam", data).fingerprint for data in (archive, tmp_path)] == [expected] * 2
    with pytest.raises(MissingData):
        load_dataset("fmow", archive)


def test_what_a_kill_left_is_not_taken_for_the_dataset(root, tmp_path):
    archive = pack(root / "fmow_v1.1", tmp_path / "fmow_v1.1.tar.gz")
    folder = unpack.extract(archive)
    partial = folder.rename(folder.with_name(f".partial-{folder.name}"))
    shutil.rmtree(partial / "images")
    assert load_dataset("fmow", tmp_path).fingerprint == load_dataset("fmow", root).fingerprint
    assert not partial.exists()


def test_a_bad_archive_or_a_full_disk_leaves_nothing(root, tmp_path, monkeypatch):
    archive = pack(root / "fmow_v1.1", tmp_path / "fmow_v1.1.tar.gz")
    whole = archive.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-8] + bytes(8), b"<html>Server error</html>"):
        archive.write_bytes(content)
        with pytest.raises(InputError, match="Cannot unpack"):
            load_dataset("fmow", tmp_path)
    archive.write_bytes(whole)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**8))
    with pytest.raises(InputError, match=r"0\.1 GB free"):
        load_dataset("fmow", tmp_path)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_an_archive_in_a_read_only_folder_unpacks_into_the_cache(root, tmp_path, cache, monkeypatch):
    archive = pack(root / "fmow_v1.1", tmp_path / "fmow_v1.1.tar.gz")
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    assert unpack.extract(archive).parent == cache


def test_the_mirror_reads_as_the_official_folder(root, tmp_path):
    mirror = layouts.parquet_mirror(root / "camelyon17_v1.0", tmp_path)
    expected = load_dataset("camelyon17", root)
    for data in (tmp_path, mirror, mirror / "data"):
        dataset = load_dataset("camelyon17", data)
        pd.testing.assert_frame_equal(
            dataset.table.drop(columns="image"), expected.table.drop(columns="image")
        )
    assert np.array_equal(dataset.images(range(100)), expected.images(range(100)))
    assert "mirror" in dataset.credit


def test_a_mirror_that_is_not_whole_is_refused(root, tmp_path):
    folder = layouts.parquet_mirror(root / "camelyon17_v1.0", tmp_path) / "data"
    shard = folder / "train-00001-of-00002.parquet"
    pd.read_parquet(shard).drop(columns="center").to_parquet(shard)
    with pytest.raises(InputError, match="no column named center"):
        load_dataset("camelyon17", tmp_path)
    shard.write_bytes(shard.read_bytes()[:999])
    with pytest.raises(InputError, match=f"Cannot unpack .*{shard.name}"):
        load_dataset("camelyon17", tmp_path)
    for path in (shard, *folder.glob("test-*")):
        path.unlink()
    with pytest.raises(InputError, match=rf"lacks {shard.name}, test-\*"):
        load_dataset("camelyon17", tmp_path)
