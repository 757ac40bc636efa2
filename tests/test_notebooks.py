import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from lessons import BOOKS, FOLDER

from tdlib.report import write_report


@pytest.mark.parametrize("name", BOOKS)
def test_a_notebook_has_parameters_outputs_and_no_trace_of_a_machine(name):
    cells = [cell for cell in BOOKS[name] if cell.cell_type == "code"]
    (parameters,) = (cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    assert re.search(r"^seed = 0", parameters, re.MULTILINE)
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(cell.execution_count for cell in cells)
    assert {output.name for output in outputs if output.output_type == "stream"} == {"stdout"}
    assert not re.search(r"/(tmp|home|root|work|Users)/", "".join(each.get("text", "") for each in outputs))
    assert name == "00_start_here" or f"({name}.ipynb)" in BOOKS["00_start_here"][0].source
    assert not any(re.search(r"^\s*assert ", cell.source, re.MULTILINE) for cell in cells)


def test_each_notebook_ends_with_a_link_to_the_next():
    for name, following in pairwise(BOOKS):
        assert f"({following}.ipynb)" in BOOKS[name][-1].source


def test_no_sentence_is_said_in_two_notebooks():
    texts = [
        "\n".join(cell.source for cell in cells if cell.cell_type == "markdown") for cells in BOOKS.values()
    ]
    lines = Counter(
        line for text in texts for line in set(re.findall(r"^[\w*`].* .*[.?]$", text, re.MULTILINE))
    )
    assert [line for line, count in lines.items() if count > 1] == []


@pytest.mark.slow
def test_plain_papermill_trains_the_method_alone_keeps_its_run_and_refuses_a_misspelt_name(tmp_path):
    def papermill(*parameters):
        options = [word for pair in parameters for word in ("-p", *pair.split("=", 1))]
        command = [sys.executable, "-m", "papermill", FOLDER / "30_stain_jitter.ipynb", "out.ipynb", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = papermill("sigmma=0.1")
    assert refused.returncode and "Did you mean 'sigma'" in refused.stderr
    assert papermill("seed=1", "steps=5", "evaluations=1", "pretrained=false").returncode == 0
    (path,) = tmp_path.glob("outputs/**/run.json")
    assert json.loads(path.read_text())["settings"]["seed"] == 1
    assert (path.parent / "weights/step-5.safetensors").exists()
    assert set(write_report(tmp_path / "outputs/notebooks", images=False).results.method) == {"stain_jitter"}
    outputs = [
        each for cell in nbformat.read(tmp_path / "out.ipynb", 4).cells for each in cell.get("outputs", [])
    ]
    assert {"image/jpeg", "image/png", "text/markdown"} <= {
        kind for each in outputs for kind in each.get("data", ())
    }


@pytest.mark.slow
def test_nbval_allows_a_score_its_tolerance_and_no_more(tmp_path):
    def cell(now, saved):
        made = nbformat.v4.new_code_cell(f"print({now!r})", execution_count=1)
        made.outputs = [nbformat.v4.new_output("stream", text=f"{saved}\n")]
        return made

    cells = [
        cell("After the last step: test 64.9%", "After the last step: test 60.0%"),
        cell("After the last step: test 65.1%", "After the last step: test 60.0%"),
        cell("ERM 69.0%", "ERM 60.0%"),
        cell("ERM 49.0%", "ERM 60.0%"),
        cell("ERM 60.0%\nStain jitter changed nothing", "ERM 60.0%"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "scores.ipynb")
    shutil.copy(FOLDER / "conftest.py", tmp_path)
    options = [
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with",
        FOLDER / "nbval.cfg",
        "--color=no",
        "-v",
    ]
    command, environment = Path(sys.executable).with_name("pytest"), os.environ | {"PYTEST_ADDOPTS": ""}
    result = subprocess.run(
        [command, *options], cwd=tmp_path, capture_output=True, text=True, env=environment
    )
    assert re.findall(r"Cell \d (PASSED|FAILED)", result.stdout) == [
        "PASSED",
        "FAILED",
        "PASSED",
        "FAILED",
        "FAILED",
    ]
