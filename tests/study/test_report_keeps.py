"""A report never costs a study its records, nor anyone a file of their own."""

import shutil
from pathlib import Path

import pytest
from small_runs import run

from tdlib.errors import InputError
from tdlib.report import write_report
from tdlib.study import run_study

pytestmark = pytest.mark.slow
STUDY = {"datasets": ["sim-land"], "methods": ["erm"], "seeds": 2, "steps": 2, "size": 16, "evaluations": 1}


def files(folder, *patterns):
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def scores(report):
    return (
        report.results.drop(columns="study")
        .sort_values(["seed", "selected_by", "split", "metric"])
        .values.tolist()
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("made")
    for seed in range(2):
        run(root / "loose", "erm", "sim-land", seed=seed, steps=2, evaluations=1)
    return root, {"study": run_study(STUDY, out=root / "study"), "loose": write_report(root / "loose")}


@pytest.fixture
def copy(made, tmp_path):
    return lambda kind: shutil.copytree(made[0] / kind, tmp_path / kind)


def remove_runs(folder, pattern):
    for path in list(folder.rglob(pattern + "/run.json")):
        shutil.rmtree(path.parent)


@pytest.mark.parametrize("kind", ["study", "loose"])
@pytest.mark.parametrize("gone", ["*seed0*", "*seed*"])
def test_records_outlive_their_runs(made, copy, kind, gone):
    remove_runs(folder := copy(kind), gone)
    before, after = made[1][kind], write_report(folder)
    assert scores(after) == scores(before) and after.claims.equals(before.claims)
    assert all(table.equals(after.tables[name]) for name, table in before.tables.items())
    assert "have not finished" not in after.path.read_text()


def test_records_of_an_earlier_format_outlive_their_runs(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "old")
    remove_runs(folder, "*seed*")
    before = files(folder, "results.csv", "records/*")
    assert len(write_report(folder).results) and files(folder, "results.csv", "records/*") == before


@pytest.mark.parametrize("kind", ["study", "loose"])
def test_a_report_elsewhere_changes_nothing_in_the_folder(made, copy, kind, tmp_path):
    remove_runs(folder := copy(kind), "*seed0*")
    before = files(folder, "**/*")
    assert scores(write_report(folder, out=tmp_path / "elsewhere")) == scores(made[1][kind])
    assert files(folder, "**/*") == before


def test_new_loose_runs_do_not_cost_the_records_of_old_ones(made, copy, capsys):
    remove_runs(folder := copy("loose"), "*seed0*")
    run(folder, "erm", "sim-land", seed=2, steps=2, evaluations=1)
    assert set(write_report(folder).results.seed) == {1, 2}
    assert str(kept := folder / "earlier" / "1") in capsys.readouterr().err
    assert files(kept, "results.csv", "records/*") == files(made[0] / "loose", "results.csv", "records/*")


@pytest.mark.parametrize("name", ["results.csv", "claims.csv", "report.html"])
@pytest.mark.parametrize("among_runs", [False, True])
def test_a_users_file_is_refused_before_anything_is_written(made, tmp_path, name, among_runs):
    (tmp_path / name).write_text("mine")
    if among_runs:
        first = next(made[0].glob("loose/*seed0*/run.json")).parent
        shutil.copytree(first, tmp_path / first.name)
    before = files(tmp_path, "**/*")
    with pytest.raises(InputError, match=name):
        write_report(tmp_path if among_runs else made[0] / "study", out=tmp_path)
    assert files(tmp_path, "**/*") == before


def test_what_was_edited_stays_and_the_new_file_goes_beside_it(copy):
    folder = copy("study")
    edited = [
        folder / "report.html",
        folder / "tables" / "sim-land-scores.tex",
        *folder.glob("figures/*-1.png"),
    ]
    for path in edited:
        path.write_text("mine")
    report = write_report(folder, images=False)
    assert [path.read_text() for path in edited] == ["mine"] * 3
    assert report.path.name == "report-2.html" and "Figure 1 of Gao" not in report.path.read_text()
    assert [path.name for path in folder.glob("figures/*gao-figure-[12]*")] == [edited[-1].name]
