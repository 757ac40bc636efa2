"""Methods in a user's own file, or handed over in Python."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from small_runs import files, small
from typer.testing import CliRunner

from tdlib.augment import RandAugment, StainJitter
from tdlib.cli import app
from tdlib.errors import InputError
from tdlib.own.predict import predict_files
from tdlib.run import prepare
from tdlib.study import run_study
from tdlib.study.dry_run import dry_run
from tdlib.study.params import read_study
from tdlib.study.plan import Plan
from tdlib.study.tuning import trials_of
from tdlib.train import train
from tdlib.train.loop import Trainer

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = "datasets: [sim-hospitals]\nseeds: 1\nsteps: 6\nsize: 16\nbatch_size: 8\nevaluations: 2\n"
CODE = """
import random

import numpy as np
import torch
from torch import nn


class Posterise:
    def __init__(self, bits=4, alpha=0):
        self.mask = 256 - 2 ** (8 - bits)

    def __call__(self, images):
        return images & self.mask


def noise(images, most: int = 9):
    drawn = torch.randint(most, images.shape, dtype=torch.uint8)
    return images ^ drawn ^ random.randrange(4) ^ np.random.randint(4)


class Centred(nn.Module):
    def __init__(self, width, classes, weight=1e-2):
        super().__init__()
        self.centres, self.weight = nn.Parameter(torch.zeros(classes, width)), weight

    def forward(self, logits, features, targets):
        gap = (features - targets @ self.centres).square().mean()
        return nn.functional.cross_entropy(logits, targets) + self.weight * gap


def broken(images):
    return images.view(7)


def floats(images):
    return images / 255


def unreduced(logits):
    return logits


def curious(logits, labels):
    return logits.sum()


def clashing(images, size=3):
    return images
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)

    def read(text, **options):
        (tmp_path / "s.yaml").write_text(f"{HEAD}methods: {{{text}}}")
        return read_study(str(tmp_path / "s.yaml"), **options)

    return read


def name_of(settings):
    return prepare(settings, small("sim-hospitals")).name


def first_batch(config):
    trainer = Trainer(prepare(config.settings(), small("sim-hospitals")))
    rows = trainer.batches.dataset.rows("train")
    return trainer.batches.plain(rows), trainer.batches.for_training([rows], 1).images


def test_parameters_reach_the_code_from_the_file_a_variant_a_search_and_set(study):
    text = "mine: {augmentation: 'mine.py:Posterise', bits: 3, alpha: -1, variants: {a: {}, b: {bits: 1}}}"
    for options, masks in [({}, [224, 128]), ({"overrides": ["bits=2"]}, [192, 192])]:
        for config, mask in zip(study(text, **options).configs, masks, strict=True):
            plain, shown = first_batch(config)
            assert shown.equal(plain & mask)
    searched = study("mine: {augmentation: 'mine.py:Posterise', search: {bits: [1, 2], lr: [1, 2]}}")
    (config,) = searched.configs
    tried = [config.settings(**values) for values in trials_of(config, searched.trials)]
    assert config.tune and [(each.spec.parts[0].arguments["bits"], each.lr) for each in tried] == [
        (1, 1),
        (1, 2),
        (2, 1),
        (2, 2),
    ]


def test_p_gates_it_for_each_image(study):
    plain, shown = first_batch(study("mine: {augmentation: 'mine.py:Posterise', p: 0.5}").configs[0])
    changed = (shown != plain).flatten(1).any(dim=1)
    assert 8 < changed.sum() < 28 and shown[changed].equal(plain[changed] & 240)


def test_composed_methods_apply_in_order(study):
    plain, shown = first_batch(
        study("both: {compose: [stain_jitter, randaugment], sigma: 0.2, k: 1}").configs[0]
    )
    rng = np.random.default_rng([0, 3, 1])
    assert shown.equal(RandAugment(1)(StainJitter(0.2)(plain, rng=rng), rng=rng))


def test_a_runs_name_follows_the_code_and_what_it_imports_but_not_its_place(study, tmp_path):
    def name(path=tmp_path):
        return name_of(read_study(str(path / "s.yaml")).configs[0].settings())

    (tmp_path / "beside.py").write_text("X = 1")
    (tmp_path / "mine.py").write_text("import beside\n" + CODE)
    study("mine: {augmentation: 'mine.py:Posterise', bits: 4}")
    first = name()
    study("mine: {augmentation: 'mine.py:Posterise'}")
    assert name() == name(shutil.copytree(tmp_path, tmp_path / "moved")) == first
    (tmp_path / "beside.py").write_text("X = 2")
    second = name()
    (tmp_path / "mine.py").write_text("import beside\n" + CODE.replace("256", "255"))
    assert len({first, second, name()}) == 3


def test_a_resumed_run_equals_an_unbroken_one(study, tmp_path, monkeypatch):
    settings = (
        study("mine: {augmentation: 'mine.py:noise', objective: 'mine.py:Centred'}").configs[0].settings()
    )
    tissue, step = small("sim-hospitals"), Trainer.step

    def dying(self, batch, number):
        if number == 5:
            assert self.objective.theirs.centres.any()
            raise KeyboardInterrupt
        return step(self, batch, number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", dying)
        train(settings, tissue, tmp_path / "broken")
    assert files(train(settings, tissue, tmp_path / "broken")) == files(
        train(settings, tissue, tmp_path / "whole")
    )


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (
            "augmentation: 'mine.py:broken'",
            r"mine.py, line 33: RuntimeError: .*\n    return images.view\(7\)",
        ),
        ("augmentation: 'mine.py:Posterise', bits: many", r"mine.py, line 11: TypeError"),
        ("augmentation: 'mine.py:noise', most: 0.5", "Bad value '0.5' for most"),
        ("augmentation: 'mine.py:floats'", "must return a uint8 tensor"),
        ("objective: 'mine.py:unreduced'", "must return one loss"),
        ("objective: 'mine.py:curious'", "curious"),
        ("augmentation: 'mine.py:clashing'", "'size', which is a key of a study"),
        ("augmentation: 'mine.py:Posterize'", "Did you mean 'Posterise'"),
        ("augmentation: 'mine.py:Posterise', bitz: 3", "Did you mean 'bits'"),
        ("augmentaton: 'mine.py:Posterise'", "Did you mean 'augmentation'"),
        ("augmentation: 'other.py:Posterise'", "no file .*other.py"),
        ("augmentation: 'no.such:Thing'", "no installed module no.such"),
        ("augmentation: Posterise", "Write mine.py:Name"),
        ("compose: [dann, coral]", "their own objective"),
        ("compose: [flip, crop]", "must come first"),
        ("compose: [flip], needs: [backgrounds]", "suits mine"),
    ],
)
def test_a_fault_is_shown_before_any_run(study, section, message, tmp_path, slices):
    with pytest.raises(InputError, match=message):
        dry_run(Plan(study(f"mine: {{{section}}}"), tmp_path / "out"))


def test_a_syntax_error_and_a_taken_name_are_shown(study, tmp_path):
    with pytest.raises(InputError, match="method called flip already"):
        study("Flip: {compose: [cutout]}")
    (tmp_path / "mine.py").write_text("x = 1\ndef f(:\n")
    with pytest.raises(InputError, match=r"mine.py, line 2: SyntaxError"):
        study("mine: {augmentation: 'mine.py:f'}")


def test_methods_adds_a_built_in_one_with_the_studys_settings(study):
    configs = study(
        "erm: {lr: 1}, mine: {augmentation: 'tdlib.augment:StainJitter', sigma: 0}", methods="irm,mine"
    ).configs
    assert [(config.variant.method, config.wanted, config.settings().steps) for config in configs] == [
        ("erm", False, 6),
        ("mine", True, 6),
        ("irm", True, 6),
    ]


@pytest.mark.slow
def test_it_runs_in_kernels_and_is_reported_and_predicted_with_once_its_file_is_gone(study, tmp_path):
    study("erm: , mine: {augmentation: 'mine.py:Posterise', at_evaluation: true, bits: 1, control: erm}")
    out = tmp_path / "out"
    assert CliRunner().invoke(app, ["replicate", str(tmp_path / "s.yaml"), "--out", str(out)]).exit_code == 0
    (tmp_path / "mine.py").unlink()
    assert CliRunner().invoke(app, ["report", str(out), "--reference", "mine"]).exit_code == 0
    assert "OOD test minus mine" in (out / "tables" / "sim-hospitals-scores.md").read_text()
    (run,) = out.glob("runs/*-mine-*")
    chosen = pd.read_csv(out / "results.csv").query("primary and method == 'mine'").step.iloc[0]
    recorded = pd.read_csv(run / "predictions" / f"step-{chosen}.csv").head(4)
    (tmp_path / "new").mkdir()
    for number, name in enumerate(recorded.image):
        small("sim-hospitals").read_image(name).save(tmp_path / "new" / f"{number}.png")
    predict_files(run, tmp_path / "new", tmp_path / "labels.csv")
    found = pd.read_csv(tmp_path / "labels.csv").confidence
    assert found.tolist() == pytest.approx(recorded.confidence.tolist(), abs=3e-3)


@pytest.mark.slow
def test_a_class_from_python_is_run_and_reported_and_an_edit_trains_again(tmp_path, slices):
    def invert(by):
        class Invert:
            def __call__(self, images):
                return images ^ by

        return Invert

    given = {"datasets": ["sim-hospitals"], "methods": ["erm"], "steps": 2, "size": 16, "evaluations": 1}
    for by, runs in [(255, 2), (255, 2), (7, 3)]:
        report = run_study(given, {"erm": {}, "invert": invert(by)}, out=tmp_path, seeds=1, lr=0.01)
        assert len(list(tmp_path.glob("runs/*"))) == runs
    assert report.tables["sim-hospitals-scores"].Method.tolist() == ["ERM", "invert"]
    assert set(report.results.method) == {"erm", "invert"} and "invert" in report.path.read_text()


def test_a_class_without_a_file_has_the_same_hash_in_every_process():
    program = (
        "from tdlib.usercode import refer\nSTEP = %d\ndef less(x): return x - STEP\n"
        "class Mine:\n def __call__(self, x): return less(x) if x in {'a', 'b', 'c'} else [y for y in x]\n"
        "print(refer(Mine, None)[1])"
    )
    hashes = [subprocess.check_output([sys.executable, "-c", program % step]) for step in (1, 1, 2)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_the_moving_paste_keeps_the_whole_animal_at_another_size_and_place():
    (config,) = (
        config for config in read_study(str(EXAMPLES / "moving_paste.yaml")).configs if config.definition
    )
    settings = config.settings(dataset="sim-cameras", model="small_cnn", pretrained=False, probe=False)
    paste, rng = (
        Trainer(prepare(settings, small("sim-cameras"))).batches.augmentation.change,
        np.random.default_rng(0),
    )
    layers = torch.zeros(4, 60, 80)
    layers[:, 2:14, 60:76] = 255
    moved = [paste.move(layers, rng)[3] / 255 for _ in range(50)]
    areas = np.array([each.sum() for each in moved]) / (12 * 16)
    assert 0.4 < areas.min() < 0.6 and 1.8 < areas.max() < 2.3
    assert np.ptp([each.nonzero().float().mean(dim=0).tolist() for each in moved], axis=0).min() > 30


def test_a_local_model_is_named_by_its_content_and_uses_its_own_scale(tmp_path):
    import timm

    model = timm.create_model("test_resnet", pretrained_cfg_overlay={"mean": (0.1,) * 3, "std": (0.2,) * 3})
    timm.models._hub.save_for_hf(model, tmp_path / "a" / "weights", safe_serialization=True)
    (tmp_path / "a" / "s.yaml").write_text(
        f"{HEAD}methods: [erm]\npretrained: true\nmodel: local-dir:weights"
    )
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    one, other = (read_study(str(tmp_path / each / "s.yaml")).configs[0].settings() for each in "ab")
    assert name_of(one) == name_of(other)
    first = next(Trainer(prepare(one, small("sim-hospitals"))).objective.parameters())
    assert first.equal(next(model.parameters()))
    run = train(one, small("sim-hospitals"), tmp_path)
    assert run.metadata["input_scale"]["mean"] == [0.1] * 3
    shutil.rmtree(tmp_path / "a")
    assert predict_files(run.folder, run.examples_path, tmp_path / "labels.csv") == []
    config = tmp_path / "b" / "weights" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"global_pool": "max"}))
    assert name_of(other) != run.folder.name
