"""The steps of the one reader: rows, the roles of columns, the image that a row means, and its one answer."""

import csv
import json
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_surveys import (
    camtrap_tables,
    coco,
    megadetector,
    picture,
    survey,
    write_camtrap,
    write_csv,
    write_json,
)
from sklearn.metrics import f1_score

from tdlib.errors import InputError
from tdlib.own.check import check
from tdlib.own.paths import match
from tdlib.own.score import score_files

BOX = (0.1, 0.25, 0.5, 0.5)
CORNERS = ["x1 y1 x2 y2", "xmin ymin xmax ymax", "bbox_left bbox_top bbox_right bbox_bottom"]


@pytest.fixture
def rows(tmp_path):
    return survey(tmp_path)


def without(rows, *names):
    return [{name: cell for name, cell in row.items() if name not in names} for row in rows]


def sound(path, text=None):
    if text:
        (path := path.with_name("survey.yaml")).write_text(f"source: {text}")
    found = check(path)
    assert not found.faults
    return found


def write_r(path, rows, separator=",", numbered=None):
    """As R does: text in quotes, and NA bare. `numbered` heads the rows' numbers, if there are any."""

    def line(cells):
        return separator.join(
            "NA" if c is None else f'"{c}"' if isinstance(c, str) else str(c) for c in cells
        )

    body = [[str(n)] * (numbered is not None) + list(row.values()) for n, row in enumerate(rows, 1)]
    path.write_text("\n".join(map(line, [[*(numbered or ()), *rows[0]], *body])) + "\n")
    return path


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\r\n" for row in rows))
    return path


WRITERS = {
    "a.csv": lambda path, rows: write_csv(path, rows, delimiter=";"),
    "quoted.csv": lambda path, rows: write_csv(path, rows, quoting=csv.QUOTE_ALL),
    "r.csv": lambda path, rows: write_r(path, rows, ",", [""]),
    "r.txt": lambda path, rows: write_r(path, rows, " ", []),
    "r.tsv": lambda path, rows: write_r(path, rows, "\t"),
    "a.jsonl": write_lines,
    "a.json": write_json,
}
PATHS = [
    lambda path: {"file_name": path},
    lambda path: {"Image.Path": "E:\\Field work\\2024\\" + path.replace("/", "\\")},
    lambda path: {"path": f"/home/someone/{path.upper()}"},
    lambda path: {"id": path.removesuffix(".png")},
    lambda path: {"File": PurePosixPath(path).name, "RelativePath": str(PurePosixPath(path).parent)},
    lambda path: {"path": str(PurePosixPath(path).parent), "filename": PurePosixPath(path).name},
]
LABELS = [
    lambda label, n: {"label": label},
    lambda label, n: {"Species": label, "count": n},
    lambda label, n: {name: n if name == label else None for name in ("deer", "empty", "fox")},
    lambda label, n: {"hour": n - 1, **{name: n * (name == label) for name in ("deer", "empty", "fox")}},
]


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    rows = survey(folder)
    for row in rows[::3]:
        row["boxes"] += [[0, 0, 10, 8]] * bool(row["boxes"])
    clean = check(write_csv(folder / "clean.csv", rows))
    (folder / "clean.csv").unlink()
    return folder, rows, clean


@given(
    *map(st.sampled_from, ([*WRITERS], PATHS, LABELS, CORNERS)),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_one_survey_in_any_combination_of_forms_gives_one_result(
    fixed, name, path, label, corners, relative, rng
):
    folder, rows, clean = fixed
    scale, listed = (40, 32, 40, 32) if relative else (1, 1, 1, 1), []
    for number, row in enumerate(rows):
        for x, y, width, height in row["boxes"] or [(0, 0, 0, 0)]:
            box = [
                each / by if width else None
                for each, by in zip((x, y, x + width, y + height), scale, strict=True)
            ]
            cells = (
                path(row["path"])
                | label(row["label"], 1 + number % 4)
                | {"Site": row["domain"], "year": 2024}
            )
            listed.append(cells | dict(zip(corners.split(), box, strict=True)))
    rng.shuffle(listed)
    found = sound(WRITERS[name](folder / name, listed))
    (folder / name).unlink()
    assert (
        found.table.drop(columns="row").equals(clean.table.drop(columns="row"))
        and found.content == clean.content
    )


@given(
    *map(st.sampled_from, ([*WRITERS], PATHS, ["label", "prediction", "pred"])),
    st.randoms(use_true_random=False),
)
def test_one_tool_s_predictions_in_any_combination_of_forms_give_one_score(fixed, name, path, column, rng):
    folder, rows, _ = fixed
    truth, said = [row["label"] for row in rows], [rng.choice(["deer", "empty", "fox"]) for _ in rows]
    listed = [
        path(row["path"]) | {"label": row["label"]} | {column: each, "score": score}
        for row, best in zip(rows, said, strict=True)
        for each, score in [(best.title(), 0.9), ("fox", 0.2)][: rng.randint(1, 2)]
    ]
    rng.shuffle(listed)
    files = WRITERS[name](folder / name, listed), write_csv(folder / "truth.csv", without(rows, "boxes"))
    (found,) = score_files(files[:1], files[1]).as_json()
    assert (found["images"], found["value"]) == (24, pytest.approx(f1_score(truth, said, average="macro")))


@pytest.mark.parametrize("name", ["r.csv", "r.txt", "a.jsonl"])
def test_a_missing_label_is_left_out_and_a_quoted_na_is_a_label(tmp_path, rows, name):
    rows = without(rows, "boxes")
    rows[0]["label"], rows[1]["label"] = None, "NA"
    found = sound(WRITERS[name](tmp_path / name, rows))
    assert found.as_json()["labels"] == {"NA": 1, "deer": 6, "empty": 8, "fox": 8}
    assert "Images left out, with no label (1): cam0/deer/0.png." in found.warnings


def test_an_na_among_unquoted_text_is_doubted_and_the_advice_works(tmp_path, rows):
    rows[0]["label"] = "NA"
    path = write_csv(tmp_path / "a.csv", rows)
    assert '`rename: {NA: ""}`' in sound(path).warnings[0]
    assert len(sound(path, 'a.csv\nrename: {NA: ""}').table) == 23
    rows[0]["label"] = ""
    assert '`rename: {"": empty}`' in " ".join(check(write_csv(path, rows)).warnings)
    assert sound(path, 'a.csv\nrename: {"": empty}').table.label[0] == "empty"


def test_a_hugging_face_folder_has_a_table_for_each_split(tmp_path):
    for split, hospitals, write in (
        ("train", "ab", write_csv),
        ("validation", "c", write_csv),
        ("test", "d", write_lines),
    ):
        listed = [
            {"file_name": f"images/{h}{n}.png", "label": n, "hospital": h} for h in hospitals for n in (0, 1)
        ]
        for row in listed:
            picture(tmp_path / split / row["file_name"], [*row["file_name"].encode()])
        write(tmp_path / split / f"metadata.{'jsonl' if write is write_lines else 'csv'}", listed)
    found = sound(tmp_path).as_json()
    assert (found["labels"], found["splits"]) == ({"0": 4, "1": 4}, {"test": 2, "train": 4, "val": 2})
    assert sound(tmp_path / "x", ".\ncolumns: {split: []}").folds == 3


def test_an_odd_count_is_refused_and_no_class_is_lost(tmp_path, rows):
    listed = [{"path": r["path"], "site": r["domain"]} | LABELS[2](r["label"], 2) for r in rows]
    listed[0]["deer"] = "2+"
    with pytest.raises(InputError, match=r"line 2: deer is '2\+'"):
        check(write_csv(tmp_path / "a.csv", listed))


def test_a_flag_among_the_counts_does_not_displace_a_class(tmp_path, rows):
    listed = [{"path": r["path"], "site": r["domain"]} | LABELS[2](r["label"], 1) for r in rows]
    for row in [row for row in listed if row["fox"]][:6]:
        row["night"] = 1
    with pytest.raises(InputError, match="no column named label"):
        check(write_csv(tmp_path / "a.csv", listed))


def test_sequences_that_each_camera_numbers_afresh_are_groups(tmp_path, rows):
    found = sound(write_csv(tmp_path / "a.csv", [row | {"Seq ID": n % 6 // 2} for n, row in enumerate(rows)]))
    assert found.table.group.nunique() == 12


@pytest.mark.parametrize(
    ("given", "pairs", "unclear"),
    [
        (
            ["C:/x/a/1.jpg", "2.JPG", "b/1"],
            {"C:/x/a/1.jpg": "a/1.jpg", "2.JPG": "a/2.jpg", "b/1": "b/1.jpg"},
            [],
        ),
        (["1.jpg", "c/1.jpg", "a/1.png"], {}, ["1.jpg"]),
        (["x/a/1.jpg", "y/a/1.jpg"], {}, ["x/a/1.jpg", "y/a/1.jpg"]),
        (["a/1.jpg", "old/a/1.jpg"], {"a/1.jpg": "a/1.jpg"}, []),
    ],
)
def test_a_path_means_the_one_image_that_it_ends_like(given, pairs, unclear):
    assert match(given, {name: name for name in ("a/1.jpg", "a/2.jpg", "b/1.jpg")}) == (pairs, set(unclear))


def test_a_namesake_does_not_stand_in_for_a_missing_file(tmp_path, rows):
    (tmp_path / "backup/cam0/deer").mkdir(parents=True)
    (tmp_path / rows[0]["path"]).rename(tmp_path / "backup" / rows[0]["path"])
    assert check(write_csv(tmp_path / "a.csv", rows)).faults == ["cam0/deer/0.png (line 2) is missing."]


def test_bare_names_that_fit_several_files_are_refused_with_advice_that_works(tmp_path, rows):
    listed = [row | {"path": PurePosixPath(row["path"]).name} for row in rows]
    with pytest.raises(
        InputError, match=r"2 paths each fit several files.*`columns: \{path: \[Folder, File\]\}`"
    ):
        check(path := write_csv(tmp_path / "a.csv", listed))
    assert len(sound(path, "a.csv\ncolumns: {path: [domain, label, path]}").table) == 24


def test_a_row_that_names_a_slide_s_folder_labels_its_tiles(tmp_path):
    listed = [{"slide": f"S-{n}.1", "diagnosis": "ab"[n % 2], "center": n // 2} for n in range(4)]
    for number in range(12):
        picture(tmp_path / f"tiles/S-{number // 3}.1/20x/{number}.jpg", number)
    found = sound(write_csv(tmp_path / "a.csv", listed), "a.csv\nimages: tiles\ncolumns: {path: slide}")
    assert found.table.groupby(["group", "label"]).size().to_dict() == {
        (f"S-{n}.1", "ab"[n % 2]): 3 for n in range(4)
    }


def test_rows_that_disagree_on_an_image_s_label_leave_it_out(tmp_path, rows):
    found = sound(write_csv(tmp_path / "a.csv", [*rows, rows[0] | {"label": "fox"}, rows[1]]))
    assert len(found.table) == 23 and "several labels (1): cam0/deer/0.png" in found.warnings[0]


@pytest.mark.parametrize("form", ["camtrap", "table"])
def test_labels_that_only_a_model_gave_are_left_out_unless_asked_for(tmp_path, rows, form):
    tables = camtrap_tables(tmp_path, rows)
    tables["observations"][0]["classificationMethod"] = "machine"
    listed = [row | {"human_verified": number > 0} for number, row in enumerate(rows)]
    path = write_camtrap(tmp_path, tables) if form == "camtrap" else write_csv(tmp_path / "a.csv", listed)
    for found, count in ((sound(path), 23), (sound(path, f"{path.name}\nmodel_labels: use"), 24)):
        assert len(found.table) == count and "which no person has checked" in found.warnings[0]


def test_pytorchwildlife_s_boxes(tmp_path, rows):
    found = {
        "bbox": [[4, 8, 24, 24]] + [[0, 0, 9, 9]] * 2,
        "category": [0, 1, 0],
        "confidence": [0.5, 0.9, 0.1],
    }
    notes = [{"img_id": f"/content/{rows[0]['path']}"} | found]
    write_json(tmp_path / "found.json", {"annotations": notes, "categories": {"0": "animal", "1": "person"}})
    assert sound(write_csv(tmp_path / "a.csv", without(rows, "boxes"))).table.boxes[:2].tolist() == [
        [BOX],
        [],
    ]


@pytest.mark.parametrize("name", ["boxes.csv", "boxes.json"])
def test_any_other_file_of_boxes_beside_the_table_is_named_and_can_be_read(tmp_path, rows, name):
    write_json(tmp_path / name, coco(rows)) if name.endswith("json") else write_csv(tmp_path / name, rows)
    path = write_csv(tmp_path / "a.csv", without(rows, "boxes"))
    assert f"`detections` in a description file names one (1): {name}" in sound(path).warnings[0]
    assert sound(path, f"a.csv\ndetections: {name}").as_json()["images_with_boxes"] == 16


def test_a_detector_s_table_gives_its_confident_animals(tmp_path, rows):
    found = [("deer", 0.9, 4), ("person", 0.9, 0), ("deer", 0.1, 1)]
    box = {"bbox_top": 8, "bbox_right": 24, "bbox_bottom": 24, "relative_path": rows[0]["path"]}
    write_csv(tmp_path / "b.csv", [box | {"label": k, "confidence": c, "bbox_left": x} for k, c, x in found])
    path = write_csv(tmp_path / "a.csv", without(rows, "boxes"))
    assert sound(path, "a.csv\ndetections: b.csv\nthreshold: 0.2").table.boxes[0] == [BOX]


def test_boxes_follow_images_that_were_found_in_another_place(tmp_path):
    rows = survey(tmp_path / "photos")
    write_json(tmp_path / "md.json", megadetector(tmp_path / "photos", rows, "D:/survey/"))
    found = sound(write_csv(tmp_path / "a.csv", without(rows, "boxes")))
    assert found.table.image[0] == "photos/cam0/deer/0.png" and found.table.boxes[0] == [BOX]
