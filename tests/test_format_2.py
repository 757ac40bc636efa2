"""`format-2/` is a study with a composed method, the probe and a final model. Every release must open it."""

import json
import shutil
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from tdlib import usercode
from tdlib.cli import predict, report
from tdlib.data import load_dataset
from tdlib.migrate import earlier_names
from tdlib.record import Run
from tdlib.run import prepare, restore
from tdlib.settings import make_settings
from tdlib.study import run_study
from tdlib.train import train

STORED = Path(__file__).with_name("format-2")


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(STORED, tmp_path / "study")


def test_its_params_name_the_same_runs(study):
    before = {path: path.read_bytes() for path in study.glob("*/*/run.json")}
    run_study(study / "params.yaml", out=study)
    assert {path: path.read_bytes() for path in study.glob("*/*/run.json")} == before and len(before) == 2


def test_its_report_is_rebuilt(study):
    report(study)
    stored = pd.read_csv(STORED / "results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(study / "results.csv")[stored.columns], stored)


def test_its_run_predicts_as_it_did_and_its_final_model_opens(study, tmp_path):
    (run,) = study.glob("runs/*")
    stored, tissue = pd.read_csv(run / "predictions" / "step-3.csv").head(8), load_dataset("sim-hospitals")
    (tmp_path / "new").mkdir()
    for number, name in enumerate(stored.image):
        tissue.read_image(name).save(tmp_path / "new" / f"{number}.png")
    predict(run, tmp_path / "new", out := tmp_path / "labels.csv")
    assert pd.read_csv(out).confidence.tolist() == pytest.approx(stored.confidence.tolist(), abs=2e-3)
    predict(study, tmp_path / "new", out)
    assert pd.read_csv(out).review.notna().sum() == 8


# What format 2 called a run with the default settings, as that release computed it.
REUSED = """
    cameras-erm-b708f5db6c cameras-flip-622d5e07d2 cameras-copy_paste_same_y-01c1d34eb8
    cameras-copy_paste_all-e732074ede cameras-foreground_only-302baf38e6 hospitals-stain_jitter-cf9a409823
    cameras-colour_jitter-384f674a55 cameras-randaugment-e765e220ef cameras-cutout-bb559fdb56
    cameras-mixup-ad793a5767 cameras-cutmix-621f874731 cameras-lisa-0f495ebfa3 cameras-dann-9bd5092595
    cameras-cdan-8680dbabe0 cameras-coral-f51019c069 cameras-irm-240fa4ab4f cameras-group_dro-9da4068433
    cameras-erm_by_domain-43cefe5248 cameras-erm_balanced-f5781cdf3b cameras-erm_domain_by_domain-d0a1e8d6b9
    cameras-crop-ce451b520f cameras-crop_and_frame-f1f28d6673
    hospitals-erm-240124ee5d land-erm-5e1d13d884 smears-erm-2974996999
"""
loaded = cache(load_dataset)


def earlier_hashes(dataset, method, **given):
    planned = prepare(
        make_settings({"dataset": dataset, "method": method, **given}), loaded(dataset), fetch=False
    )
    return [name[-10:] for name in earlier_names(planned.settings, planned.dataset, planned.code)]


@pytest.mark.parametrize("name", REUSED.split())
def test_a_method_that_is_unchanged_finds_its_runs(name):
    """If this fails after an edit, see "Keeping users' runs" in docs/library.md."""
    simulator, method, hashed = name.split("-")
    assert hashed in earlier_hashes(f"sim-{simulator}", method)


@pytest.mark.parametrize("method", ["noisy_student", "swav", "fish"])
def test_a_method_that_was_corrected_finds_none(method):
    assert not earlier_hashes("sim-cameras", method)


def test_a_pretrained_model_finds_its_runs():
    assert "962290c304" in earlier_hashes("sim-land", "erm", model="resnet18.a1_in1k")
    assert "fc9f3fd3cd" in earlier_hashes("sim-land", "erm", model="resnet18.a1_in1k", frozen=0.5)
    assert "40666fc471" in earlier_hashes(
        "sim-land", "erm", model="vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    )


def test_a_users_method_finds_its_runs_until_it_is_edited_and_its_kept_copy_loads(study, tmp_path):
    def hashes():
        reference, source = usercode.refer("mine.py:darken", folder)
        part = {"role": "augmentation", "target": reference, "source": source}
        return earlier_hashes("sim-land", "mine", definition={"parts": [part]})

    stored, run = (
        "3263148a504cfcf8601d218d9a025032ca141d750509082764820d2ff5ee84ec",
        Run(*study.glob("runs/*")),
    )
    (folder := run.code_path(stored)).mkdir(parents=True)
    (folder / "mine.py").write_text("from amount import BY\ndef darken(images): return images // BY\n")
    (folder / "amount.py").write_text("BY = 2\n")
    assert "9cd9e08e44" in hashes()
    part = {"role": "augmentation", "target": "/gone/mine.py:darken", "source": stored, "at_evaluation": True}
    run.amend(settings=run.metadata["settings"] | {"definition": {"parts": [part]}})
    (kept,) = restore(run).definition.parts
    assert usercode.load(kept.target, kept.source)(12) == 6
    (folder / "amount.py").write_text("BY = 3\n")
    assert "9cd9e08e44" not in hashes()


@pytest.mark.parametrize("fault", ["precision", "size", "damage"])
def test_a_run_that_is_not_what_its_name_says_is_left_alone_and_not_reused(fault, study):
    run = Run(*study.glob("runs/*"))
    settings, stored = make_settings(run.metadata["settings"]), json.loads(run.metadata_path.read_text())
    assert prepare(settings, loaded("sim-hospitals")).run(study / "runs") == run
    changes = {"precision": "bfloat16", "size": stored["data"] | {"size": [48, 48]}, "damage": {"log.csv": 1}}
    run.amend(**{{"size": "data", "damage": "files"}.get(fault, fault): changes[fault]})
    assert prepare(settings, loaded("sim-hospitals")).run(study / "runs") != run


def test_another_rule_for_a_stored_run_leaves_it_in_its_format(study):
    run = Run(*study.glob("runs/*"))
    again = train(make_settings(run.metadata["settings"] | {"select": "last"}), None, study / "runs")
    assert again == run and run.rule() == "last" and json.loads(run.metadata_path.read_text())["format"] == 2


def test_a_stored_run_without_ood_validation_still_reports_its_last_step(study):
    run = Run(*study.glob("runs/*"))
    run.amend(data=run.metadata["data"] | {"splits": ["id_val", "test"]})
    assert run.rule() == "last"
    Run(run.folder, "id_val:accuracy").keep_rule()
    assert run.rule() == "id_val:accuracy"
