"""Tables and folders in other layouts than the manifest's, and the description file that names them."""

import bz2
import gzip
import lzma
import re
import zipfile
from pathlib import Path

import pytest
from own_surveys import FORMATS, megadetector, picture, survey, write_csv, write_json, write_xlsx

from tdlib.data import load_dataset
from tdlib.errors import InputError
from tdlib.own import tables
from tdlib.own.check import check
from tdlib.own.description import Description
from tdlib.own.names import alike
from tdlib.own.reading import read_listing


@pytest.fixture
def rows(tmp_path):
    return [row | {"boxes": []} for row in survey(tmp_path)]


@pytest.fixture
def described(tmp_path):
    def write(text):
        (tmp_path / "survey.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "survey.yaml"

    return write


def triples(path):
    found = check(path)
    assert not found.faults
    return list(zip(found.table.image, found.table.label, found.table.domain, strict=True))


def expected(rows):
    return [(row["path"], row["label"], row["domain"]) for row in rows]


def renamed(rows, **names):
    return [{new: row[old] for old, new in names.items()} for row in rows]


def two_tables(folder, rows, write=write_csv, marks=(0, 1), suffix="csv"):
    features = [{"id": f"P{n}", "filepath": row["path"], "site": row["domain"]} for n, row in enumerate(rows)]
    classes = {"blank": "empty", "deer": "deer", "fox": "fox"}
    labels = [
        {"id": f"P{number}", **{name: marks[row["label"] == label] for name, label in classes.items()}}
        for number, row in enumerate(rows)
    ][::-1]
    write(folder / f"labels.{suffix}", labels)
    return write(folder / f"features.{suffix}", features), labels


def test_usual_names_for_columns_are_read_and_said(tmp_path, rows):
    path = write_csv(tmp_path / "a.csv", renamed(rows, path="File Name", label="Species", domain="camera_id"))
    path.write_text("Spring survey;;\n\n" + path.read_text().replace(",", ";"))
    assert triples(path) == expected(rows)
    assert "label from 'Species'; domain from 'camera_id'" in check(path).text()


def test_two_likely_columns_are_refused_with_advice_that_works(tmp_path, rows, described):
    listed = [row | {"site": "forest"} for row in renamed(rows, path="path", label="label", domain="camera")]
    with pytest.raises(
        InputError, match=r"no column named domain\. It has 'path', 'label', 'camera', 'site'"
    ) as e:
        check(write_csv(tmp_path / "a.csv", listed))
    advice = str(e.value).split("\n", 1)[1].replace("ITS_COLUMN", "camera")
    assert triples(described(advice)) == expected(rows)


@pytest.mark.parametrize("marks", [(0, 1), (0.0, 1.0), ("FALSE", "TRUE"), ("", "1,00E+00")])
@pytest.mark.parametrize(("write", "suffix"), [(write_csv, "csv"), (write_xlsx, "xlsx")])
def test_a_table_of_labels_beside_the_images_table_is_joined(tmp_path, rows, marks, write, suffix):
    path, _ = two_tables(tmp_path, rows, write, marks, suffix)
    assert triples(path) == expected(rows)
    assert check(path).warnings[0] == f"labels.{suffix} is joined to features.{suffix} by 'id'."


def test_rows_with_no_one_label_are_left_out_and_named(tmp_path, rows):
    path, labels = two_tables(tmp_path, rows)
    labels[-1]["fox"], labels[-2]["deer"], labels[-3]["id"] = 1, 0, "stray"
    write_csv(tmp_path / "labels.csv", [*labels, labels[-4] | {"blank": 0, "fox": 1}, labels[0]])
    assert triples(path) == expected(rows[4:])
    warnings = "\n".join(check(path).warnings)
    reasons = ["several labels", "no label", "no row in labels.csv", "rows that disagree in labels.csv"]
    for reason, row in zip(reasons, rows, strict=False):
        assert f"with {reason} (1): {row['path']}" in warnings
    assert "match no image (1): stray" in warnings


def test_of_two_tables_of_labels_the_user_chooses(tmp_path, rows, described):
    path, labels = two_tables(tmp_path, rows)
    write_csv(tmp_path / "old.csv", labels)
    with pytest.raises(InputError, match=r"join a second table such as labels\.csv, old\.csv"):
        check(path)
    assert triples(described("source: features.csv\njoin: {table: old.csv, by: id}")) == expected(rows)


def test_predictions_are_not_joined_as_labels(tmp_path, rows):
    write_csv(
        tmp_path / "out.csv", [row | {"confidence": 1} for row in renamed(rows, path="path", label="label")]
    )
    with pytest.raises(InputError, match="no column named label"):
        check(write_csv(tmp_path / "a.csv", renamed(rows, path="path", domain="domain")))


def test_a_description_gives_one_dataset_to_every_command(tmp_path, described):
    rows = survey(tmp_path / "photos")
    clean = load_dataset("camera-traps", write_csv(tmp_path / "photos/clean.csv", rows))
    listed = [
        dict(zip(["Ordner", "Datei"], row["path"].rsplit("/", 1), strict=True))
        | {"Art": {"empty": "no", "deer": "Reh"}.get(row["label"], "fox"), "Falle": row["domain"][-1]}
        for row in rows
    ]
    write_csv(tmp_path / "fotos.csv", listed)
    write_csv(tmp_path / "orte.csv", [{"Nr": number, "Ort": f"cam{number}"} for number in range(4)])
    detections = megadetector(tmp_path / "photos", rows)
    for image in detections["images"]:
        image["detections"] = [each | {"conf": 0.15} for each in image["detections"]]
    (tmp_path / "runs").mkdir()
    write_json(tmp_path / "runs/md.json", detections)
    path = described(
        "source: fotos.csv\nimages: photos\ncolumns: {path: [Ordner, Datei], Label: art, domain: Ort}\n"
        "join: {table: orte.csv, by: {Falle: Nr}}\nrename: {no: empty, Reh: deer}\n"
        "detections: runs\\md.json\nthreshold: 0.1"
    )
    assert load_dataset("camera-traps", path).fingerprint == clean.fingerprint
    assert not check(path).warnings
    write_csv(tmp_path / "fotos.csv", renamed(listed, Ordner="Ordner", Datei="Datei", Falle="Falle"))
    new = read_listing(path, labelled=False)
    assert [(each.path, bool(each.boxes)) for each in new.rows] == [
        (r["path"], bool(r["boxes"])) for r in rows
    ]
    assert {file.name for file in new.files} == {"survey.yaml", "fotos.csv", "orte.csv", "md.json"}


@pytest.mark.parametrize("form", FORMATS)
def test_a_description_that_only_names_its_source(tmp_path, described, form):
    source = FORMATS[form](tmp_path, survey(tmp_path))
    prints = {
        load_dataset("camera-traps", each).fingerprint for each in (source, described(f"source: {source}"))
    }
    assert len(prints) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("threshold: 0.2", "source: Field required"),
        ("source: gone.csv", r"no file or folder .*gone\.csv"),
        ("source: survey.yaml", "is YAML"),
        ("source: [", "as YAML"),
        ("source: a.csv\nsource: a.csv", "given again on line 2"),
        ("source: a.csv\ntreshold: 0.2", "Did you mean 'threshold'"),
        ("source: a.csv\nthreshold: 20", "threshold: .*less than or equal to 1"),
        ("source: a.csv\ncolumns: {lable: x}", "Did you mean 'label'"),
        ("source: a.csv\ncolumns: {group: burst}", "no column named burst. It has 'path'"),
        ("source: a.csv\ncolumns: {split: [a, b]}", "one column for split"),
        ("source: a.csv\ncolumns: {label: [label, domain]}", "line 2: label is 'deer'"),
        ("source: a.csv\njoin: {table: a.csv, by: id}", "Cannot join a.csv, which has 'path'"),
        ("source: a.csv\njoin: {table: a.csv, by: {path: label}}", "No row of a.csv"),
        ("source: a.csv\nlayout: label/domain/image", "`layout` does not apply"),
        ("source: .\nlayout: label/group/image", "If no folder gives the domain"),
    ],
)
def test_a_wrong_description_names_the_cause(tmp_path, rows, described, text, message):
    write_csv(tmp_path / "a.csv", rows)
    with pytest.raises(InputError, match=message):
        check(described(text))


def test_a_label_renamed_to_nothing_is_left_out(rows, described):
    path = described("source: .\nrename: {fox: , wolf: dog}")
    assert triples(path) == expected(row for row in rows if row["label"] != "fox")
    assert "no image has (1): wolf" in check(path).warnings[0]


def zipped(path, data):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inside", data)


@pytest.mark.parametrize("form", ["csv", "coco"])
@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zip", None)])
def test_a_compressed_listing(tmp_path, rows, form, suffix, module):
    plain = FORMATS[form](tmp_path, rows)
    path = tmp_path / f"{plain.name}.{suffix}"
    path.write_bytes(module.compress(plain.read_bytes())) if module else zipped(path, plain.read_bytes())
    assert triples(path) == expected(rows)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
        check(path)


def test_the_limit_holds_once_a_table_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"path,label,domain\n" + b"a,b,c\n" * 1000))
    with pytest.raises(InputError, match="once unpacked"):
        check(tmp_path / "a.csv.gz")


def test_a_tree_with_no_level_for_the_camera_is_a_fault(tmp_path):
    for number in range(6):
        picture(tmp_path / ["deer", "fox"][number % 2] / f"seq{number}/frame1.jpg", number)
    (fault,) = check(tmp_path).faults
    assert "no label occurs in two domains" in fault and "label/sequence/image" in fault
    assert "A study needs each image's domain" in fault


def test_a_tree_whose_levels_are_in_another_order(tmp_path, described):
    rows = survey(tmp_path / "plain")
    for number, row in enumerate(rows):
        picture(tmp_path / "turned" / row["label"] / row["domain"] / f"{number}.png", number)
        picture(tmp_path / "deep/2024" / row["domain"] / row["label"] / "seq1" / f"{number}.png", number)
    assert "`layout: label/domain/image`" in check(tmp_path / "turned").warnings[0]
    plain = check(tmp_path / "plain").as_json()
    assert check(described("source: turned\nlayout: label/domain/image")).as_json() == plain
    deep = check(described("source: deep\nlayout: '*/domain/label/group/image'"))
    assert deep.as_json()["labels"] == plain["labels"] and deep.table.group.nunique() == 12
    assert "read as a folder tree of */domain/label/group/image" in deep.text()


@pytest.mark.parametrize(
    "other",
    ["fox.", "ｆｏｘ", "FOX?", "f\u200box", "föx", "foxes", "Red_Deer", "reddeer", "tumour", "raccoon"],
)
def test_labels_that_are_nearly_the_same(other):
    apart = [
        "fox",
        "red deer",
        "roe deer",
        "tumor",
        "racoon",
        "ox",
        "ER+",
        "ER-",
        "1.1",
        "11",
        "カモ",
        "ガモ",
    ]
    (pair,) = alike([*apart, other], slips=True)
    assert other in pair and len(pair) == 2


def test_the_check_warns_of_them(tmp_path, rows):
    rows[4]["label"], rows[5]["label"] = "fox.", "ｆｏｘ"
    assert "fox / fox. / ｆｏｘ" in check(write_csv(tmp_path / "a.csv", rows)).warnings[0]


def test_the_manual_s_description_works_and_every_key_is_explained(tmp_path, rows, described):
    manual = (Path(__file__).parents[2] / "docs/own-images.md").read_text(encoding="utf-8")
    assert [key for key in Description.model_fields if f"| `{key}` |" not in manual] == []
    write_csv(
        tmp_path / "photos.csv",
        [{"File": r["path"], "Species": r["label"], "Trap": r["domain"]} for r in rows],
    )
    write_csv(tmp_path / "traps.csv", [{"Trap": f"cam{n}", "Place": f"wood{n // 2}"} for n in range(4)])
    found = check(described(re.search(r"```yaml\n(source:.*?)```", manual, re.DOTALL)[1]))
    assert found.as_json()["domains"] == {"wood0": 12, "wood1": 12}
