"""The committed evidence follows from the committed records."""

import evidence
import pandas as pd
import pytest
from evidence import HEADLINE, PUBLISHED, ROOT

from tdlib.analyse.claims import CLAIMS, judge
from tdlib.files import read_table
from tdlib.folder import StudyFolder
from tdlib.report import tables
from tdlib.report.records import load
from tdlib.study.params import read_study
from tdlib.study.plan import Plan

pytestmark = pytest.mark.slow
STUDIES = sorted(path.parent.name for path in PUBLISHED.glob("*/study.json"))
REAL = [name for name in STUDIES if name not in ("quick", "simulated")]


@pytest.mark.parametrize("study", STUDIES)
def test_claims_and_scores_are_rebuilt_from_the_records(study):
    every = load(StudyFolder(PUBLISHED / study))
    stored = pd.read_csv(PUBLISHED / study / "claims.csv").fillna({"note": "", "scope": ""})
    pd.testing.assert_frame_equal(judge(*every), stored, check_dtype=False, atol=2e-6)
    if study in HEADLINE:
        ours, stored = (
            tables.differences(*every),
            read_table(PUBLISHED / study / "tables" / "differences.csv"),
        )
        assert ours[["estimate", "low", "high"]].values == pytest.approx(
            stored[["estimate", "low", "high"]].values, abs=2e-6
        )
    for scores in every:
        saved = (PUBLISHED / study / "tables" / f"{scores.name}-scores.md").read_text(encoding="utf-8")
        assert tables.score_table(scores).markdown() == saved
        assert scores.runs.finished.all() and min(len(scores.by_seed(each)) for each in scores.variants) >= 3


@pytest.mark.parametrize("page", evidence.PAGES, ids=lambda page: page.name)
def test_the_pages_tables_are_those_of_the_records(page):
    assert "<!-- end -->" in (text := page.read_text(encoding="utf-8")) and evidence.rewritten(page) == text


def test_the_readmes_answers_are_what_the_records_allow():
    for study, (_, _, claim) in HEADLINE.items():
        assert evidence.judged(study).set_index("claim").verdict[claim] == "inconclusive"
    cells = evidence.judged("real-cells").set_index("claim").loc["stain-jitter-best"]
    assert cells.without_best_domain < 0 < evidence.gain("real-cells", "stain_jitter", "colour_jitter").low
    for study in ("real-cameras", "real-cameras-probe"):
        assert evidence.gain(study, "crop").low > evidence.gain(study, "copy_paste_same_y").high


def test_the_claims_without_a_verdict_are_those_that_the_manual_says():
    def judged(studies):
        return {
            name for study in studies for name in evidence.judged(study).query("verdict != 'not run'").claim
        }

    assert set(CLAIMS) - judged(STUDIES) == {"beats-unlabelled", "haze-best"}
    assert {"copy-paste-best", "stain-jitter-best", "invariance-costs", "effective-robustness"} <= judged(
        HEADLINE
    )


@pytest.mark.parametrize("study", STUDIES)
def test_the_params_file_still_plans_the_published_runs(study, request, tmp_path):
    """A run's name holds its code and its precision, so the runs are compared by what the records keep."""
    params, folder = read_study(next(ROOT.glob(f"[ep]*/{study}.yaml"))), StudyFolder(PUBLISHED / study)
    plan = Plan(params, tmp_path, request.getfixturevalue("samples") if study in REAL else None, fetch=False)
    runs, census = folder.read_record("runs"), folder.read_record("census")
    published = runs.groupby(["dataset", "method", "variant"])
    for config in (config for config in params.configs if config.key in published.groups):
        rows, folds = published.get_group(config.key), plan.folds(config)
        assert sorted(zip(rows.seed, rows.fold, strict=True)) == [
            (s, f) for s in range(config.seeds) for f in folds
        ]
        for fold in folds:
            settings = config.settings(fold=fold)
            dataset, counts = (
                plan.fold(settings),
                census[(census.dataset == config.dataset) & (census.fold == fold)],
            )
            assert (
                dataset.table[dataset.table.label >= 0].groupby(["split", "domain"]).size().to_dict()
                == counts.groupby(["split", "domain"]).n.sum().to_dict()
            )
            epoch = -(-len(dataset.rows("train")) // settings.batch_size)
            assert set(rows.steps[rows.fold == fold]) == {
                settings.epochs * epoch if settings.epochs else settings.steps
            }
    assert set(published.groups) <= {config.key for config in params.configs}


@pytest.mark.parametrize("study", REAL)
def test_no_picture_of_a_real_image_is_published(study):
    folder = PUBLISHED / study
    assert "Figure 1 of Gao" not in (folder / "report.html").read_text(encoding="utf-8")
    assert not [*folder.glob("figures/*gao-figure-[12].*"), *folder.glob("figures/*mistakes*")]
