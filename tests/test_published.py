"""The committed evidence follows from the committed records."""

import json

import claims_table
import pandas as pd
import pytest
from claims_table import PUBLISHED, STUDIES

from tdlib.analyse.claims import CLAIMS
from tdlib.analyse.tables import score_table
from tdlib.study.collect import load
from tdlib.study.folder import StudyFolder
from tdlib.study.params import read_study
from tdlib.study.plan import Planner

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("study", STUDIES)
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


@pytest.mark.parametrize("study", STUDIES)
def test_the_params_file_still_names_the_published_runs(study, request, tmp_path):
    planner = Planner(tmp_path, None if study == "simulated" else request.getfixturevalue("samples"))
    named = {
        planner.task(arm.settings(seed=seed, fold=fold)).name
        for arm in read_study(study).arms
        for seed in range(arm.seeds)
        for fold in planner.folds(arm)
    }
    assert named == {run["run"] for run in json.loads((PUBLISHED / study / "study.json").read_text())["runs"]}


def test_no_picture_of_a_real_image_is_published():
    pages = list(PUBLISHED.glob("real-*/report.html"))
    assert len(pages) == 2 and not [
        page for page in pages if "Figure 1 of Gao" in page.read_text(encoding="utf-8")
    ]
    assert not [
        *PUBLISHED.glob("real-*/figures/*gao-figure-[12].*"),
        *PUBLISHED.glob("real-*/figures/*mistakes*"),
    ]
