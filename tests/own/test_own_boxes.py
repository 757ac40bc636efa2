"""Boxes from detectors and from annotation tools, and SpeciesNet's labels."""

import pytest
from own_surveys import coco, megadetector, survey, write_csv, write_json

from tdlib.errors import InputError
from tdlib.own.check import check
from tdlib.own.listing import Listing
from tdlib.own.reading import read_listing, read_predictions

BOX = (0.1, 0.25, 0.5, 0.5)
FOX, BLANK = "1;mammalia;carnivora;canidae;vulpes;vulpes;red fox", "2;;;;;;blank"


@pytest.fixture
def rows(tmp_path):
    return survey(tmp_path)


@pytest.fixture
def bare(tmp_path, rows):
    return write_csv(tmp_path / "a.csv", [row | {"boxes": []} for row in rows])


def detection(conf, category="1", box=BOX):
    return {"category": category, "conf": conf, "bbox": box}


@pytest.mark.parametrize(
    ("model", "stated", "given", "used"),
    [
        (None, None, None, 0.2),
        ("md_v1000.0.0-spruce.pt", None, None, 0.2),
        ("C:\\v2\\md_v5a.0.0.pt", None, None, 0.2),
        ("md_v4.1.0.pb", None, None, 0.8),
        ("md_v4.1.0.pb", "0.3", None, 0.3),
        (None, 0.8, 0, 0),
    ],
)
def test_the_threshold_is_the_user_s_the_file_s_or_the_model_s(
    tmp_path, rows, bare, model, stated, given, used
):
    info = {"detector": model, "detector_metadata": {"typical_detection_threshold": stated}}
    content, kept = megadetector(tmp_path, rows) | {"info": info}, {0: 4, 0.2: 3, 0.3: 2, 0.8: 1}[used]
    for image, conf in zip(content["images"], (0.9, 0.5, 0.25, 0.1), strict=False):
        image["detections"] = [detection(conf)]
    write_json(tmp_path / "md.json", content)
    (tmp_path / "a.yaml").write_text("source: a.csv\n" + f"threshold: {given}" * (given is not None))
    found = check(tmp_path / "a.yaml")
    assert found.table.boxes[:4].tolist() == [[BOX]] * kept + [[]] * (4 - kept)
    assert f"at confidence {used} or more" in found.text()
    assert any("sure of no animal" in warning for warning in found.warnings) == (kept < 2)


def test_a_threshold_that_is_no_fraction_is_a_fault(tmp_path, rows, bare):
    info = {"detector_metadata": {"typical_detection_threshold": 20}}
    write_json(tmp_path / "md.json", megadetector(tmp_path, rows) | {"info": info})
    assert "typical_detection_threshold 20" in check(bare).faults[0]


def test_speciesnet_gives_its_animals_boxes(tmp_path, rows, bare):
    found = [
        {
            "detections": [
                detection(1, "0", (0, 0, 1, 1)),
                detection(0.3),
                detection(0.9, "2", (0, 0, 0.1, 1)),
            ]
        },
        {"failures": ["DETECTOR"]},
        {"detections": [detection(0.04)]},
        {"failures": ["GEOLOCATION"], "detections": [detection(0.9)]},
    ]
    results = [{"filepath": f"/data/{row['path']}"} | each for row, each in zip(rows, found, strict=False)]
    path = write_json(tmp_path / "predictions.json", {"predictions": results})
    assert check(bare).table.boxes[:4].tolist() == [[BOX], [], [], [BOX]]
    assert "(21): cam0/deer/1.png" in check(bare).warnings[0]
    with pytest.raises(InputError, match="SpeciesNet's output"):
        check(path)
    write_json(tmp_path / "md.json", megadetector(tmp_path, rows))
    assert check(bare).table.boxes[3] == [] and not check(bare).faults


def test_speciesnet_s_labels(tmp_path):
    ranking = {"classes": [FOX, BLANK], "scores": [0.6, 0.3]}
    final = {
        "processed_classification": {"class": "3;;;;;;animal", "score": 0.7},
        "raw_classifications": ranking,
    }
    results = [
        ({"prediction": BLANK, "prediction_score": 0.9, "classifications": ranking}, "empty"),
        ({"classifications": ranking}, "red fox"),
        ({"detections": [detection(0.9) | final, detection(0.05)]}, "animal"),
        ({"detections": [detection(0.9) | {"raw_classifications": ranking}]}, "red fox"),
        ({"detections": []}, "empty"),
        ({"failures": ["CLASSIFIER"], "detections": [detection(0.9)]}, ""),
        ({"prediction": "4" + ";no cv result" * 6, "prediction_score": 0.1}, ""),
    ]
    records = [{"filepath": f"cam\\{number}.jpg"} | each[0] for number, each in enumerate(results)]
    expected = [(f"cam/{number}.jpg", each[1]) for number, each in enumerate(results)]
    found = read_predictions(write_json(tmp_path / "a.json", {"predictions": records}), Listing(tmp_path))
    assert [(row.path, row.label) for row in found.rows] == expected
    for wrong, message in ((records[4:5], "classifies no image"), ([{}], r"predictions\[0\]: filepath")):
        with pytest.raises(InputError, match=message):
            read_predictions(write_json(tmp_path / "a.json", {"predictions": wrong}), Listing(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "0 0.35 0.5 0.5 0.5",
        "\ufeff\r\n0\t0,35  0,5 0,5 0,5 \r\n\r\n",
        "0 0.35 0.5 0.5 0.5 0.87",
        "0 0.35 0.5 0.5 0.5 0.87 12",
        "0 0.1 0.25 0.6 0.25 0.3 0.75",
        "0 0.1 0.5 0.35 0.25 0.6 0.5 0.35 0.75",
        "0 0.1 0.5 0.35 0.25 0.6 0.5 0.35 0.75 0.9",
        "0 0.35 0.5 0.5 0.5 0.2 0.3 2 0 0 0",
        "0 0.35 0.5 0.5 0.5\n1 0.9 0.9 0.1 0.1",
    ],
)
def test_every_kind_of_yolo_line(tmp_path, bare, text):
    (tmp_path / "classes.txt").write_text("deer\nPerson\n")
    (tmp_path / "cam0/deer/0.txt").write_bytes(text.encode())
    assert check(bare).table.boxes[:2].tolist() == [[BOX], []]
    assert read_listing(tmp_path, labelled=False).detected


@pytest.mark.parametrize(("images", "labels"), [("set/images/train", "set/labels/train"), ("a", "labels/a")])
def test_yolo_files_in_a_parallel_folder(tmp_path, images, labels):
    rows = [row | {"path": f"{images}/{row['path']}", "boxes": []} for row in survey(tmp_path / images)]
    (tmp_path / labels / "cam0/deer").mkdir(parents=True)
    (tmp_path / labels / "cam0/deer/0.txt").write_text("1 0.35 0.5 0.5 0.5 0.9 0.9\n0 0.5 0.5 1 1 0.9 0.9")
    (tmp_path / "data.yaml").write_text("kpt_shape: [1, 2]\nnames: {0: vehicle, 1: deer}")
    assert check(write_csv(tmp_path / "a.csv", rows)).table.boxes[0] == [BOX]


def test_yolo_files_outrank_a_detector_and_a_bad_one_is_named(tmp_path, rows, bare):
    write_json(tmp_path / "md.json", megadetector(tmp_path, rows))
    texts = {"deer/0": "0 0.5 0.5 1 1", "deer/1": "", "empty/0": "0 20 16 8 8", "empty/1": "\n0 0.5 0.5"}
    for name, text in texts.items():
        (tmp_path / f"cam0/{name}.txt").write_text(text)
    found = check(bare)
    assert found.table.boxes[[0, 1, 4]].tolist() == [[(0, 0, 1, 1)], [], [BOX]]
    assert "empty/0.txt, but line 1 is not in fractions" in found.faults[0]
    assert "empty/1.txt, but line 2 is not a class" in found.faults[1]


def test_notes_beside_the_images_are_not_boxes(tmp_path, bare):
    (tmp_path / "cam0/deer/0.txt").write_text("A young buck.")
    (tmp_path / "cam0/deer/1.xml").write_text("<annotation/>")
    found = check(bare)
    assert not found.faults and not any(found.table.boxes)
    assert "cam0/deer/1.xml" in found.warnings[0] and "cam0/deer/0.txt" in found.warnings[1]


def test_coco_s_relative_boxes(tmp_path, rows):
    content = coco(rows)
    content["annotations"][0] |= {"bbox": None, "bbox_relative": BOX}
    content["annotations"][2]["bbox"] = [0, 0, 0, 0]
    content["annotations"].append(content["annotations"][0] | {"image_id": "i1"})
    content["images"][1] |= {"width": 40, "height": 32}
    found = check(write_json(tmp_path / "a.json", content))
    assert found.table.boxes[:3].tolist() == [[BOX], [BOX, (0.125, 0.25, 0.5, 0.5)], []] and not found.faults


def test_sequence_level_labels_are_doubted_or_left_out(tmp_path, rows):
    content = coco(rows)
    content["categories"].append({"id": 9, "name": "animal"})
    boxed = [note for note in content["annotations"] if note["bbox"]]
    sequences = [note | {"bbox": None, "sequence_level_annotation": True} for note in content["annotations"]]
    own = [boxed[1] | {"category_id": 9}, *boxed[3:], {"image_id": "i4", "category_id": 1}]
    path = write_json(tmp_path / "a.json", content | {"annotations": sequences + own})
    found = check(path)
    assert found.table.label[:6].tolist() == ["deer", "deer", "empty", "empty", "empty", "fox"]
    assert "sequence-level, so 1 frames" in found.warnings[0] and "(1): cam0/deer/0.png" in found.warnings[0]
    (tmp_path / "a.yaml").write_text("source: a.json\nsequence_frames: boxed")
    assert check(tmp_path / "a.yaml").table.image.tolist() == [row["path"] for row in rows[1:]]


def test_boxes_at_one_camera_leave_a_fold_with_nothing_to_paste(tmp_path, rows):
    listed = [row if row["domain"] == "cam0" else row | {"boxes": []} for row in rows]
    found = check(write_csv(tmp_path / "a.csv", listed))
    assert found.as_json()["images_with_boxes"] == 4
    assert found.warnings[0] == "The only domains that have boxes or masks (1): cam0."
    assert "No training image in fold" in found.warnings[1] and "nothing to paste" in found.warnings[1]
