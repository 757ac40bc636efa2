"""From a survey to a final model, its labels and those that need review."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from own_surveys import write_csv
from PIL import Image

from tdlib.analyse.scores import Variant
from tdlib.errors import InputError
from tdlib.folder import StudyFolder
from tdlib.own import calibration
from tdlib.own.advice import Choice
from tdlib.own.held_out import calibrate
from tdlib.own.predict import predict_files
from tdlib.record import Run
from tdlib.report.records import load
from tdlib.report.style import short
from tdlib.study import run_study
from tdlib.study.dry_run import dry_run
from tdlib.study.params import read_study
from tdlib.study.plan import Plan

COLOURS = {"<b>deer</b>": (220, 30, 30), "狐": (30, 30, 220), "empty": None}


def frames(folder, domains, seed):
    """Bursts of three frames. The animal is a small square of its colour, hidden in the third frame."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(exist_ok=True)
    for number in range(18 * domains):
        label, pixels = list(COLOURS)[number // 3 % 3], rng.integers(256, size=(48, 48, 3), dtype=np.uint8)
        x, y = rng.integers(40, size=2).tolist()
        if COLOURS[label] and number % 3 < 2:
            pixels[y : y + 6, x : x + 6] = COLOURS[label]
        Image.fromarray(pixels).save(folder / f"{number}.png")
        row = {
            "path": f"{number}.png",
            "label": label,
            "domain": f"cam{number // 18}",
            "group": f"g{number // 3}",
        }
        rows.append(row | {"boxes": [[x, y, 6, 6]] if COLOURS[label] else []})
    write_csv(folder / "survey.csv", rows)
    return pd.DataFrame(rows).set_index("path")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("final")
    frames(root / "old", 12, 0)
    tiny = {"probe": True, "pretrained": False, "model": "small_cnn", "size": 16, "steps": 80, "lr": 0.03}
    run_study(
        "camera-traps", "erm,crop_and_frame", data=root / "old/survey.csv", out=root / "out", seeds=1, **tiny
    )
    return root / "out", root / "new", frames(root / "new", 4, 1)


def labelled(study, images, tmp_path, **options):
    assert predict_files(study[0], images, tmp_path / "labels.csv", **options) == []
    return pd.read_csv(tmp_path / "labels.csv", index_col="path").assign(truth=study[2].label)


@pytest.mark.slow
def test_the_advised_method_is_refitted_on_every_image_and_every_camera_was_tested(study):
    final = json.loads((study[0] / "study.json").read_text())["final"]["camera-traps"]
    assert [model["method"] for model in final] == ["crop_and_frame", "erm"] and final[0]["pools"]
    about = json.loads((study[0] / "final" / final[0]["run"] / "run.json").read_text())
    assert about["finished"] and about["settings"]["all_images"] and about["data"]["splits"] == []
    assert pd.read_csv(study[0] / "splits.csv").query("split == 'test'").domain.nunique() == 12
    page = (study[0] / "report.html").read_text()
    assert "estimates from the folds" in page and "groups pooled" in page
    assert f"tdlib predict {study[0].resolve()} NEW_IMAGES" in page


@pytest.mark.slow
def test_unreviewed_labels_meet_the_target_at_new_cameras_and_pooling_helps(study, tmp_path):
    pooled = labelled(study, study[1] / "survey.csv", tmp_path, target=0.8, page=tmp_path / "page.html")
    alone = labelled(study, study[1] / "survey.csv", tmp_path, target=0.8, pool=False)
    assert list(pooled)[:5] == ["label", "confidence", "review", "reason", "second_label"]
    for table in (pooled, alone):
        kept = table[~table.review]
        assert len(kept) > 20 and (kept.label == kept.truth).mean() >= 0.8
        assert (table.confidence >= table.second_confidence).all() and (
            table.label != table.second_label
        ).all()
        assert (table.reason == "no box").equals((table.truth == "empty") & (table.label != "empty"))
    assert (pooled.label == pooled.truth).mean() > (alone.label == alone.truth).mean()
    page = (tmp_path / "page.html").read_text()
    shown = [part.partition("<")[0] for part in page.split("<small>")[1:]]
    assert pooled.confidence[shown].is_monotonic_increasing and len(shown) == 72 and "<b>" not in page


@pytest.mark.slow
def test_a_plain_folder_gets_the_model_that_needs_no_boxes_and_an_unreachable_target_is_said(
    study, tmp_path, capsys
):
    assert len(labelled(study, study[1], tmp_path)) == 72 and "so ERM labels them" in capsys.readouterr().err
    table = labelled(study, study[1] / "survey.csv", tmp_path, target=0.999)
    assert table.review.all() and "every label needs review" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": 90}, "such as 0.9"), ({"pool": True}, "needs a `group`"), ({"device": "gpu"}, "auto, cpu")],
)
def test_bad_options_are_refused(study, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        labelled(study, study[1], tmp_path, **options)


@pytest.mark.slow
def test_a_threshold_that_failed_its_check_leaves_no_label_unreviewed(study, tmp_path, monkeypatch):
    honest = calibration.policy
    monkeypatch.setattr(calibration, "policy", lambda *given: honest(*given)._replace(checked=0.7))
    assert labelled(study, study[1] / "survey.csv", tmp_path, target=0.8).review.all()


@pytest.mark.slow
def test_every_label_of_a_model_that_only_guesses_needs_review(study, tmp_path):
    folder = StudyFolder(shutil.copytree(study[0], tmp_path / "copy"))
    folder.amend(
        final={
            name: [m | {"beats_guessing": False} for m in ms] for name, ms in folder.about["final"].items()
        }
    )
    table = labelled((folder.path, *study[1:]), study[1] / "survey.csv", tmp_path, target=0.8)
    assert set(table.reason) == {"no better than guessing"}


@pytest.mark.slow
def test_each_fold_s_own_choice_is_checked_and_the_final_method_sets_the_threshold(study):
    (scores,), erm, crop = load(folder := StudyFolder(study[0])), Variant("erm"), Variant("crop_and_frame")
    by_fold = Variant("", by_fold=((0, erm), (1, crop), (2, crop)))
    table = calibrate(folder, scores, Choice(crop, by_fold, True))[1].query("way == 'alone'")
    setting, checking = (
        (rows.label == rows.prediction).mean()
        for rows in (table[table.final], table.dropna(subset="cleared"))
    )
    assert setting == pytest.approx(scores.by_seed(crop, "test", "accuracy").mean()) and setting != checking
    assert checking == pytest.approx(scores.by_seed(by_fold, "test", "accuracy").mean())


@pytest.mark.slow
def test_a_camera_s_labels_set_neither_the_temperature_nor_the_threshold_that_check_it(study, monkeypatch):
    (scores,), erm = load(folder := StudyFolder(study[0])), Variant("erm")

    def spoilt(run, step, honest=Run.predictions):
        table = honest(run, step)
        return table.assign(label=(table.label + ((table.domain == "cam0") & (table.split == "test"))) % 3)

    about, before = calibrate(folder, scores, Choice(erm, erm, True))
    monkeypatch.setattr(Run, "predictions", spoilt)
    changed, after = calibrate(folder, scores, Choice(erm, erm, True))
    assert about["temperatures"] != changed["temperatures"] and about["pools"] == changed["pools"]
    assert not before.cleared.equals(after.cleared)
    assert before.cleared[before.domain == "cam0"].equals(after.cleared[after.domain == "cam0"])


@pytest.mark.parametrize("template", ["camera-traps", "histology"])
def test_the_templates_probe_and_fine_tuning_is_one_setting_away(template):
    def first(*overrides):
        return read_study(template, overrides=overrides).configs[0]

    assert first().settings().probe and first().tune and "dinov2" in first().settings().model
    for off in (first("probe=false"), first("pretrained=false")):
        assert not off.settings().probe and not off.tune and "dinov2" not in off.settings().model


def test_a_method_that_the_images_cannot_serve_is_left_out_unless_asked_for(tmp_path):
    frames(tmp_path, 4, 0).drop(columns="boxes").to_csv(tmp_path / "survey.csv")

    def planned(methods=None):
        params = read_study("camera-traps", methods, 1, ["pretrained=false", "model=small_cnn"])
        return {run["method"] for run in dry_run(Plan(params, tmp_path, tmp_path / "survey.csv")).as_json()}

    assert planned() == {"erm", "randaugment"}
    with pytest.raises(InputError, match="crop needs masks or boxes"):
        planned("crop")


def test_a_letter_that_no_font_has_is_drawn_as_its_number():
    assert short("é\U0010fffd") == "éU+10FFFD " and short("狐") in ("狐", "U+72D0 ")
