"""The committed evidence follows from the committed records."""

import json

import claims_table
import pandas as pd
import pytest
from claims_table import PUBLISHED, STUDIES

from tdlib.analyse.claims import CLAIMS
from tdlib.analyse.collect import load
from tdlib.analyse.scores import Row
from tdlib.folder import StudyFolder
from tdlib.report.tables import score_table
from tdlib.study.params import read_study
from tdlib.study.plan import Planner

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("study", [*STUDIES, "quick", "averaging"])
def test_claims_and_scores_are_rebuilt_from_the_records(study):
    stored = pd.read_csv(PUBLISHED / study / "claims.csv").fillna({"note": ""})
    pd.testing.assert_frame_equal(claims_table.judged(study), stored, check_dtype=False, atol=2e-6)
    for scores in load(StudyFolder(PUBLISHED / study)):
        saved = (PUBLISHED / study / "tables" / f"{scores.name}-scores.md").read_text(encoding="utf-8")
        assert score_table(scores).markdown() == saved
        assert scores.runs.finished.all() and min(len(scores.by_seed(row)) for row in scores.rows) >= 3


def test_the_readme_holds_that_table_with_all_thirteen_claims():
    table = claims_table.table()
    assert table in (PUBLISHED.parents[1] / "README.md").read_text(encoding="utf-8")
    assert all(claim.statement in table for claim in CLAIMS.values())
    assert "not run" not in set(pd.read_csv(PUBLISHED / "simulated" / "claims.csv").verdict)


@pytest.mark.parametrize(
    ("study", "one", "other", "splits"),
    [
        ("real-cameras", ("copy_paste_same_y", "default"), "flip", ["test"]),
        ("real-cameras", ("crop", "default"), "copy_paste_same_y", ["val", "test"]),
        ("real-cameras", ("crop", "default"), "foreground_only", ["val", "test"]),
        ("averaging", ("copy_paste_same_y", "averaged"), "copy_paste_same_y", ["val"]),
        ("averaging", ("erm", "averaged"), "erm", ["val", "test"]),
    ],
)
def test_the_manuals_differences_that_no_table_holds_follow_from_the_records(study, one, other, splits):
    (scores,) = load(StudyFolder(PUBLISHED / study))
    gaps = [scores.difference(Row(*one), Row(other, "default"), split).text() for split in splits]
    assert " | ".join(gaps) in (PUBLISHED.parents[1] / "docs" / "evidence.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("study", [*STUDIES, "quick"])
def test_the_params_file_still_names_the_published_runs(study, request, tmp_path):
    planner = Planner(tmp_path, request.getfixturevalue("samples") if study.startswith("real") else None)
    named = {
        planner.task(arm.settings(seed=seed, fold=fold)).name
        for arm in read_study(study).arms
        for seed in range(arm.seeds)
        for fold in planner.folds(arm)
    }
    assert named == {run["run"] for run in json.loads((PUBLISHED / study / "study.json").read_text())["runs"]}


def test_no_picture_of_a_real_image_is_published():
    folders = [*PUBLISHED.glob("real-*"), PUBLISHED / "averaging"]
    assert len(folders) == 3
    for folder in folders:
        assert "Figure 1 of Gao" not in (folder / "report.html").read_text(encoding="utf-8")
        assert not [*folder.glob("figures/*gao-figure-[12].*"), *folder.glob("figures/*mistakes*")]
