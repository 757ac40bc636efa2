"""Leaderboard files, scored by `wilds`."""

import shutil
from types import SimpleNamespace
from zipfile import ZipFile

import pandas as pd
import pytest
import wilds_layouts as layouts

from tdlib.errors import InputError
from tdlib.files import write_table
from tdlib.folder import RunRow, StudyFolder
from tdlib.settings import make_settings
from tdlib.study.export import export
from tdlib.train import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:wilds")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("wilds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pooch.os_cache", lambda name: root / "cache")
        for build in (layouts.iwildcam, layouts.camelyon17, layouts.fmow):
            build(root)
        yield root


def study_of(name, data, folder, **more):
    given = {
        "dataset": name,
        "method": "erm",
        "size": 32,
        "steps": 10,
        "batch_size": 16,
        "lr": 0.01,
        "seed": 2,
    }
    settings = make_settings(given | {"device": "cpu"} | more)
    run = train(settings, data, folder / "runs")
    entry = RunRow(run.folder.name, name, "erm", "default", 2, 0, 1, None)
    StudyFolder(folder).write([entry])
    return entry, run


@pytest.fixture(scope="module")
def trained(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, study_of("iwildcam", root, folder, steps=20)[0]


@pytest.fixture
def study(trained, tmp_path):
    return StudyFolder(shutil.copytree(trained[0], tmp_path / "study")), trained[1]


@pytest.mark.parametrize("name", ["iwildcam", "camelyon17", "fmow"])
def test_wilds_scores_the_files_as_we_do(name, root, tmp_path, monkeypatch):
    _, run = study_of(name, root, tmp_path)
    official, ours = (
        layouts.official(name, root, monkeypatch),
        run.scores().set_index(["split", "metric"]).value,
    )
    expected = {
        split: tmp_path / "leaderboard/erm" / f"{name}_split:{split}_seed:2_epoch:best_pred.csv"
        for split in official.split_dict
        if split != "train"
    }
    assert sorted(export(tmp_path)) == sorted(expected.values())
    for split, path in expected.items():
        theirs = layouts.official_scores(official, split, pd.read_csv(path, header=None)[0])
        assert theirs == pytest.approx({metric: ours[split, metric] for metric in theirs})


def test_the_studys_rule_picks_the_checkpoint(study):
    folder, entry = study
    run, exported = folder.run(entry.run), set()
    for rule, step in run.selected_steps.items():
        folder.write([entry._replace(select=rule)])
        labels = [int(line) for path in export(folder.path) for line in path.read_text().splitlines()]
        rows = run.predictions(step).set_index("split").loc[["id_val", "id_test", "val", "test"]]
        assert sorted(labels) == sorted(rows.prediction)
        exported.add(tuple(labels))
    assert len(exported) > 1


def test_every_variant_has_its_own_folder_inside_the_study(study):
    folder, entry = study
    names = ["", "../x", "x", "X", "+ higher lr", "higher lr", "..", "λ" * 300]
    folder.write([entry._replace(variant=name) for name in names])
    folders = {path.parent.resolve() for path in export(folder.path)}
    assert len({each.name.lower() for each in folders}) == len(names)
    assert {each.parent for each in folders} == {(folder.path / "leaderboard").resolve()}


def test_a_run_that_no_longer_counts_is_named_and_its_files_go(study, capsys):
    folder, entry = study
    folder.write([entry, entry._replace(seed=3)])
    assert len(export(folder.path)) == 8
    shutil.copytree(folder.run(entry.run).folder, folder.run("one-that-failed").folder)
    folder.run("one-that-failed").failed_path.touch()
    folder.write([entry, entry._replace(seed=3, run="one-that-failed")])
    assert sorted(export(folder.path)) == sorted(folder.path.glob("leaderboard/*/*seed:2*"))
    assert not list(folder.path.glob("leaderboard/*/*seed:3*"))
    assert "one-that-failed" in capsys.readouterr().err


def test_files_that_export_did_not_write_or_cannot_write_again_stay(study, capsys):
    folder, entry = study
    folder.write([entry, entry._replace(seed=3)])
    ours = export(folder.path)
    (theirs := ours[0].with_name("iwildcam_split:test_seed:9_epoch:best_pred.csv")).write_text("1\n")
    folder.write([entry, entry._replace(seed=3, run="deleted-to-save-room")])
    export(folder.path)
    assert all(path.exists() for path in ours) and "Kept" in capsys.readouterr().err
    folder.write([entry])
    assert {*export(folder.path), theirs} == set(folder.path.glob("leaderboard/*/*"))
    ours[0].write_text("edited")
    with pytest.raises(InputError, match="has changed since"):
        export(folder.path)
    assert ours[0].read_text() == "edited"


def test_what_cannot_be_exported(study, tmp_path):
    folder, entry = study
    run = folder.run(entry.run)

    def refused(message, path=folder.path):
        with pytest.raises(InputError, match=message):
            export(path)
        assert not (path / "leaderboard").exists()

    refused("not a study's folder", tmp_path)
    folder.write([entry, entry])
    refused("seed of another run")
    folder.write([entry])
    step = run.selected_steps[run.rule()]
    write_table(run.predictions_path(step), run.predictions(step).query("split != 'test'"))
    refused("bytes of the")
    run.amend(files={})
    refused("does not give the logged test score")
    run.amend(data=run.metadata["data"] | {"evidence": "simulated"})
    refused("Only runs on WILDS")
    run.failed_path.touch()
    refused("no finished run")


def test_a_run_with_its_own_splits_is_refused(root, tmp_path):
    study_of("iwildcam", root, tmp_path, split_seed=0, steps=1)
    with pytest.raises(InputError, match="its own splits"):
        export(tmp_path)


def test_a_run_on_the_mirror_is_refused(root, tmp_path):
    study_of("camelyon17", layouts.parquet_mirror(root / "camelyon17_v1.0", tmp_path), tmp_path, steps=1)
    with pytest.raises(InputError, match="Parquet mirror"):
        export(tmp_path)


def test_on_windows_the_files_go_into_an_archive(study, monkeypatch):
    folder, _ = study
    plain = {f"{path.parent.name}/{path.name}": path.read_bytes() for path in export(folder.path)}
    monkeypatch.setattr("tdlib.study.export.sys", SimpleNamespace(platform="win32"))
    with ZipFile(*export(folder.path)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == plain
