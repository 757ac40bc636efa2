"""A run is reused only if all that shaped it is the same, and no setting is ignored."""

import ast
import json
import linecache
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from small_runs import run, settings_for, small

from tdlib import codehash, devices, usercode
from tdlib.errors import InputError
from tdlib.identity import method_code
from tdlib.methods import METHODS
from tdlib.record import Run
from tdlib.run import prepare, restore, with_method
from tdlib.selection import usual_rule
from tdlib.settings import make_settings
from tdlib.train import train
from tdlib.train.models import Backbone

BRIEF = {"steps": 1, "evaluations": 1}
CELLS = count()


def name_of(augmentation=None, **changes):
    return prepare(settings_for("erm", **changes), small("sim-cameras"), augmentation).name


# The library's own code


@pytest.fixture
def edit(monkeypatch):
    """As if a file of the library had been edited before Python started."""

    def edit(file, old, new):
        path = codehash.LIBRARY / file
        text = sources[path].decode()
        assert old in text
        sources[path] = text.replace(old, new).encode()
        codehash._as_imported.cache_clear()

    sources, read = dict(codehash._AS_IMPORTED), Path.read_bytes
    monkeypatch.setattr(codehash, "_AS_IMPORTED", sources)
    monkeypatch.setattr(Path, "read_bytes", lambda path: sources.get(path) or read(path))
    yield edit
    codehash._as_imported.cache_clear()


def hashes():
    return {name: method_code(method) for name, method in METHODS.items()}


@pytest.mark.parametrize(
    ("file", "old", "new", "retrained"),
    [
        ("augment/stain_jitter.py", "EPSILON = 1e-6", "EPSILON = 1e-5", {"stain_jitter"}),
        ("augment/mixing.py", "np.sqrt(1 - lam)", "(1 - lam)", {"cutmix", "lisa"}),
        ("augment/cutout.py", "uniform(0, 0.5)", "uniform(0, 0.4)", {"cutout", "noisy_student"}),
        ("train/objectives/adversarial.py", "WIDTH = 1024", "WIDTH = 512", {"dann", "cdan"}),
        ("train/samplers.py", "[settings.seed, 2, loop]", "[loop]", {"fish", "erm_domain_by_domain"}),
        ("data/pixels.py", "(low + high - side) / 2", "low", {"crop", "crop_and_frame"}),
        ("augment/stain_jitter.py", "EPSILON = 1e-6", "EPSILON = (  # A comment.\n0.000_001)", set()),
        ("augment/stain_jitter.py", "Scale each image's stains", "Another docstring", set()),
        ("augment/stain_jitter.py", "sigma lies from", "sigma must lie from", set()),
        ("augment/base.py", "def blend(", "def unused(): return 1\ndef blend(", set()),
        ("train/recorder.py", "examples(8)", "examples(9)", set()),
    ],
)
def test_an_edit_to_the_library_renames_only_the_methods_that_it_can_change(file, old, new, retrained, edit):
    before = hashes()
    edit(file, old, new)
    assert {name for name, code in hashes().items() if code != before[name]} == retrained


def test_an_edit_to_the_network_or_to_a_simulator_renames_its_runs(edit):
    def names():
        return [prepare(settings_for("erm", name)).name for name in ("sim-smears", "sim-hospitals")]

    first = names()
    edit("data/sim/hospitals.py", "Simulated pathology", "Other words")
    assert names() == first
    edit("data/sim/hospitals.py", "radius = 4.2", "radius = 4.3")
    assert (second := names())[0] == first[0] and second[1] != first[1]
    edit("train/models.py", "(3, 32, 64, 128, 128)", "(3, 32, 64, 128)")
    assert not set(names()) & {*first, *second}


def test_library_code_that_was_edited_after_its_import_does_not_train_under_either_name(monkeypatch):
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"\n# A comment.\n")
    hashes()
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path).replace(b"1e-6", b"1e-5"))
    with pytest.raises(InputError, match=r"stain_jitter\.py has changed since it was imported"):
        method_code(METHODS["stain_jitter"])


def test_a_hash_is_the_same_under_every_python():
    """The figure is that of Python 3.11 and of 3.12."""
    tree = ast.parse("class A:\n def f(self, x: int = 1, *y):\n  return [f'{x:>{k}} {x!r}' for k in y]")
    assert codehash.digest(codehash.canonical(tree))[:12] == "fc97ffa19747"


def test_the_name_does_not_depend_on_the_process_or_on_where_the_library_lies(tmp_path):
    shutil.copytree(codehash.LIBRARY, tmp_path / "tdlib", ignore=shutil.ignore_patterns("*.pyc"))
    program = "from tdlib.codehash import of_library; print(of_library('tdlib.augment:RandAugment'))"
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": ""}
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert found.strip() == codehash.of_library("tdlib.augment.randaugment:RandAugment")


# A user's files


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A method whose helper package has a helper of its own."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "shades").mkdir()
    files = {
        "mine.py": "from shades.dark import darken\ndef augment(images):\n    return darken(images)\n",
        "shades/__init__.py": "",
        "shades/dark.py": "from . import amount\ndef darken(images):\n    return images // amount.BY\n",
        "shades/amount.py": "BY = 2\n",
        "shades/unused.py": "BY = 2\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("shades")]:
        del sys.modules[name]


@pytest.mark.parametrize("target", ["mine.py:augment", "shades.dark:darken"])
def test_an_edit_to_a_helper_package_is_noticed_and_is_what_runs(target, project):
    sys.path.append(str(project)) if "shades" in target else None
    first = usercode.refer(target, project)
    assert usercode.load(*first)(12) == 6
    (project / "shades/unused.py").write_text("BY = 3\n")
    (project / "shades/amount.py").write_bytes(b'"""How much."""\r\nBY = (2)  # Half.\r\n')
    assert usercode.refer(target, project) == first
    (project / "shades/amount.py").write_text("BY = 3\n")
    assert (second := usercode.refer(target, project)) != first and usercode.load(*second)(12) == 4


def test_a_run_keeps_the_helper_package_and_predicts_from_its_copy(project):
    reference, source = usercode.refer("mine.py:augment", project)
    part = {"role": "augmentation", "target": reference, "source": source, "at_evaluation": True}
    values = settings_for("erm", **BRIEF).model_dump() | {"method": "mine", "definition": {"parts": [part]}}
    done = train(make_settings(values), small("sim-cameras"), project / "runs")
    (project / "shades/amount.py").write_text("BY = 3\n")
    (kept,) = restore(done).definition.parts
    assert kept.target != reference and usercode.load(kept.target, kept.source)(12) == 6


# A notebook's cells


def cell(text, **variables):
    """Run it as IPython does: a statement at a time, with its text kept under a made-up name."""
    file = f"<cell {next(CELLS)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    variables["__name__"] = "__main__"
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), file, "exec"), variables)
    return variables["augment"]


CELL = """import torch
def half(images):
    return images // by
def augment(images, shift=1):
    return torch.roll(half(images), shift, -1).view(images.size())
"""


@pytest.mark.parametrize(
    ("old", "new", "variables", "same"),
    [
        ("    return images // by", '    "Darker."\n\n    return (images  # Half.\n        // by)', {}, True),
        ("", "", {"size": 3, "unrelated": object()}, True),
        ("", "", {"by": 3}, False),
        ("//", "%", {}, False),
        ("shift=1", "shift=2", {}, False),
        ("-1", "-2", {}, False),
    ],
)
def test_a_cells_function_is_named_by_its_code_and_by_the_values_that_it_uses(old, new, variables, same):
    edited = cell(CELL.replace(old, new), **{"by": 2} | variables)
    assert (name_of(cell(CELL, by=2)) == name_of(edited)) == same


def test_a_cell_that_differs_in_an_attribute_or_a_tensor_is_another_method():
    text = "class Add:\n def __init__(s, x): s.x = x\n def __call__(s, images): return images + s.x\n"
    names = [name_of(cell(text + "augment = Add(x)", x=x)) for x in (1, 1, 2, torch.ones(2), torch.ones(3))]
    assert names[0] == names[1] and len(set(names)) == 4


@pytest.mark.parametrize(
    "text",
    [
        "from shades.dark import darken\ndef augment(images): return darken(images)",
        "import shades.dark\ndef augment(images): return shades.dark.darken(images)",
        "def augment(images):\n from shades import dark\n return dark.darken(images)",
    ],
)
def test_a_cell_is_named_by_its_helpers_as_they_are_loaded(text, project):
    sys.path.append(str(project))
    first = name_of(augment := cell(text))
    (project / "shades/amount.py").write_text("BY = 30\n")
    assert name_of(augment) == first and augment(60) == 30
    for name in [name for name in sys.modules if name.startswith("shades")]:  # A new kernel.
        del sys.modules[name]
    assert name_of(augment := cell(text)) != first and augment(60) == 2


# Settings


def test_train_honours_the_size_and_a_dataset_of_another_size_is_another_run(tmp_path):
    resized = run(tmp_path, size=16, **BRIEF)
    assert resized.metadata["data"]["size"] == [16, 16] and resized.folder.name != name_of(**BRIEF)
    loaded_so = replace(small("sim-cameras"), size=(16, 16))
    assert prepare(settings_for("erm", **BRIEF), loaded_so).name == resized.folder.name


def test_train_honours_the_fold_and_the_split_seed(tmp_path):
    def tested(**changes):
        return frozenset(run(tmp_path, **changes, **BRIEF).predictions(1).query("split == 'test'").domain)

    first, second = tested(folds=2), tested(folds=2, fold=1)
    assert not first & second and first | second == set(small("sim-cameras").table.domain)
    assert tested(folds=2, split_seed=3) not in (first, second)


def test_a_prepared_dataset_can_be_prepared_again_for_any_run():
    table = small("sim-hospitals").table
    table = table.assign(group=table.group.mask(table.split == "test", table.index.astype(str)))
    whole = replace(small("sim-hospitals"), table=table, read_unlabelled=None, transductive=True)
    for method in ("noisy_student", "swav"):
        ours = prepare(settings_for(method, "sim-hospitals", fold=1, size=16), whole)
        for stage in ours.stages:
            assert (
                prepare(stage.settings, ours.dataset).name
                == prepare(stage.settings, whole).name
                == stage.name
            )
        control = prepare(with_method(ours.settings, "randaugment", ours.dataset), ours.dataset)
        assert control.name == prepare(settings_for("randaugment", "sim-hospitals", size=16), whole).name


def test_the_precision_that_auto_comes_to_is_in_the_name(monkeypatch):
    for precision in ("float32", "bfloat16"):
        monkeypatch.setattr(devices, "choose_precision", lambda *_, chosen=precision: chosen)
        assert name_of(precision="auto") == name_of(precision=precision)
    assert name_of(precision="float32") != name_of(precision="bfloat16")


def test_another_rule_trains_nothing_and_is_the_rule_from_then_on(tmp_path):
    first = run(tmp_path, select="last", steps=2)
    written = first.log_path.stat().st_mtime_ns
    for rule in ("val:accuracy", None):
        again = run(tmp_path, select=rule, steps=2)
        assert again.rule() == Run(again.folder).rule() == (rule or "val:macro_f1")
    assert (first.rule(), first.log_path.stat().st_mtime_ns) == ("last", written)


def test_id_validation_selects_where_there_is_no_ood_validation():
    splits = [["id_val", "val", "test"], ["id_val", "test"], ["id_test", "test"]]
    assert [usual_rule("accuracy", each) for each in splits] == ["val:accuracy", "id_val:accuracy", "last"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frozen": 0.5}, "frozen needs pretrained=true"),
        ({"frozen": 0.5, "pretrained": True, "probe": True}, "probe=false"),
        ({"views": 4}, "views needs probe=true"),
        ({"momentum": 0.5}, "momentum needs optimizer=sgd"),
        ({"compile": True, "probe": True}, "compile needs probe=false"),
        ({"name": "sim-land"}, "settings are for sim-land, but the dataset is sim-cameras"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        name_of(**changes)


# A backbone's weights


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Put a version of a small transformer in the hub's cache, laid out as UNI is. The hub is not asked."""
    import timm
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub" / "models--lab--tiny"
    layout = {"init_values": 1.0, "dynamic_img_size": True}
    config = {"architecture": "test_vit", "pretrained_cfg": {}, **layout}

    def publish(version):
        (folder := repository / "snapshots" / (commit := str(version) * 40)).mkdir(parents=True)
        torch.manual_seed(version)
        weights = timm.create_model("test_vit", num_classes=0, img_size=224, **layout).state_dict()
        save_file(weights, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)
        return weights

    return publish


def test_a_hub_models_weights_are_used_without_being_asked_for(publish):
    weights, settings = publish(1), settings_for("erm", model="hf_hub:lab/tiny")
    built = Backbone(settings.model, settings.pretrained, (32, 16)).featurizer.state_dict()
    torch.testing.assert_close(built, weights)
    assert not settings_for("erm", model="hf-hub:lab/tiny", pretrained=False).pretrained


def test_new_weights_under_one_name_give_new_runs_and_features_and_the_old_probe_keeps_its_own(
    publish, tmp_path
):
    publish(1)
    first = run(tmp_path, model="hf-hub:lab/tiny", probe=True, **BRIEF)
    publish(2)
    second = run(tmp_path, model="hf-hub:lab/tiny", probe=True, **BRIEF)
    assert second.folder != first.folder and not second.predictions(1).equals(first.predictions(1))
    assert restore(first).model == f"hf-hub:lab/tiny@{'1' * 40}"
    snapshots = tmp_path / "hub" / "models--lab--tiny" / "snapshots"
    shutil.copy(snapshots / ("2" * 40) / "model.safetensors", snapshots / ("1" * 40))
    with pytest.raises(InputError, match="are not those that"):
        restore(first)


def test_a_fine_tuned_hub_model_predicts_without_the_hub(publish, tmp_path):
    publish(1)
    done = run(tmp_path, model="hf-hub:lab/tiny", **BRIEF)
    shutil.rmtree(tmp_path / "hub")
    assert "blocks.0.ls1.gamma" in Backbone(restore(done).model, False, (32, 16)).featurizer.state_dict()
    with pytest.raises(InputError, match="cannot be had"):
        name_of(model="hf-hub:lab/tiny")
