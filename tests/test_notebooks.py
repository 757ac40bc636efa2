import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tdlib.methods import METHODS
from tdlib.notebook import Experiment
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
    assert len(list(tmp_path.glob("runs/sim-hospitals-stain_jitter-seed1-*/weights/step-5.safetensors"))) == 1


@pytest.mark.slow
def test_a_broken_augmentation_fails_nbval(tmp_path):
    """The mistake is a real one: the logarithm of values from 0 to 1."""
    notebook = nbformat.read(FOLDER / "30_stain_jitter.ipynb", 4)
    last = next(n for n, cell in enumerate(notebook.cells) if "show_images" in cell.source)
    notebook.cells = notebook.cells[: last + 1]
    nbformat.write(notebook, tmp_path / "whole.ipynb")
    mistake = """
import tdlib.augment.stain_jitter as module
right = module.jitter_stains
white = np.log(255) * np.linalg.inv(module.STAINS).sum(axis=0)
module.jitter_stains = lambda images, alpha, beta: right(images, alpha, beta + (alpha - 1) * white)
"""
    notebook.cells[last].source = mistake + notebook.cells[last].source
    nbformat.write(notebook, tmp_path / "broken.ipynb")
    options = [
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with",
        FOLDER / "nbval.cfg",
        "-rf",
        "--color=no",
    ]
    pytest_path = Path(sys.executable).with_name("pytest")
    environment = os.environ | {"PYTEST_ADDOPTS": ""}
    result = subprocess.run(
        [pytest_path, *options], cwd=tmp_path, capture_output=True, text=True, env=environment
    )
    assert re.findall(r"^FAILED \S*?(\w+)\.ipynb", result.stdout, re.MULTILINE) == ["broken"]
    assert "Cell outputs differ" in result.stdout and "5 passed" in result.stdout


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
