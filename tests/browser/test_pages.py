"""`make test-site`: the built site and fresh reports, as a reader with no connection sees them."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from visit import Visit

from tdlib.study import run_study

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def browser():
    names = ["chromium", "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.fail(f"These tests need one of {', '.join(names)} on the PATH.")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # As root, it starts only with --no-sandbox.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=not is_root)


def test_the_site(browser, tmp_path):
    options = ["--quiet", "--fail-on-warning", "--conf-dir", "docs", ".", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "sphinx", *options], cwd=ROOT, check=True)
    visit = Visit(browser, tmp_path / "site" / "index.html")
    assert sorted(visit.faults) == []
    sources = ["docs/*.md", "notebooks/*.ipynb", "outputs/published/*/report.html"]
    paths = [path.relative_to(ROOT) for pattern in sources for path in ROOT.glob(pattern)]
    assert {path.with_suffix(".html").as_posix() for path in paths} - visit.pages == set()


def test_a_fresh_report_on_the_papers_claims(browser, tmp_path):
    study = {"datasets": ["sim-cameras", "sim-hospitals"], "steps": 2, "size": 24, "evaluations": 2}
    methods = {"erm": {}, "copy_paste_same_y": {}, "stain_jitter": {}}
    report = run_study(study, methods, seeds=3, out=tmp_path)
    assert sorted(Visit(browser, report.path).faults) == []


def test_a_fresh_report_on_a_user_s_images(browser, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(180):
        label, brightness = [("normal", 200), ("tumour", 80)][number % 2]
        folder = tmp_path / "slides" / f"the_university_teaching_hospital_number_{number % 5}" / label
        folder.mkdir(parents=True, exist_ok=True)
        pixels = rng.normal(brightness, 15, (24, 24, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    study = {"datasets": ["histology"], "steps": 20, "size": 24, "evaluations": 2, "seeds": 1}
    report = run_study(study, {"erm": {}, "stain_jitter": {}}, data=tmp_path / "slides", out=tmp_path / "out")
    assert sorted(Visit(browser, report.path).faults) == []


VIEWPORT = '<meta name="viewport" content="width=device-width">'
SOUND = f"""{VIEWPORT}<h1 id="title">It costs $5, or $6 | 3 − 2</h1><img src="picture.png">
<a href="index.html#title">Back</a> <a href="table.csv" download>A table</a> <a href="picture.png">Larger</a>
<pre style="overflow: auto">| --- | **code** $x_1$ {"wide " * 99}</pre>"""
WIDE = '<table style="width: 500px"><td>Wide</table>'
PLANTED = [
    ("link", '<a href="gone.html">Gone</a>'),
    ("link", '<a href="index.html#gone">Gone</a>'),
    ("link", '<a href="../outside.html">Outside the site</a>'),
    ("link", '<a href="table.csv">A download that does not say so</a>'),
    ("link", '<a href="index.html" download>A page that downloads</a>'),
    ("link", '<link rel="stylesheet" href="gone.css">'),
    ("image", '<img src="gone.png">'),
    ("image", '<details><img src="table.csv" loading="lazy"></details>'),
    ("network", '<script src="SERVER/mathjax.js"></script>'),
    ("network", "<style>h1 { background: url(SERVER/logo.png) }</style>"),
    ("markup", "<p>| Method | Score |\n| --- | --- |</p>"),
    ("markup", "<p>$x_i$</p>"),
    ("markup", r"<math><mi>\lVert</mi></math>"),
    ("markup", "<details>A **bold** claim</details>"),
    ("markup", "<p>Run `make`</p>"),
    ("markup", "<p>[The report](report.html)</p>"),
    ("markup", "<p>## Training</p>"),
    ("markup", "<p>&lt;b&gt;Escaped twice&lt;/b&gt;</p>"),
    ("markup", "<p>{{ title }}</p>"),
    ("width", WIDE),
    ("width", f"<details>{WIDE}</details>"),
    ("width", f'<div style="overflow: hidden">{WIDE}</div>'),
    ("width", "<style>@media (min-width: 900px) { h1 { width: 2000px } }</style>"),
    ("width", "<script>document.querySelector('meta').remove()</script>"),
    ("script", "<script>undefined.call()</script>"),
]


def test_each_planted_fault_is_found_on_its_page_and_nothing_else_is(browser, tmp_path):
    (site := tmp_path / "site").mkdir()
    (tmp_path / "outside.html").write_text(SOUND, encoding="utf-8")
    (site / "table.csv").write_text("a,b\n1,2\n")
    Image.new("RGB", (8, 8)).save(site / "picture.png")
    links = "".join(f'<p><a href="{number}.html">A page</a>' for number in range(len(PLANTED)))
    (site / "index.html").write_text(SOUND + links, encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for number, (_, fault) in enumerate(PLANTED):
            fault = fault.replace("SERVER", f"http://127.0.0.1:{server.getsockname()[1]}")
            (site / f"{number}.html").write_text(SOUND + fault, encoding="utf-8")
        found = {(fault.page, fault.kind) for fault in Visit(browser, site / "index.html").faults}
    assert found == {(f"{number}.html", kind) for number, (kind, _) in enumerate(PLANTED)}
