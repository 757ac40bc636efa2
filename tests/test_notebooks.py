import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tdlib.methods import ANY_METHOD, METHODS
from tdlib.notebook import Experiment
from tdlib.study.kernels import without_lesson
from tdlib.study.params import packaged

FOLDER = packaged("notebooks")
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_parameters_outputs_and_no_trace_of_a_machine(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    (parameters,) = (cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    assert re.search(r"^seed = 0", parameters, re.MULTILINE)
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(cell.execution_count for cell in cells)
    assert {output.name for output in outputs if output.output_type == "stream"} == {"stdout"}
    assert not re.search(
        r"/(tmp|home|root|work|Users)/", "".join(output.get("text", "") for output in outputs)
    )
    assert path.stem == "00_start_here" or f"({path.name})" in NOTEBOOKS[0].read_text(encoding="utf-8")
    assert not any(re.search(r"^\s*assert ", cell.source, re.MULTILINE) for cell in cells)


def test_each_notebook_ends_with_a_link_to_the_next():
    for path, following in pairwise(NOTEBOOKS):
        assert f"({following.name})" in nbformat.read(path, 4).cells[-1].source


@pytest.mark.parametrize("name", sorted({ANY_METHOD, *(method.notebook for method in METHODS.values())}))
def test_a_study_executes_the_run_and_not_the_lesson(name):
    code = [
        cell.source for cell in without_lesson(FOLDER / f"{name}.ipynb").cells if cell.cell_type == "code"
    ]
    assert (
        len(code) == 3 and "".join(code).count("experiment.train(") == 1 and "compare(" not in "".join(code)
    )


@pytest.mark.parametrize("name", METHODS)
def test_every_method_has_its_notebook(name):
    assert name in (FOLDER / f"{METHODS[name].notebook}.ipynb").read_text(encoding="utf-8")


def test_parameters_arrive_as_text():
    given = {"dataset": "sim-hospitals", "pretrained": "false", "lr": "1e-5"}
    settings = Experiment("stain_jitter", given).settings
    assert (settings.pretrained, settings.lr) == (False, 1e-5)


@pytest.mark.slow
def test_plain_papermill_trains_with_its_parameters_and_refuses_a_misspelt_one(tmp_path):
    def papermill(*parameters):
        options = [word for pair in parameters for word in ("-p", *pair.split("=", 1))]
        command = [sys.executable, "-m", "papermill", FOLDER / "30_stain_jitter.ipynb", "out.ipynb", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = papermill("sigmma=0.1")
    assert refused.returncode and "Did you mean 'sigma'" in refused.stderr
    assert papermill("seed=1", "steps=5", "pretrained=false", "out=runs").returncode == 0
    (run,) = tmp_path.glob("runs/*")  # The controls are kept elsewhere.
    assert (
        run.name.startswith("sim-hospitals-stain_jitter-seed1-")
        and (run / "weights/step-5.safetensors").exists()
    )


@pytest.mark.slow
def test_a_method_that_never_reaches_training_fails_nbval(tmp_path):
    """The lesson's own checks still pass here, since the augmentation itself is sound."""
    notebook = nbformat.read(FOLDER / "30_stain_jitter.ipynb", 4)
    kept = ("# Parameters", "Experiment(", "experiment.train()", "compare(")
    cells = [
        cell for cell in notebook.cells if cell.cell_type == "code" and any(map(cell.source.count, kept))
    ]
    cells[0].source += "\nsteps = 8"
    cells[1].source += """
from tdlib.train.batches import Batches
Batches.inputs = lambda self, rows, step: (self.plain(rows), self.targets(rows))
import tdlib.course.answers
tdlib.course.answers.course_cache = lambda: experiment.out
"""
    notebook.cells = cells
    nbformat.write(notebook, tmp_path / "dead.ipynb")
    options = [
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with",
        FOLDER / "nbval.cfg",
        "--color=no",
        "-vv",
    ]
    command, environment = Path(sys.executable).with_name("pytest"), os.environ | {"PYTEST_ADDOPTS": ""}
    result = subprocess.run(
        [command, *options], cwd=tmp_path, capture_output=True, text=True, env=environment
    )
    assert "1 failed, 3 passed" in result.stdout and "Stain jitter changed nothing" in result.stdout


@pytest.mark.slow
def test_the_cell_of_parameters_can_be_edited_and_run_again():
    first = "# Parameters: change them.\ndataset = 'sim-hospitals'\n"
    look = "print(Experiment('stain_jitter', read_parameters()).settings.sigma)"
    edits = [
        ("sigma = 0.2", "0.2"),
        ("sigmaa = 0.3", "Did you mean 'sigma'"),
        ("sigma = 0,3", "Write a decimal with a point"),
        ("sigma = 0.3", "0.3"),
        ("", "0.1"),
    ]
    sources = ["from tdlib.notebook import Experiment, read_parameters"]
    for line, _ in edits:
        sources += [first + line, "mine = 5", look]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, allow_errors=True, kernel_name="python3").execute()
    for cell, (_, expected) in zip(notebook.cells[3::3], edits, strict=True):
        assert (
            expected
            in "".join(each.get("text", each.get("evalue")) for each in cell.outputs).splitlines()[-1]
        )
