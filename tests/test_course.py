"""The lessons notice a method that does nothing, and the exercises tell right from wrong."""

import re
import sys
from pkgutil import resolve_name
from types import ModuleType

import nbformat
import numpy as np
import pytest
import torch

from tdlib.course import check
from tdlib.course.exercises import CASES
from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.study.params import packaged
from tdlib.train import samplers
from tdlib.train.objectives import swav
from tdlib.train.objectives.erm import Erm

BOOKS = {path.stem: nbformat.read(path, 4).cells for path in sorted(packaged("notebooks").glob("*.ipynb"))}


@pytest.fixture
def kernel(monkeypatch, capsys):
    """Runs cells in this process, and returns what they print."""
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    monkeypatch.setattr("tdlib.notebook.display", lambda *_, **__: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def run(source):
        vars(main).setdefault("In", []).append(source)  # As IPython does.
        exec(source, vars(main))
        return capsys.readouterr().out

    return run


def lesson_holds(name, kernel):
    """Whether the cells before training print what the notebook saved."""
    for cell in BOOKS[name]:
        if cell.source.startswith("## Training"):
            return True
        if cell.cell_type == "code":
            try:
                if kernel(cell.source) != "".join(output.get("text", "") for output in cell.outputs):
                    return False
            except AssertionError:
                return False


def disable(name, patch):
    method = METHODS[name]
    if name == "swav":
        patch.setattr(swav, "sinkhorn", lambda scores: scores.softmax(dim=-1))
    elif method.objective != "erm:Erm":
        kind = resolve_name(f"tdlib.train.objectives.{method.objective}")
        for step in ("loss", "after_step"):
            patch.setattr(kind, step, getattr(Erm, step))
    elif method.sampler != "shuffled":
        patch.setattr(samplers, method.sampler, samplers.shuffled)
    else:
        kind = resolve_name(f"tdlib.augment.{method.augmentation}")
        if hasattr(kind, "mix"):
            patch.setattr(kind, "mix", staticmethod(lambda images, chosen, *_: np.ones(len(chosen))))
        else:
            patch.setattr(kind, "change", lambda *_: None)
            patch.setattr(kind, "flips", False)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in METHODS if name != "erm"])
def test_a_method_turned_into_a_no_op_fails_its_notebook(name, kernel, monkeypatch):
    assert lesson_holds(METHODS[name].notebook, kernel)
    disable(name, monkeypatch)
    assert not lesson_holds(METHODS[name].notebook, kernel)


def solution_of(name):
    text = "\n".join(cell.source for cell in BOOKS[name] if cell.cell_type == "markdown")
    (code,) = re.findall(r"<summary>A solution</summary>\s+```python\n(.*?)```", text, re.DOTALL)
    return code, re.match(r"def (\w+)", code)[1]


WITH_CASES = [name for name in BOOKS if name not in ("00_start_here", "95_capstone")]


@pytest.mark.parametrize("name", WITH_CASES)
def test_an_exercises_solution_is_right_and_its_blank_is_not(name, capsys):
    (code, function), scope = solution_of(name), {"np": np, "check": check}
    (blank,) = (cell.source for cell in BOOKS[name] if f"check({function})" in cell.source)
    exec(blank, scope)
    assert capsys.readouterr().out.startswith("Not yet. It returns nothing.")
    exec(f"{code}\ncheck({function})", scope)
    assert capsys.readouterr().out == "Right.\n"


def test_every_set_of_cases_has_its_exercise():
    assert {solution_of(name)[1] for name in WITH_CASES} == set(CASES)


def test_a_wrong_answer_is_told_what_is_wrong(capsys):
    def macro_f1(truth, guesses):
        return (truth == guesses).mean()

    def verdict(low, high):
        return 1 / 0

    check(macro_f1)
    check(verdict)
    said = capsys.readouterr().out
    assert (
        "gives 0.75, and should give 0.429" in said
        and "count equally" in said
        and "ZeroDivisionError" in said
    )


@pytest.mark.slow
def test_the_capstones_solution_passes_and_beats_its_control_at_the_test_hospital(kernel):
    for cell in (cell for cell in BOOKS["95_capstone"] if cell.cell_type == "code"):
        said = kernel(cell.source.replace("finished = False", "finished = True"))
        if "check(my_augmentation)" in cell.source:
            assert said.startswith("Not yet.")
            assert kernel(solution_of("95_capstone")[0] + "check(my_augmentation)") == "Right.\n"
    plain, control, solved = map(float, re.findall(r"([\d.]+)%", said))
    assert max(plain, control) < 60 and solved > 80


def test_the_capstone_refuses_to_wipe_out_the_parasites(capsys):
    def my_augmentation(images):
        return torch.full_like(images, 128)

    check(my_augmentation)
    assert "fine detail" in capsys.readouterr().out


def play(name, kernel, edit="", until=None):
    """Run the code cells, with `edit` added to the parameters, up to the first that holds `until`."""
    said = ""
    for cell in (cell for cell in BOOKS[name] if cell.cell_type == "code"):
        said += kernel(cell.source + f"\n{edit}" * cell.source.startswith("# Parameters"))
        if until and until in cell.source:
            break
    return said


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({method.notebook for method in METHODS.values()}))
def test_a_lesson_runs_under_other_parameters(name, kernel):
    cameras = all(method.suits("cameras") for method in METHODS.values() if method.notebook == name)
    edit = f"dataset, size = 'sim-{'cameras' if cameras else 'hospitals'}', '24x16'\n"
    said = play(
        name, kernel, edit + "steps, evaluations, seed, batch_size, pretrain_epochs = 2, 1, 3, 6, None"
    )
    assert "test " in said and "Not yet." in said


def test_a_deleted_parameter_gets_its_default_back(kernel):
    first, setup = (
        cell.source for cell in [cell for cell in BOOKS["64_few_labels"] if cell.cell_type == "code"][:2]
    )
    for edited, expected in [
        (first.replace("seed = 0", "seed = 7"), "7"),
        (first.replace("seed = 0", ""), "0"),
    ]:
        kernel(edited)
        kernel(setup)
        assert kernel("print(seed)").strip() == expected


@pytest.mark.slow
def test_a_changed_sweep_is_refused_or_trained_and_never_overwrites_the_last(kernel, tmp_path):
    edit = f"home_odds, training_cameras, seeds, steps, out = '12', '2', 1, 1, {str(tmp_path)!r}"
    with pytest.raises(InputError, match="Set recorded = False"):
        play("80_when_it_works", kernel, edit)
    for _ in range(2):
        play("80_when_it_works", kernel, f"{edit}\nrecorded = False", until="def sweep")
    assert sorted(path.name for path in tmp_path.glob("*.csv")) == ["sweep-2.csv", "sweep.csv"]


@pytest.mark.slow
def test_a_faulty_manifest_gives_a_list_of_its_faults(kernel, tmp_path):
    (tmp_path / "survey.csv").write_text("path,label,domain\nabsent.png,fox,north\n")
    with pytest.raises(InputError, match=r"Faults: 1\n  absent.png"):
        play("90_your_own_images", kernel, f"data, out = {str(tmp_path / 'survey.csv')!r}, {str(tmp_path)!r}")
