import csv
import json
import shutil
from unicodedata import normalize

import numpy as np
import openpyxl
import pytest
from own_surveys import (
    FORMATS,
    camtrap_tables,
    coco,
    copy_in,
    megadetector,
    picture,
    survey,
    write_camtrap,
    write_csv,
    write_json,
    write_xlsx,
)
from PIL import Image

from tdlib.data import load_dataset
from tdlib.errors import InputError
from tdlib.own import tables as table_files
from tdlib.own.check import check
from tdlib.own.dataset import read


@pytest.fixture
def rows(tmp_path):
    return survey(tmp_path)


def cameras(path):
    return read(path, "camera-traps")


def by_image(path, column):
    table = check(path).table
    return dict(zip(table.image, table[column], strict=True))


def test_a_manifest_becomes_a_dataset(tmp_path, rows):
    dataset = load_dataset("camera-traps", write_csv(tmp_path / "survey.csv", rows))
    assert (dataset.kind, dataset.metric, dataset.size, dataset.folds) == (
        "cameras",
        "macro_f1",
        (224, 160),
        3,
    )
    assert dataset.classes == ("deer", "empty", "fox") and dataset.empty_label == 1
    assert dataset.boxes(0) == [(0.1, 0.25, 0.5, 0.5)]
    assert dataset.images([0]).shape == (1, 3, 160, 224)
    assert "Your own 24 images from 4 domains" in dataset.credit


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_order_and_place_gives_one_dataset(tmp_path, form):
    rows = survey(tmp_path / "here")
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    clean = cameras(write_csv(tmp_path / "here" / "clean.csv", rows))
    assert cameras(FORMATS[form](tmp_path / "there", rows[::-1])).fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text,
        lambda text: "Survey 2024\n\n" + text.replace("\n", "\n,,,\n"),
        lambda text: text.replace("path,label,domain,boxes", " Path , LABEL,Domain ,Boxes"),
        lambda text: text.replace("/", "\\").replace("\n", "\r\n"),
        lambda text: text.replace("\ncam", "\n./cam").replace(",empty,", ",Empty,"),
        lambda text: text.replace(",", ";").replace("; ", ", "),
        lambda text: text.replace("[[", "[").replace("]]", ".0]"),
        lambda text: text + text.splitlines()[0],
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, rows, respell):
    clean = write_csv(tmp_path / "clean.csv", rows)
    (tmp_path / "saved.csv").write_bytes(respell(clean.read_text()).encode())
    assert cameras(tmp_path / "saved.csv").fingerprint == cameras(clean).fingerprint


def test_absolute_paths_do_not_enter_the_fingerprint(tmp_path, rows):
    absolute = write_csv(tmp_path / "a.csv", [row | {"path": str(tmp_path / row["path"])} for row in rows])
    assert cameras(absolute).fingerprint == cameras(write_csv(tmp_path / "b.csv", rows)).fingerprint


@pytest.mark.parametrize("form", ["csv", "xlsx", "coco"])
def test_labels_stay_text(tmp_path, form):
    labels = ("$x_1$", "../x", "007", "7", "<script>", "NA", 'a"b')
    rows = survey(tmp_path, 2, [f"{number}" for number in range(len(labels))], 1)
    rows = [row | {"label": labels[int(row["label"])]} for row in rows]
    assert cameras(FORMATS[form](tmp_path, rows)).classes == labels


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_and_spaces_have_one_spelling(tmp_path, stored, typed):
    rows = survey(tmp_path, 2, [normalize(stored, "chèvre naine"), "fox"], 1)
    detections = json.dumps(megadetector(tmp_path, rows, "/elsewhere/"), ensure_ascii=False)
    (tmp_path / "md.json").write_text(normalize(typed, detections), encoding="utf-8")
    rows[0] |= {"path": normalize(typed, rows[0]["path"]), "label": normalize(typed, "chèvre\xa0naine")}
    dataset = cameras(write_csv(tmp_path / "a.csv", [row | {"boxes": []} for row in rows]))
    assert dataset.classes == ("chèvre naine", "fox") and all(dataset.table.boxes)


def test_a_workbook_is_read_as_it_is_shown(tmp_path, rows):
    path = write_xlsx(tmp_path / "a.xlsx", [row | {"label": 7 if row["boxes"] else 2.5} for row in rows])
    book = openpyxl.load_workbook(path)
    book.active["B2"].number_format = "000"
    book.active.insert_rows(1, 2)
    book.create_sheet("Notes", 0)["A1"] = "Read me"
    book.save(path)
    assert check(path).as_json()["labels"] == {"007": 1, "2.5": 8, "7": 15}
    book.copy_worksheet(book.worksheets[1])
    book.save(path)
    with pytest.raises(InputError, match="2 sheets"):
        check(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "no column named path, label, domain"),
        ("a.csv", b"path,label,trap\n", "no column named domain"),
        ("a.csv", b"path,label,domain\n", "no images"),
        ("a.csv", b"path,label,Label,domain\n", "two columns named label"),
        ("a.csv", b'path,label,domain,note\na,b,c,"oh\nd,e,f,\n', "quote on line 2 is never closed"),
        ("a.csv", "path,label,domain\na,é,c".encode("cp1252"), "UTF-8"),
        ("a.csv", b"path,label,domain\n" + b"a" * 2**18, "field limit"),
        ("a.jsonl", b'{"path": "a"}\n\n{"path": }', "line 3"),
        ("a.xlsx", b"path,label,domain", "xlsx workbook"),
        ("a.json", b'{"images": [', "as JSON"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json", b"[1]", "neither"),
        ("a.json", b'{"images": []}', "no list named 'categories'"),
        ("a.json", b'{"resources": [1]}', "no resource named 'deployments'"),
        ("a.json", b'{"images": [], "detection_categories": {}}', "MegaDetector"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_listing_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        check(tmp_path / name)


@pytest.mark.parametrize(
    ("module", "name", "form", "message"),
    [
        (table_files, "MAX_ROWS", "csv", "10 rows"),
        (table_files, "MAX_ROWS", "xlsx", "10 rows"),
        (table_files, "MAX_BYTES", "xlsx", "10 bytes once unpacked"),
        (table_files, "MAX_JSON_VALUES", "coco", "10 values"),
    ],
)
def test_limits(tmp_path, rows, monkeypatch, module, name, form, message):
    monkeypatch.setattr(module, name, 10)
    with pytest.raises(InputError, match=f"more than {message}"):
        check(FORMATS[form](tmp_path, rows))


def test_a_tree_skips_clutter_and_names_strays(tmp_path, rows):
    for name in ("cam0/deer/._0.png", "__MACOSX/a/b.png", "outputs/study/runs/a/examples.jpg", "cam0/a.png"):
        picture(tmp_path / name, 100)
    (tmp_path / "cam0/deer/clip.mp4").touch()
    (tmp_path / "cam0/loop").symlink_to(tmp_path)
    found = check(tmp_path)
    assert found.as_json()["images"] == len(rows)
    assert found.faults == ["cam0/a.png does not lie at domain/label/image."]
    assert "clip.mp4" in found.warnings[0]
    with pytest.raises(InputError, match=r"No image in .* lies at domain/label/image"):
        check(tmp_path / "cam1")


def test_a_tree_that_is_too_deep_is_refused(tmp_path):
    tmp_path.joinpath(*"d" * 40).mkdir(parents=True)
    with pytest.raises(InputError, match="more than 32 folders"):
        check(tmp_path)


def test_coco_rescales_boxes_and_leaves_out_what_has_no_one_label(tmp_path):
    rows = survey(tmp_path / "images")
    content = coco(rows)
    content["images"][0] |= {"width": 400, "height": 320, "location": 7, "seq_id": "s"}
    content["annotations"][0]["bbox"] = [40, 80, 200, 160]
    content["annotations"].append({"image_id": "i1", "category_id": 2})
    content["images"][2]["corrupt"] = True
    del content["annotations"][3]
    found = check(write_json(tmp_path / "a.json", content))
    first = found.table.iloc[0]
    assert (first.domain, first.group, first.boxes) == ("7", "s", [(0.1, 0.25, 0.5, 0.5)])
    assert len(found.table) == len(rows) - 3 and not found.faults
    for reason in ("several labels", "corrupt", "no label"):
        assert any(reason in warning for warning in found.warnings)


def test_coco_faults_name_their_records(tmp_path, rows):
    content = coco(rows)
    del content["images"][0]["location"]
    content["annotations"][1]["bbox"] = [1, 2, "wide", 4]
    content["annotations"][2]["category_id"] = 99
    content["annotations"][3]["image_id"] = "nobody"
    faults = "\n".join(check(write_json(tmp_path / "a.json", content)).faults)
    for part in ("images[0]) has no domain", "annotations[1]: bbox", "id '99'", "id 'nobody'"):
        assert part in faults


def test_camtrap_events_label_the_media_taken_during_them(tmp_path, rows):
    tables = camtrap_tables(tmp_path, rows)
    event = {"deploymentID": "d-cam0", "observationLevel": "event", "observationType": "animal"}
    event |= {"eventID": "e", "eventStart": "2021-05-01T02:00:00+02:00", "eventEnd": "2021-05-01T00:02:00.5Z"}
    tables["observations"][:2] = [event | {"scientificName": "Lynx lynx"}]
    tables["observations"].append(tables["observations"][2] | {"observationType": "human"})
    tables["observations"][-1]["classificationMethod"] = "machine"
    path = write_camtrap(tmp_path, tables)
    assert list(by_image(path, "label").values())[:5] == ["Lynx lynx", "Lynx lynx", "empty", "empty", "fox"]
    assert list(by_image(tmp_path, "group").values())[:4] == ["d-cam0/e"] * 3 + [None]
    tables["media"][0]["timestamp"] = "01/05/2021 00:00"
    assert "media.csv, line 2: timestamp" in check(write_camtrap(tmp_path, tables)).faults[0]


def test_camtrap_media_that_are_not_local_images_are_left_out(tmp_path, rows):
    tables = camtrap_tables(tmp_path, rows)
    tables["media"][0] |= {"filePath": "https://example.invalid/0", "fileName": "0.png"}
    tables["media"][1] |= {"filePath": "https://example.invalid/1", "fileName": "1.png"}
    tables["media"][2]["fileMediatype"] = "video/mp4"
    picture(tmp_path / "media/1.png", 100)
    found = check(write_camtrap(tmp_path, tables))
    assert len(found.table) == len(rows) - 2 and "media/1.png" in set(found.table.image)
    assert "not images (1)" in found.warnings[0] and "(1): 0.png" in found.warnings[1]


def test_megadetector_gives_confident_animals_to_images_without_boxes(tmp_path, rows):
    content = megadetector(tmp_path, rows, prefix="D:\\field\\")
    content["images"][0]["detections"] += [
        {"category": "1", "conf": 0.1, "bbox": [0, 0, 0.1, 0.1]},
        {"category": "2", "conf": 0.9, "bbox": [0, 0, 0.2, 0.2]},
    ]
    content["images"][1] |= {"detections": None, "failure": "Failure image access"}
    write_json(tmp_path / "md.json", content)
    listed = [row | {"boxes": [[0, 0, 40, 32]] if number == 4 else []} for number, row in enumerate(rows)]
    found = check(write_csv(tmp_path / "a.csv", listed))
    assert found.table.boxes[[0, 1, 4]].tolist() == [[(0.1, 0.25, 0.5, 0.5)], [], [(0, 0, 1, 1)]]
    assert "(1): cam0/deer/1.png" in found.warnings[0]
    (tmp_path / "md.json").write_text(json.dumps(content)[:-9])
    assert "md.json as JSON" in check(tmp_path / "a.csv").faults[0]


def test_megadetector_paths_that_fit_several_images_fit_none(tmp_path, rows):
    content = megadetector(tmp_path, rows[:1])
    content["images"][0]["file"] = "0.png"
    write_json(tmp_path / "md.json", content)
    assert not any(check(tmp_path).table.boxes)


@pytest.mark.parametrize("form", FORMATS)
def test_the_real_camera_traps_in_each_format(samples, tmp_path, form):
    folder, rows = samples / "cct-night", []
    with (folder / "manifest.csv").open() as file:
        for row in list(csv.DictReader(file))[::12]:
            boxes = [[float(number) for number in row["bbox"].split(";")]] if row["bbox"] else []
            label = row["class"] if boxes else "empty"
            rows.append(copy_in(tmp_path, folder / row["filename"], row["location"], label, boxes))
    clean = cameras(write_csv(tmp_path / "clean.csv", rows))
    dataset = cameras(FORMATS[form](tmp_path, rows))
    assert len(dataset.table) == 100 and len(dataset.classes) == 7 and dataset.folds == 3
    assert dataset.table.drop(columns="boxes").equals(clean.table.drop(columns="boxes"))
    assert np.allclose(*([*each.table.boxes.sum()] for each in (dataset, clean)), atol=2e-6)


def test_the_real_tiles_as_a_tree(samples, tmp_path):
    for tile in (samples / "camelyon16-tiles").glob("*/*.png"):
        hospital = "radboud" if int(tile.name.split("_")[1]) <= 70 else "utrecht"
        copy_in(tmp_path, tile, hospital, tile.parent.name, [])
    dataset = load_dataset("histology", tmp_path)
    assert dataset.table.domain.value_counts().to_dict() == {"radboud": 57, "utrecht": 32}
    assert (dataset.classes, dataset.folds, dataset.metric) == (("normal", "tumor"), 2, "accuracy")
    with Image.open(tmp_path / dataset.table.image[0]) as first:
        assert np.allclose(dataset.images([0]).mean((0, 2, 3)), np.asarray(first).mean((0, 1))[:3], atol=1)
