"""The report on a user's own images, whose names are chosen to be taken for code."""

import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.metrics import f1_score

from tdlib.files import read_table, write_table
from tdlib.folder import StudyFolder
from tdlib.report.records import load
from tdlib.report.tables import breakdown_table
from tdlib.study import run_study
from tdlib.table import Table

LABELS = ["<script>window.ran=1</script>", "=SUM(A1)", "$x_1$ $\\bad$", 'a"b', "NA", "007", "empty"]
DOMAINS = ["../x", "<b>bold</b>", "@home", "1", "2", "3"]
VARIANT = "../<i>{v}"


def darken(images):
    return images // 2


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root, rng, rows = tmp_path_factory.mktemp("own"), np.random.default_rng(0), []
    for number in range(168):
        path = f"<img src=x onerror=alert({number})>.png"
        Image.fromarray(rng.integers(256, size=(24, 24, 3), dtype=np.uint8)).save(root / path)
        boxes = [] if LABELS[number % 7] == "empty" else [[4, 4, 12, 12]]
        rows.append((path, LABELS[number % 7], DOMAINS[number % 6], json.dumps(boxes)))
    pd.DataFrame(rows, columns=["path", "label", "domain", "boxes"]).to_csv(root / "survey.csv", index=False)
    methods = {
        "erm": {},
        "copy_paste_same_y": {"variants": {VARIANT: {}}},
        "darken": {"augmentation": darken},
    }
    params = {"title": "<u>Mine</u>", "datasets": ["camera-traps"], "methods": methods}
    run_study(params, data=root / "survey.csv", out=root / "out", seeds=1, steps=2, size=24, evaluations=2)
    return root / "out"


@pytest.mark.slow
def test_the_page_opens_with_the_advice_and_holds_every_name_as_text(study):
    page, tags, texts = HTMLParser(), set(), []
    page.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    page.handle_data = texts.append
    page.feed((study / "report.html").read_text(encoding="utf-8").partition("<body>")[2])
    title, advice, *rest = filter(str.strip, texts)
    assert title == "<u>Mine</u>" and advice.startswith(("Use ", "No ", "Do not "))
    assert all(name in " ".join(rest) for name in [*LABELS, *DOMAINS, VARIANT, "<img src=x"])
    assert not tags & {"script", "b", "i", "u", "onerror"} and "The paper" in " ".join(rest)


@pytest.mark.slow
def test_a_browser_shows_the_advice_first_and_every_name_as_text(study):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("neither chromium nor google-chrome is installed")
    with sync_playwright() as playwright:
        page, fetched = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((study / "report.html").as_uri())
        text = page.inner_text("body")
        assert text.startswith(
            f"<u>Mine</u>\n\n{page.inner_text('#advice strong')} At the 6 cameras held out"
        )
        assert page.inner_text("#advice").startswith(("Use ", "No model is recommended."))
        assert all(name in text for name in [*LABELS, *DOMAINS, VARIANT, "<img src=x"])
        assert page.locator("script, b, i, u").count() == 0 and page.evaluate("window.ran") is None
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 6 and min(widths) > 100
        assert [url for url in fetched if not url.startswith("data:")] == [page.url]

        page.set_viewport_size({"width": 360, "height": 740})
        page.get_by_role("link", name="darken").first.click()
        assert page.inner_text(":target").startswith("darken on camera-traps")
        page.locator(":target ~ .run summary").first.click()
        assert "size=24x24" in page.inner_text(".run[open]") and page.locator(".run[open] svg").count() == 2
        assert page.locator("script, b, i, u").count() == 0 and VARIANT in page.inner_text("body")
        for name in ("runs.html", "report.html"):
            page.goto((study / name).as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_a_users_method_is_wherever_a_built_in_one_is(study):
    shown = {path.name: path.read_text() for path in study.glob("tables/*")}
    built_in = {name for name, text in shown.items() if "Same Y" in text or "same_y" in text}
    assert {"camera-traps-by-class.md", "camera-traps-by-domain.md"} < built_in
    assert [name for name in built_in if "darken" not in shown[name]] == []
    for figure in ("gains-by-domain", "gao-figure-2", "confusion"):
        assert (study / "figures" / f"camera-traps-{figure}-darken.png").exists()


@pytest.mark.slow
def test_the_table_by_domain_has_the_metric_that_its_difference_is_in(study):
    (scores,) = load(StudyFolder(study))
    table = breakdown_table(scores, "domain")
    table = pd.DataFrame(table.cells, columns=table.header).set_index("Camera")
    expected = {}
    for variant in (scores.featured, scores.reference):
        picks = scores.picks(variant).itertuples()
        tested = pd.concat(StudyFolder(study).run(each.run).predictions(each.step) for each in picks)
        expected[variant.title] = {
            domain: 100 * f1_score(part.label, part.prediction, labels=part.label.unique(), average="macro")
            for domain, part in tested[tested.split == "test"].groupby("domain")
        }
    expected = pd.DataFrame(expected).assign(Difference=lambda both: both.iloc[:, 0] - both.ERM)
    found = table.loc[expected.index, expected.columns].map(lambda cell: float(cell.replace("−", "-")))
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.051)


@pytest.mark.slow
def test_the_records_keep_each_runs_settings(study):
    (scores,) = load(StudyFolder(study))
    for run in scores.runs.run:
        stored = json.loads((study / "runs" / run / "run.json").read_text())["settings"]
        assert all(scores.settings(run).get(name) == stored[name] for name in ("lr", "steps", "model", "p"))


@pytest.mark.slow
def test_few_domains_take_turns_and_no_cell_is_a_formula(study):
    splits = read_table(study / "splits.csv")
    assert sorted(splits.image[splits.split == "test"]) == sorted(set(splits.image))
    assert set(splits["class"]) == set(LABELS) and set(splits.fold) == {0, 1, 2}
    by_class = read_table(study / "tables" / "by_class.csv").query("method == 'erm'")
    assert dict(zip(by_class["class"], by_class.images, strict=True)) == dict.fromkeys(LABELS, 24)
    for path in study.rglob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))], path
    assert {path.name for path in study.parent.iterdir() if path.is_dir()} == {"out"}


def test_a_table_reads_back_as_it_was_written(tmp_path):
    table = pd.DataFrame(
        {"domain": [*LABELS, "", "'quoted", "-1", "a\rb", "nan"], "value": [0.1, np.nan, *range(10)]}
    )
    for name in ("plain.csv", "packed.csv.gz"):
        write_table(tmp_path / name, table)
        pd.testing.assert_frame_equal(read_table(tmp_path / name), table, check_dtype=False)


def test_columns_line_up_in_a_terminal_and_numbers_stay_as_written():
    assert (
        Table("", "", ["Class", "n"], [["狐狸", "007"], ["x", "1e3"]]).text()
        == "Class  n\n狐狸   007\nx      1e3"
    )


def test_markdown_and_latex_keep_text_as_text():
    table = Table("t", "50% & more", ["a|b"], [["$x_1$ <b> \\input{x} [a](b)"]])
    assert r"| \$x\_1\$ \<b\> \\input{x} [a\](b) |" in table.markdown() and r"a\|b" in table.markdown()
    assert r"\$x\_1\$ \textless{}b\textgreater{} \textbackslash{}input\{x\}" in table.latex()
    assert r"\caption{50\% \& more}" in table.latex()
