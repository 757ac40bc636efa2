"""A notebook trains what it shows, under any parameters, and its exercises tell right from wrong."""

import re
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch
from fake_gpu import rehearse
from lessons import BOOKS, Reader, solution_of
from sklearn.metrics import accuracy_score

from tdlib.course import check, evidence, read_parameters, read_settings, show_evidence
from tdlib.course.exercises import CASES
from tdlib.data import load_dataset
from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.record import Run
from tdlib.run import prepare
from tdlib.settings import make_settings
from tdlib.train import samplers, train
from tdlib.train.batches import Batches
from tdlib.train.objectives import swav
from tdlib.train.objectives.erm import Erm

TINY = {"steps": 2, "evaluations": 1, "size": "24x16"}


@cache
def small(name, data=None):
    """An eighth of a simulator, so that scoring takes no time."""
    whole = load_dataset(name, data)
    return replace(whole, table=whole.table.sample(frac=1 / 8, random_state=0).sort_index(ignore_index=True))


@pytest.fixture(autouse=True)
def no_screen(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tdlib.course.plots.display", lambda shown, **_: print(getattr(shown, "data", "")))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("tdlib.run.load_dataset", small)


def runs_in(folder):
    return {run.metadata["settings"]["method"]: run for run in map(Run, folder.glob("sim-*"))}


def planned(out, **values):
    """What a study passes to a notebook."""
    prepared = prepare(make_settings(TINY | values))
    places = {"data": None, "out": str(out), "store_folder": str(out / "store"), "planned": prepared.name}
    return prepared, prepared.settings.model_dump(mode="json") | places


OTHERWISE = {
    "stain_norm": {"stains_from": "group"},
    "lisa": {"mix": "mixup"},
    "group_dro": {"domains_per_batch": 2},
    "coral": {"domains_per_batch": 3},
    "mixup": {"p": 0.5},
    "copy_paste_all": {"all_images": True},
    "cutout": {"all_images": True},
    "randaugment": {"probe": True},
    "irm": {"probe": True},
}


@pytest.mark.parametrize("name", METHODS)
def test_a_study_gets_its_planned_run_from_the_whole_notebook_on_other_data(name, tmp_path):
    usual = re.search(r'^dataset = "(.*)"', Reader(METHODS[name].notebook).cells[1].source, re.M)[1]
    kinds = {"sim-cameras": "cameras", "sim-hospitals": "pathology"}
    others = [each for each, kind in kinds.items() if METHODS[name].suits(kind) and each != usual]
    values = {"dataset": [*others, usual][0], "method": name, "seed": 3, "batch_size": 7}
    prepared, parameters = planned(tmp_path / "runs", **values, **OTHERWISE.get(name, {}))
    reader = Reader(METHODS[name].notebook).play(parameters)
    run = reader["run"]
    reader.run(reader.cells[2].source)  # The later cells have changed no parameter.
    assert reader["settings"] == prepared.settings
    assert {path.name for path in tmp_path.glob("runs/sim-*")} == {each.name for each in prepared.stages}
    assert run.log.equals(train(prepared.settings, None, tmp_path / "bare").log)


def test_a_final_run_and_a_pretraining_go_through_the_notebook_of_any_method(tmp_path):
    final, _ = planned(tmp_path, dataset="sim-cameras", method="crop_and_frame", all_images=True)
    stage = planned(tmp_path, dataset="sim-hospitals", method="swav")[0].earlier
    for each in (final, stage):
        parameters = each.settings.model_dump(mode="json") | {"out": str(tmp_path), "planned": each.name}
        assert "none is left to score" in Reader("85_your_own_method").play(parameters).said
        assert each.run(tmp_path).finished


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


ONLY_EXPLAINED = ["swav", "crop_and_frame", "erm_by_domain", "erm_balanced", "erm_domain_by_domain"]


@pytest.mark.parametrize("name", [name for name in METHODS if name not in ("erm", *ONLY_EXPLAINED)])
def test_a_method_turned_into_a_no_op_fails_its_notebook_whose_lines_work_on_any_device(name, monkeypatch):
    disable(name, monkeypatch)
    reader = Reader(METHODS[name].notebook).play({"store": "never"}, until="= library_or_edit(")
    saved = "".join(each.get("text", "") for cell in reader.cells for each in cell.outputs)
    assert "YOUR EDIT" in reader.said and "YOUR EDIT" not in saved
    edited = map(reader.variables.get, ["augmentation", "objective"])
    assert rehearse(prepare(reader["settings"], reader["source"], *edited)).is_meta


@pytest.mark.parametrize("name", ONLY_EXPLAINED)
def test_a_no_op_fails_a_notebook_whose_lines_only_explain(name, monkeypatch):
    def lesson():
        reader = Reader(METHODS[name].notebook)
        try:
            return reader.play({"store": "never"}, until="agree(").said
        except InputError as error:
            return str(error)

    assert "the library agree" in (sound := lesson())
    disable(name, monkeypatch)
    assert lesson() != sound
    assert "**not** trained" in "".join(cell.source for cell in BOOKS[METHODS[name].notebook])


EDITS = {
    "stain_jitter": ("stains + beta", "stains + 3 * beta"),
    "copy_paste_same_y": ("(1 - m) * b)", "(1 - m) * b / 2)"),
    "foreground_only": ("m * images", "(m + 1) / 2 * images"),
    "flip": ("images.flip(-1)", "images.flip(-2)"),
    "mixup": ("lam * targets + (1 - lam) * targets[partners]", "targets"),
    "dann": ("2 * features.detach() - features", "features"),
    "fish": ("epsilon / n", "epsilon / n / 2"),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_trained_beside_the_librarys_method_and_a_study_refuses_it(name, tmp_path):
    notebook, parameters = METHODS[name].notebook, TINY | {"steps": 10, "out": "runs"}
    reader = Reader(notebook).play(parameters, EDITS[name], until="compare(")
    mine, theirs = reader["run"], runs_in(tmp_path / "runs")[name]
    assert "YOUR EDIT" in reader.said and "| Your edit |" in reader.said
    assert mine.metadata["settings"]["method"] != name and not mine.log.equals(theirs.log)
    _, parameters = planned(tmp_path / "study", dataset=reader["dataset"], method=name, steps=10)
    with pytest.raises(InputError, match="The study planned"):
        Reader(notebook).play(parameters, EDITS[name])
    assert not runs_in(tmp_path / "study")


@pytest.mark.parametrize("name", ["copy_paste_same_y", "foreground_only", "mixup", "dann"])
def test_an_edit_changes_nothing_but_what_was_edited(name, monkeypatch, tmp_path):
    """The unedited lines, taken for an edit, train as the library does: with its p, flip and rates."""
    monkeypatch.setattr(torch, "allclose", lambda *_, **__: False)
    parameters = TINY | {"steps": 3, "out": "runs"}
    reader = Reader(METHODS[name].notebook).play(parameters, until="train(")
    theirs = train(reader["settings"], reader["source"], "runs")
    assert reader["run"].folder != theirs.folder
    assert np.allclose(
        *(run.log.query("metric == 'loss'").value for run in (reader["run"], theirs)), rtol=1e-3
    )


def test_a_study_refuses_a_notebook_whose_call_of_train_was_edited(tmp_path):
    _, parameters = planned(tmp_path, dataset="sim-hospitals", method="stain_jitter")
    with pytest.raises(InputError, match="The study planned"):
        Reader("30_stain_jitter").play(
            parameters, ("augmentation=augmentation", "augmentation=StainJitter(0.3)")
        )


@pytest.mark.parametrize(
    ("name", "changes", "control"),
    [
        ("lisa", {"mix": "mixup", "alpha": "3", "p": "0.3"}, "mixup"),
        ("group_dro", {"domains_per_batch": 3}, "erm_balanced"),
        ("fish", {"inner_steps": 2, "warmup_steps": 1}, "erm_domain_by_domain"),
        ("noisy_student", {"k": 1, "dataset": "sim-cameras"}, "randaugment"),
    ],
)
def test_a_control_shares_every_setting_with_its_method(name, changes, control, tmp_path):
    Reader(METHODS[name].notebook).play(TINY | changes | {"lr": "1e-2", "seed": 4}, until="compare(")
    ours, theirs = (
        runs_in(tmp_path / "outputs/notebooks")[each].metadata["settings"] for each in (name, control)
    )
    differing = {key for key in ours if ours[key] != theirs[key]}
    assert differing == {"method", *METHODS[name].parameters} - set(METHODS[control].parameters)


def test_a_control_is_scored_on_the_images_that_its_method_is(monkeypatch, tmp_path):
    lends_its_test_images = replace(small("sim-hospitals"), read_unlabelled=None, transductive=True)
    monkeypatch.setattr("tdlib.run.load_dataset", lambda *_: lends_its_test_images)
    reader = Reader("58_noisy_student").play(TINY | {"steps": 20}, until="compare(")
    half, whole = (
        run.predictions(20).query("split == 'test'")
        for run in (reader["run"], runs_in(tmp_path / "outputs/notebooks")["erm"])
    )
    shared = whole.merge(half.image)
    assert len(shared) < len(whole)
    assert re.search(rf"\| ERM \|.* {accuracy_score(shared.label, shared.prediction):.1%} \|\n", reader.said)


def test_your_own_augmentation_is_scored_beside_the_baselines(tmp_path):
    edit = "return images  # uint8", "return images.flip(-2)  # uint8"
    reader = Reader("53_coral").play(TINY | {"controls": "false"}, edit)
    assert re.findall(r"^\| (\w+) \| \d", reader.said, re.M) == [
        "CORAL",
        "Yours",
        "CORAL",
        "RandAugment",
        "ERM",
    ]
    runs = runs_in(tmp_path / "outputs/notebooks")
    assert not runs["your_augmentation"].log.equals(runs["erm"].log)
    for method in METHODS.values():
        assert any("try_augmentation(" in cell.source for cell in BOOKS[method.notebook])


def test_parameters_may_arrive_as_text():
    given = {
        "dataset": "sim-hospitals",
        "pretrained": "false",
        "lr": "1e-5",
        "controls": "false",
        "p": "None",
    }
    settings, job = read_settings(given | {"out": "None"}, "stain_jitter")
    assert (settings.pretrained, settings.lr, settings.p, job.controls) == (False, 1e-5, 1, False)
    assert job.out.parts == ("outputs", "notebooks")
    found = read_parameters({"recorded": "false", "odds": 12}, recorded=True, odds="1, 2", seed=0)
    assert vars(found) == {"recorded": False, "odds": "12", "seed": 0}


def test_the_cell_of_parameters_can_be_edited_and_run_again():
    variables = {}

    def sigma(cell):
        exec(f"dataset = 'sim-hospitals'\n{cell}", variables)
        return read_settings(variables, "stain_jitter")[0].sigma

    with pytest.raises(InputError, match="Unknown parameter 'colour'"):
        sigma("colour = 1")
    assert sigma("sigma = 0.2") == 0.2
    variables["mine"] = 5
    faults = {
        "sigmaa = 0.3": "Did you mean 'sigma'",
        "Sigma = 0.3": "Did you mean 'sigma'",
        "sigma = 0,3": "Write a decimal with a point",
        "sigma = 0.3\nmethod = 'erm'": "Unknown method for this notebook",
    }
    for cell, message in faults.items():
        with pytest.raises(InputError, match=message):
            sigma(cell)
    assert (sigma("method = None"), sigma("sigma = None")) == (0.3, 0.1)


def test_the_answer_is_what_the_published_tables_hold(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(evidence, "PUBLISHED", tmp_path)
    (tmp_path / "real-cells/tables").mkdir(parents=True)
    found = {"dataset": "cells", "evidence": "real-sample", "estimate": -0.05, "low": -0.08, "high": -0.02}
    found |= {"scope": "these domains"}
    gain = {"method": "stain_jitter", "variant": "default", "against": "erm", "seeds": 5}
    gain |= {"beside": "positive at 1 of 3"}
    gains = [found | gain | {"split": split} for split in ("test", "id_test")]
    pd.DataFrame(gains).to_csv(tmp_path / "real-cells/tables/differences.csv", index=False)
    claim = found | {"claim": "stain-jitter-best", "verdict": "contradicted"}
    pd.DataFrame([claim]).to_csv(tmp_path / "real-cells/claims.csv", index=False)
    show_evidence("stain_jitter", claims=["stain-jitter-best"])
    said = capsys.readouterr().out
    assert (
        said.count(
            "| Stain jitter | ERM | cells (real sample) | 5 | −5.0 [−8.0, −2.0] | behind | these domains |"
        )
        == 1
    )
    assert "| these domains | positive at 1 of 3 |" in said and "/real-cells/report.html)" in said
    assert "| −5.0 [−8.0, −2.0] | contradicted | these domains |" in said
    show_evidence("haze", claims=["haze-best"])
    assert capsys.readouterr().out == "No published study has run this.\n"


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

    for answer in (macro_f1, verdict):
        check(answer)
    said = capsys.readouterr().out
    for words in ("gives 0.75, and should give 0.429", "count equally", "ZeroDivisionError"):
        assert words in said


@pytest.mark.slow
def test_the_capstones_solution_works_on_any_device_and_at_the_test_hospital(monkeypatch):
    """That plain training and the control fail there is among the notebook's saved outputs."""
    monkeypatch.setattr("tdlib.run.load_dataset", load_dataset)
    reader = Reader("95_capstone").play(until="load_data(")
    (starter,) = (cell.source for cell in reader.cells if "def my_augmentation" in cell.source)
    found = reader["diagnose"](reader["source"])
    for code, done in [(starter.partition("show_effects")[0], False), (solution_of("95_capstone")[0], True)]:
        reader.run(code)
        left = found.trying({"Yours": reader["my_augmentation"]}).augmentations.loc["Yours"]
        assert left.label > 0.9 and (left.corners < 0.4) == done
        assert reader["my_augmentation"](torch.zeros(2, 3, 32, 32, dtype=torch.uint8, device="meta")).is_meta
    run = train(reader["settings"], reader["source"], "runs", augmentation=reader["my_augmentation"])
    assert run.scores().set_index(["split", "metric"]).value["test", "accuracy"] > 0.8


def test_a_changed_sweep_is_refused_or_trained_and_never_overwrites_the_last(tmp_path):
    parameters = {"home_odds": 12, "training_cameras": "2", "seeds": 1, "steps": 1, "out": str(tmp_path)}
    with pytest.raises(InputError, match="Set recorded = False"):
        Reader("80_when_it_works").play(parameters)
    for _ in range(2):
        Reader("80_when_it_works").play(parameters | {"recorded": "false"}, until="def sweep")
    assert sorted(path.name for path in tmp_path.glob("*.csv")) == ["sweep-2.csv", "sweep.csv"]


def test_a_faulty_manifest_gives_a_list_of_its_faults(tmp_path):
    (tmp_path / "survey.csv").write_text("path,label,domain\nabsent.png,fox,north\n")
    with pytest.raises(InputError, match=r"1 fault:\n  absent.png"):
        Reader("90_your_own_images").play({"data": str(tmp_path / "survey.csv"), "out": str(tmp_path)})


def test_a_method_that_never_reaches_training_is_said_to_have_changed_nothing(monkeypatch):
    """The lines and the library still agree here, since the augmentation itself is sound."""
    monkeypatch.setattr(Batches, "inputs", lambda self, rows, step: (self.plain(rows), self.targets(rows)))
    assert "Stain jitter changed nothing" in Reader("30_stain_jitter").play(TINY, until="compare(").said
