"""A study replaces only its own report, and never with that of another survey or of a smoke test."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from own_surveys import picture, survey, write_csv

from tdlib.errors import InputError
from tdlib.folder import StudyFolder
from tdlib.own.predict import predict_files
from tdlib.report import write_report
from tdlib.study import run_study
from tdlib.train import train

STUDY = {"datasets": ["histology"], "methods": ["erm"], "seeds": 1, "steps": 4, "size": 16, "folds": 2}
STUDY |= {"evaluations": 1, "batch_size": 8}
USUAL = Path("outputs", "study")
pytestmark = pytest.mark.usefixtures("no_page")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def labels(folder, name):
    predict_files(folder, Path("first", "cam0"), Path(name))
    return Path(name).read_text()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        run_study(STUDY, data=write_csv(root / "first" / "a.csv", survey(root / "first", 6)))
    shutil.copytree(root / USUAL, root / "as it was")
    return root


@pytest.fixture(autouse=True)
def rows(finished, monkeypatch):
    """Each test starts from the finished study, in the same place and on the same survey."""
    monkeypatch.chdir(finished)
    for path in finished.iterdir():
        if path.name != "as it was":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree("as it was", USUAL)
    write_csv(finished / "first" / "a.csv", rows := survey(finished / "first", 6))
    return rows


def second_survey(rows):
    for number, row in enumerate(rows):
        picture(Path("second", row["path"]), 1000 + number)
    return {"data": write_csv(Path("second", "b.csv"), rows)}


def another_under_the_same_name(rows):
    for row in rows:
        picture(Path("first", "2", row["path"]), len(list(Path("first").rglob("*"))) + 1000)
    write_csv(Path("first", "a.csv"), [row | {"path": f"2/{row['path']}"} for row in rows])
    return {}


INTRUDERS = {
    "other images": second_survey,
    "of other images": another_under_the_same_name,
    "longer runs": lambda _: {"steps": 1},
    "other values of --set": lambda _: {"lr": 0.5},
}


@pytest.mark.parametrize("why", INTRUDERS, ids=["second survey", "same name", "smoke test", "other --set"])
def test_another_study_is_refused_in_a_named_folder_and_goes_beside_the_usual_one(why, rows, capsys):
    options, before = {"data": "first/a.csv"} | INTRUDERS[why](rows), contents(USUAL)
    with pytest.raises(InputError, match=why):
        run_study(STUDY, out=USUAL, **options)
    beside = run_study(STUDY, **options, refit=False).path.parent
    assert contents(USUAL) == before and beside.parent == USUAL.parent and (beside / "results.csv").exists()
    assert f"goes to {beside}" in capsys.readouterr().err
    assert run_study(STUDY, **options, refit=False).path.parent == beside


def test_a_study_of_another_dataset_is_refused():
    with pytest.raises(InputError, match="a study of histology"):
        run_study("quick", out=USUAL)


def test_results_whose_runs_are_gone_are_never_dropped():
    shutil.rmtree(USUAL / "runs")
    with pytest.raises(InputError, match="cannot be made again"):
        run_study(STUDY | {"lr": 0.5}, data="first/a.csv", out=USUAL)
    before = pd.read_csv(USUAL / "results.csv")
    run_study(STUDY, "flip", data="first/a.csv", refit=False)
    assert pd.read_csv(USUAL / "results.csv").query("method == 'erm'").reset_index(drop=True).equals(before)


@pytest.mark.parametrize("change", ["a corrected label", "longer runs"])
def test_the_same_study_takes_over_its_folder_and_the_earlier_report_is_kept(change, rows):
    before, old_model = (USUAL / "results.csv").read_bytes(), labels(USUAL, "old.csv")
    if change == "a corrected label":
        write_csv(Path("first", "a.csv"), [rows[0] | {"label": "fox"}, *rows[1:]])
    report = run_study(STUDY, data="first/a.csv", **{"steps": 8} if change == "longer runs" else {})
    assert report.path.parent == USUAL and labels(USUAL, "new.csv") != old_model
    assert (USUAL / "earlier" / "1" / "results.csv").read_bytes() == before


def test_an_earlier_report_opens_as_a_study():
    before = pd.read_csv(USUAL / "results.csv").value
    run_study(STUDY, data="first/a.csv", steps=8, refit=False)
    assert write_report(USUAL / "earlier" / "1").results.value.equals(before)


@pytest.mark.parametrize("during", ["runs", "final"])
def test_an_interrupted_rerun_leaves_the_model_in_use(during, monkeypatch):
    def interrupted(settings, dataset, out):
        if out.name == during:
            raise KeyboardInterrupt
        return train(settings, dataset, out)

    before = labels(USUAL, "before.csv")
    monkeypatch.setattr("tdlib.study.execution.train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_study(STUDY | {"lr": 0.01}, data="first/a.csv")
    assert labels(USUAL, "after.csv") == before
    monkeypatch.setattr("tdlib.study.execution.train", train)
    run_study(STUDY | {"lr": 0.01}, data="first/a.csv")
    assert labels(USUAL, "new.csv") != before and len(list(USUAL.glob("earlier/*"))) == 1


@pytest.mark.parametrize("name", ["results.csv", "claims.csv", "tuning.csv", "report.html", "study.json"])
def test_a_users_file_in_the_folder_stops_the_study_before_it_trains(name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} is not tdlib's"):
        run_study(STUDY, data="first/a.csv", out="mine")
    assert contents(Path("mine")) == {Path("mine", name): b"mine"}


def test_so_does_a_manifest_called_splits_csv():
    before = (manifest := Path("first", "a.csv").rename("first/splits.csv")).read_bytes()
    with pytest.raises(InputError, match=r"splits\.csv"):
        run_study(STUDY, data=manifest, out="first")
    assert manifest.read_bytes() == before


def test_an_edited_table_is_kept_and_new_line_ends_are_no_edit():
    for path in [*USUAL.glob("*.csv"), *USUAL.glob("records/*.csv")]:
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    (USUAL / "results.csv").write_text("my notes")
    run_study(STUDY, data="first/a.csv")
    assert [path.read_text() for path in USUAL.rglob("*-kept*")] == ["my notes"]


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_formats_folder_is_taken_for_ours(version, tmp_path):
    folder = StudyFolder(shutil.copytree(Path(__file__).parents[1] / f"format-{version}", tmp_path / "old"))
    folder.amend(title="New")
    assert len(folder.outputs) > 3 and all(map(folder.ledger.owns, folder.outputs))
    assert not list(folder.path.rglob("*-kept*"))
