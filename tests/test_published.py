"""The committed evidence follows from the committed records."""

import json

import evidence
import pandas as pd
import pytest
from evidence import HEADLINE, JUDGED, PUBLISHED, ROOT

from tdlib.analyse.claims import CLAIMS
from tdlib.report.tables import score_table
from tdlib.study.params import read_study
from tdlib.study.plan import Planner
from tdlib.study.tuning import trials_of

pytestmark = pytest.mark.slow
STUDIES = sorted(path.parent.name for path in PUBLISHED.glob("*/study.json"))
REAL = [name for name in STUDIES if name not in ("quick", "simulated")]


@pytest.mark.parametrize("study", STUDIES)
def test_claims_and_scores_are_rebuilt_from_the_records(study):
    stored = pd.read_csv(PUBLISHED / study / "claims.csv").fillna({"note": ""})
    pd.testing.assert_frame_equal(evidence.judged(study), stored, check_dtype=False, atol=2e-6)
    for scores in evidence.scores_of(study):
        saved = (PUBLISHED / study / "tables" / f"{scores.name}-scores.md").read_text(encoding="utf-8")
        assert score_table(scores).markdown() == saved
        assert scores.runs.finished.all() and min(len(scores.by_seed(row)) for row in scores.rows) >= 3


@pytest.mark.parametrize("page", evidence.PAGES, ids=lambda page: page.name)
def test_the_pages_tables_are_those_of_the_records(page):
    assert "<!-- end -->" in (text := page.read_text(encoding="utf-8")) and evidence.rewritten(page) == text


def test_every_claim_is_judged_and_the_headline_ones_on_real_images():
    def judged(studies):
        return {
            name for study in studies for name in evidence.judged(study).query("verdict != 'not run'").claim
        }

    assert judged(JUDGED) == set(CLAIMS)
    assert {"copy-paste-best", "stain-jitter-best", "invariance-costs", "effective-robustness"} <= judged(
        HEADLINE
    )


@pytest.mark.parametrize("study", STUDIES)
def test_the_params_file_still_names_the_published_runs(study, request, tmp_path):
    params = read_study(next(ROOT.glob(f"[ep]*/{study}.yaml")))
    planner = Planner(tmp_path, request.getfixturevalue("samples") if study in REAL else None)
    tuning = PUBLISHED / study / "tuning.csv"
    winners = (
        pd.read_csv(tuning).query("winner").set_index(["method", "fold"]).trial if tuning.exists() else None
    )
    named = {
        planner.task(
            arm.settings(
                seed=seed,
                fold=fold,
                **(trials_of(arm, params)[winners[arm.method, fold]] if arm.tune else {}),
            )
        ).name
        for arm in params.arms
        for seed in range(arm.seeds)
        for fold in planner.folds(arm)
    }
    assert named == {run["run"] for run in json.loads((PUBLISHED / study / "study.json").read_text())["runs"]}


@pytest.mark.parametrize("study", REAL)
def test_no_picture_of_a_real_image_is_published(study):
    folder = PUBLISHED / study
    assert "Figure 1 of Gao" not in (folder / "report.html").read_text(encoding="utf-8")
    assert not [*folder.glob("figures/*gao-figure-[12].*"), *folder.glob("figures/*mistakes*")]
