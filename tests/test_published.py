"""The committed evidence follows from the committed records."""

import re

import evidence
import lengths
import pandas as pd
import papers
import pytest
from studies import ROOT, results

from tdlib.analyse.claims import CLAIMS, judge
from tdlib.course.evidence import PUBLISHED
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
    if study in {each.study for each in evidence.headline_results()}:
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
        assert scores.runs.settings.notna().all()


@pytest.mark.parametrize("page", evidence.PAGES, ids=lambda page: page.name)
def test_the_pages_tables_are_those_of_the_records(page):
    assert "<!-- end -->" in (text := page.read_text(encoding="utf-8")) and evidence.rewritten(page) == text


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_index_has_a_row_and_a_section_for_all_that_the_papers_number():
    numbered = {"Gao Figure": 4, "Gao Table": 3, "Gao Algorithm": 2, "Irie Table": 2, "Irie Figure": 1}
    names = [f"{kind} {number + 1}" for kind, count in numbered.items() for number in range(count)]
    rows = dict(re.findall(r"^\| \[\*\*(.*?)\*\*(.*)", index := page("docs/papers.md"), re.M))
    assert list(rows) == names == re.findall("^## (.*)", index, re.M)
    for name, row in rows.items():
        _, verdict, ours = row.strip(" |").split(" | ")
        assert verdict.startswith("**") and ".ipynb)" in ours and "`tdlib replicate " in ours
        assert "report.html#" in ours or "Algorithm" in name or "None, since" in ours
    made = {claim for item in papers.ITEMS.values() for claim in item.claims}
    assert made == {name for name, claim in CLAIMS.items() if claim.published}


@pytest.mark.parametrize(
    ("verdicts", "words"),
    [
        ([], "Not judged on real images"),
        (["inconclusive"], "Cannot tell"),
        (["supported", "supported"], "We agree"),
        (["supported", "inconclusive"], "We agree in part"),
        (["contradicted"], "We disagree"),
        (["inconclusive", "contradicted"], "We disagree in part"),
        (["supported", "inconclusive", "contradicted"], "Mixed"),
    ],
)
def test_whether_we_agree_follows_from_the_verdicts(verdicts, words):
    assert papers.agreement(verdicts) == words


@pytest.mark.parametrize("path", evidence.PAGES, ids=lambda path: path.name)
def test_a_link_leads_to_its_place_in_a_report_and_a_number_is_found_there(path):
    links = re.findall(r"\[((?:\\.|[^\[\]])*)]\(([\w./-]+\.html)#([\w-]+)\)", page(path))
    assert len(links) > 5
    for text, target, anchor in links:
        _, found, rest = page(path.parent / target).partition(f' id="{anchor}"')
        there = re.split('<h2 |<tr id="', rest)[0]
        assert found and (not re.match(r"[+−]?\d", text) or text.replace("\\", "") in there), (text, anchor)
        if target.endswith("runs.html"):
            assert "batch_size=" in there and "is not published" in there and "tdlib replicate " in there


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ({1: 60, 2: 70, 4: 70.9, 8: 71}, 2),
        ({1: 60, 2: 70, 4: 68.9}, None),  # A fall is a move too.
        ({1: 60, 4: 60}, None),  # No length was doubled.
    ],
)
def test_a_length_is_enough_once_doubling_it_moves_no_method_beyond_its_noise(means, expected):
    rows = [
        (method, length, (mean + seed) / 100)
        for length in means
        for method, mean in {"erm": 50, "randaugment": means[length]}.items()
        for seed in (-1, 0, 1)
    ]
    unfinished = [("erm", 2 * max(means), 0.5), ("randaugment", 2 * max(means), means[max(means)] / 100)]
    table = lengths.summary(pd.DataFrame(rows + 2 * unfinished, columns=["method", "length", "val"]))
    assert list(table.index) == list(means) and lengths.enough(table) == expected


def test_nothing_is_from_wilds_as_the_pages_say():
    assert {each.evidence for each in results()} == {"real-sample", "simulated"}


@pytest.mark.parametrize("study", STUDIES)
def test_the_params_file_still_plans_the_published_runs(study, request, tmp_path):
    """A run's name holds its code and its precision, so the runs are compared by what the records keep."""
    named = (folder := StudyFolder(PUBLISHED / study)).about["published"].split()[-1]
    params = read_study(ROOT / named if named.endswith(".yaml") else named)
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
            dataset = plan.fold(settings)  # With unlabelled images, two runs share each of its folds.
            counts = census[(census.dataset == config.dataset) & (census.fold == fold % dataset.folds)]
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
    assert not re.search(r'id="[^"]*(gao-figure-[12]|mistakes)', page(folder / "report.html"))
    assert not [*folder.glob("figures/*gao-figure-[12]*"), *folder.glob("figures/*mistakes*")]
    assert not [*folder.glob("runs"), *folder.glob("pictures")]
