"""The optional parts of Camtrap DP, and downloads from Wildlife Insights."""

import gzip
import shutil

import pytest
from own_surveys import camtrap_tables, picture, survey, write_camtrap, write_csv, write_json

from tdlib.own.check import check
from tdlib.own.reading import read_listing


@pytest.fixture
def rows(tmp_path):
    return survey(tmp_path)


@pytest.fixture
def tables(tmp_path, rows):
    return camtrap_tables(tmp_path, rows)


def event(name, label, start, end, zone="Z"):
    """At the first camera, whose six frames are taken at 00:00 to 00:05."""
    row = {"deploymentID": "d-cam0", "observationLevel": "event", "eventID": name, "scientificName": label}
    times = {"eventStart": f"2021-05-01T{start}:00{zone}", "eventEnd": f"2021-05-01T{end}:00{zone}"}
    return row | times | {"observationType": "animal" if label else "blank"}


@pytest.mark.parametrize("side", ["", "NA", 0, "0.0", 1e-15])
def test_a_point_is_no_box(tmp_path, tables, side):
    tables["observations"][0] |= {"bboxWidth": side, "bboxHeight": side}
    found = check(write_camtrap(tmp_path, tables))
    assert not found.faults and found.as_json()["images_with_boxes"] == 15
    assert "no box (1): cam0/deer/0.png" in found.warnings[0]


@pytest.mark.parametrize("cells", [{"bboxHeight": ""}, {"bboxWidth": -0.1}, {"bboxX": ""}])
def test_half_a_box_is_still_a_fault(tmp_path, tables, cells):
    tables["observations"][0] |= cells
    (fault,) = check(write_camtrap(tmp_path, tables)).faults
    assert fault.startswith("cam0/deer/0.png")


@pytest.mark.parametrize("column", ["sequenceID", "eventID"])
@pytest.mark.parametrize("by_media", [False, True])
def test_media_that_name_their_sequence(tmp_path, rows, tables, column, by_media):
    for number, (file, seen) in enumerate(zip(tables["media"], tables["observations"], strict=True)):
        file[column] = seen[column] = f"s{number // 2}"
        del seen["observationLevel"]
        seen["mediaID"] *= by_media
    tables["observations"] = tables["observations"][:: 2 - by_media]
    found = check(write_camtrap(tmp_path, tables))
    assert found.table.label.tolist() == [row["label"] for row in rows] and not found.faults
    assert found.table.group.tolist() == [f"d-cam{n // 6}/s{n // 2}" for n in range(24)]
    assert any("sequence-level, so 16 frames" in each for each in found.warnings) != by_media


@pytest.mark.parametrize(
    "stamp", ["2021-05-01T00:0{}:00", "2021:05:01 00:0{}:00", "2021-05-01 00:0{}:00+02:00"]
)
@pytest.mark.parametrize("zone", ["", "+02:00"])
def test_times_with_no_zone(tmp_path, tables, stamp, zone):
    for number in range(6):
        tables["media"][number]["timestamp"] = stamp.format(number)
    tables["observations"][:6] = [
        event("a", "lynx", "00:00", "00:01", zone),
        event("b", "", "00:02", "00:05", zone),
    ]
    found = check(write_camtrap(tmp_path, tables))
    assert found.table.label[:6].tolist() == ["lynx"] * 2 + ["empty"] * 4 and not found.faults
    assert any("only some times have a zone" in each for each in found.warnings) == (
        ("+" in stamp) != bool(zone)
    )


def test_times_that_fit_only_with_an_unknown_zone_are_a_fault(tmp_path, tables):
    tables["observations"][:6] = [event("a", "lynx", "02:00", "02:05", zone="")]
    (fault,) = check(write_camtrap(tmp_path, tables)).faults
    assert "line 2: only some times of the deployment 'd-cam0' have a time zone" in fault


@pytest.mark.parametrize("end", ["00:05", "23:59"])
def test_a_time_lapse_that_overlaps_motion_events(tmp_path, tables, end):
    tables["observations"][:6] = [event("lapse", "", "00:00", end), event("motion", "lynx", "00:01", "00:03")]
    untold = check(write_camtrap(tmp_path, tables))
    assert any("overlapping events" in each and "(3)" in each for each in untold.warnings)
    assert len(untold.table) == 21
    for number, file in enumerate(tables["media"]):
        file["captureMethod"] = "activityDetection" if number in (1, 3) else "timeLapse"
    found = check(write_camtrap(tmp_path, tables)).table[:6]
    assert found.label.tolist() == ["empty", "lynx", "empty", "lynx", "empty", "empty"]
    assert found.group.tolist() == [f"d-cam0/{'motion' if n in (1, 3) else 'lapse'}" for n in range(6)]


def test_a_person_s_event_outranks_the_model_s_event_that_an_image_names(tmp_path, tables):
    machine = {"classificationMethod": "machine", "eventID": "model"}
    tables["observations"][0] |= machine
    tables["observations"] += [
        event("", "wolf", "00:00", "00:00") | machine,
        event("e", "lynx", "00:00", "00:01"),
    ]
    assert check(write_camtrap(tmp_path, tables)).table.label[0] == "lynx"


def test_what_a_package_says_of_its_tables(tmp_path, tables):
    tables["deployments"][0]["locationID"] = "forêt"
    tables["deployments"][1]["locationID"] = "-"
    write_camtrap(tmp_path, tables)
    (tmp_path / "deployments.csv").write_bytes(
        (tmp_path / "deployments.csv").read_text("utf-8").encode("cp1252")
    )
    (tmp_path / "media.csv.gz").write_bytes(gzip.compress((tmp_path / "media.csv").read_bytes()))
    resources = [
        {"name": "deployments", "path": "deployments.csv", "encoding": "windows-1252"},
        {"name": "media", "path": "media.csv.gz"},
        {"name": "observations", "path": ["https://example.invalid/observations.csv"]},
    ]
    resources[0]["schema"] = {"missingValues": ["", "-"]}
    found = check(write_json(tmp_path / "datapackage.json", {"resources": resources}))
    assert found.as_json()["domains"] == {"cam2": 6, "cam3": 6, "d-cam1": 6, "forêt": 6} and not found.faults


def download(folder, where="{deployment_id}/{filename}"):
    """Two places with two deployments each, and in each a fox, a blank and a deer with no common name."""
    taxa = [("0", "Red Fox", "Vulpes", "vulpes"), ("1", "Blank", "", ""), ("0", "", "Dama", "dama")]
    images = []
    for number in range(12):
        row = {"deployment_id": f"d{number // 3}", "image_id": f"id-{number}", "sequence_id": number % 3}
        row |= {"filename": f"IMG_{number % 3}.JPG", "location": f"gs://b/deployment/7/stored-{number}.JPG"}
        images.append(
            row | dict(zip(["is_blank", "common_name", "genus", "species"], taxa[number % 3], strict=True))
        )
        picture(folder / where.format(**row, stored=row["location"][5:]), number)
    write_csv(
        folder / "deployments.csv", [{"deployment_id": f"d{n}", "placename": f"p{n // 2}"} for n in range(4)]
    )
    write_csv(folder / "images.csv", images)
    return images


@pytest.mark.parametrize("where", ["{deployment_id}/{filename}", "pics/{stored}", "all/{image_id}.jpg"])
def test_a_download_in_each_layout(tmp_path, where):
    download(tmp_path, where)
    for path in (tmp_path, tmp_path / "images.csv"):
        found = check(path)
        assert found.as_json()["labels"] == {"Dama dama": 4, "Red Fox": 4, "empty": 4} and not found.faults
        assert found.as_json()["domains"] == {"p0": 6, "p1": 6} and found.table.group.nunique() == 12
    assert len(read_listing(tmp_path / "images.csv", labelled=False).rows) == 12


def test_what_a_download_leaves_out(tmp_path):
    images = download(tmp_path)
    shutil.rmtree(tmp_path / "d3")
    images[0] |= dict.fromkeys(["common_name", "genus", "species"], "No CV Result")
    images[1]["identified_by"] = "Computer vision"
    (tmp_path / "images.csv").unlink()
    write_csv(tmp_path / "images_1.csv", images[:6])
    write_csv(tmp_path / "images_2.csv", [*images[6:], images[3] | {"common_name": "Badger"}, images[4]])
    found = check(tmp_path)
    assert len(found.table) == 6 and not found.faults
    parts = [
        "name (3): d3/IMG_0.JPG",
        "no label (1): d0/IMG_0",
        "keeps them (1): d0/IMG_1",
        "labels (1): d1/IMG_0",
    ]
    assert all(part in warning for part, warning in zip(parts, found.warnings[:4], strict=True))
    assert "(1): images_2.csv" in check(tmp_path / "images_1.csv").listing.warnings[0]


def test_two_projects_cameras_of_one_name_stay_apart(tmp_path):
    images = [row | {"project_id": 1} for row in download(tmp_path, "1/{deployment_id}/{filename}")]
    for number, row in enumerate(images[:3]):
        images.append(
            row | {"project_id": 2, "image_id": f"other-{number}", "location": f"gs://c/{number}.JPG"}
        )
        picture(tmp_path / "2/d0" / row["filename"], 100 + number)
    places = [{"project_id": 1, "deployment_id": f"d{n}", "placename": f"p{n // 2}"} for n in range(4)]
    write_csv(tmp_path / "deployments.csv", [*places, places[0] | {"project_id": 2}])
    found = check(write_csv(tmp_path / "images.csv", images))
    assert found.as_json()["domains"] == {"1/p0": 6, "1/p1": 6, "2/p0": 3} and not found.faults
    assert found.table.group.nunique() == 15 and found.table.image.iloc[-1] == "2/d0/IMG_2.JPG"


def test_a_misfire_is_empty_and_a_species_outranks_the_blank_flag(tmp_path):
    images = download(tmp_path)
    images[0]["is_blank"], images[1] = "1", images[1] | {"common_name": "Misfire", "is_blank": "0"}
    assert check(write_csv(tmp_path / "images.csv", images)).table.label[:2].tolist() == ["Red Fox", "empty"]


@pytest.mark.parametrize("name", ["sequences.csv", "sequences_2001.csv"])
def test_a_download_labelled_by_sequence(tmp_path, name):
    images = [row | {"common_name": "", "is_blank": "", "genus": ""} for row in download(tmp_path)]
    write_csv(tmp_path / "images.csv", images)
    write_csv(
        tmp_path / name,
        [{"sequence_id": n, "common_name": ["Blank", "Elk"][n % 2]} for n in range(3)],
    )
    found = check(tmp_path)
    assert found.as_json()["labels"] == {"Elk": 4, "empty": 8} and "sequence-level" in found.warnings[0]


@pytest.mark.parametrize(("order", "box"), [("xyxy", (0.1, 0.2, 0.4, 0.7)), ("yxyx", (0.2, 0.1, 0.7, 0.4))])
def test_a_download_s_boxes_need_their_order(tmp_path, order, box):
    images = download(tmp_path)
    images[0]["bounding_boxes"] = r'{"{\"detectionBox\":[0.1,0.2,0.5,0.9]}"}'
    found = check(write_csv(tmp_path / "images.csv", images))
    assert not any(found.table.boxes) and "box_order" in found.warnings[0]
    (tmp_path / "a.yaml").write_text(f"source: images.csv\nbox_order: {order}")
    assert check(tmp_path / "a.yaml").table.boxes[0] == [box]
