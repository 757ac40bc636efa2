"""A diagnosis finds the shift that was put in, sees no test row, and says what it cannot tell."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from shifted import shifted, write
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from typer.testing import CliRunner

from tdlib.augment import MixUp
from tdlib.cli import app
from tdlib.diagnose import diagnose
from tdlib.diagnose.command import open_target
from tdlib.diagnose.diagnosis import PLAIN
from tdlib.diagnose.gap import find_gap
from tdlib.diagnose.probes import _skill
from tdlib.diagnose.sample import fits, sample, turns
from tdlib.diagnose.words import Words
from tdlib.errors import InputError
from tdlib.methods import METHODS


def tint(images, rng):
    shift = (
        torch.tensor(rng.uniform(-60, 60, (len(images), 1, 1, 1))) * torch.tensor([1, -1, 0])[:, None, None]
    )
    return (images + shift).clamp(0, 255).byte()


@cache
def found(mix, colour):
    tried = (
        {"tint": tint, "black": lambda images: 0 * images, "swap": MixUp(1e-3)} if colour and not mix else {}
    )
    return diagnose(shifted(mix, colour, metric="macro_f1"), tried)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("mix", [False, True])
def test_the_part_that_was_put_in_is_found_and_no_other(mix, colour):
    gap, words = (diagnosis := found(mix, colour)).gap, Words(diagnosis)
    for part, present in [(gap.class_mix, mix), (gap.appearance, colour), (gap.whole, mix or colour)]:
        assert part.low > 0 if present else part.low < 0 < part.high
    assert gap.class_mix.estimate + gap.appearance.estimate == pytest.approx(gap.id_score - gap.ood_score)
    assert list(diagnosis.properties.query("domain > 0.2").index) == ["colour"] * colour
    assert set(diagnosis.shortcuts) <= {"colour" * colour}
    assert ("is one of class mix: no augmentation" in " ".join(words.answers[1].sentences)) == (mix > colour)


def test_hiding_the_domain_is_told_from_losing_the_label_and_from_swapping_images():
    skills = found(False, True).augmentations
    assert skills.domain[PLAIN] > 0.4 and skills.label[PLAIN] > 0.7
    assert skills.domain["tint"] < 0.15 and skills.label["tint"] > 0.7
    assert skills.loc["black", ["domain", "label"]].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert skills.domain["swap"] == pytest.approx(skills.domain[PLAIN], abs=0.05)


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_the_parts_are_those_of_scikit_learns_weighted_scores(metric):
    rng, away = np.random.default_rng(0), np.arange(600) >= 400
    label = np.where(away, rng.choice(3, 600, p=[0.1, 0.2, 0.7]), rng.choice(4, 600))
    guess = np.where(rng.random(600) < 0.9 - 0.15 * label - 0.2 * away, label, rng.choice(4, 600))
    rows = pd.DataFrame({"label": label, "prediction": guess, "held_out": away, "domain": away.astype(str)})
    gap = find_gap(rows.assign(row=rows.index, group=rows.index, region="all", turn=0, n=1.0), metric)

    def score(which, weights=None):
        if metric == "accuracy":
            return accuracy_score(label[which], guess[which], sample_weight=weights)
        present = np.unique(label[which] if weights is None else label[away])
        return f1_score(label[which], guess[which], labels=present, average="macro", sample_weight=weights)

    weights = np.bincount(label[away], minlength=4) / np.bincount(label[~away])
    matched = score(~away, weights[label[~away]])
    assert gap.class_mix.estimate == pytest.approx(score(~away) - matched)
    assert gap.appearance.estimate == pytest.approx(matched - score(away))
    assert gap.by_domain.loc["True"].tolist() == pytest.approx([200, score(away), matched])


def test_a_hard_region_is_no_part_of_a_gap_and_a_new_class_is_one_of_mix():
    def gap(metric, new):
        rows = pd.DataFrame({"row": range(800), "held_out": np.arange(800) >= 400, "turn": 0, "n": 1.0})
        rows = rows.assign(group=rows.row, domain=rows.held_out, region=(rows.row % 2).astype(str))
        label = (rows.row // 2 % 2).mask(rows.row >= 800 - new, 2)
        wrong = (rows.region == "1") & (rows.row % 40 < 20) | (label == 2)
        found = find_gap(rows.assign(label=label, prediction=label.mask(wrong, label % 2 ^ 1)), metric)
        return found.id_score, found.class_mix.estimate, found.appearance.estimate

    assert gap("worst_region_accuracy", 0) == pytest.approx((0.5, 0, 0))
    assert gap("accuracy", 80) == pytest.approx((0.75, 0.75 * 80 / 400, 0))


def test_skill_is_twice_the_auroc_less_one():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=200)
    scores = (truth + rng.normal(size=200)).round(1)
    skill = _skill(np.c_[-scores, scores], np.eye(2)[truth], np.zeros(200, int))
    assert skill == pytest.approx(2 * roc_auc_score(truth, scores) - 1)
    assert _skill(np.c_[-truth, truth], np.eye(2)[truth], np.arange(200) % 3) == pytest.approx(1)


def test_without_a_val_split_each_domain_is_held_out_once_and_no_group_is_on_both_sides():
    dataset = shifted(images=120)
    table = dataset.table.replace({"split": {"val": "train"}})
    table = sample(replace(dataset, table=table.assign(group=table.domain + (table.index // 18).astype(str))))
    held = []
    for turn in turns(table):
        for fitted, scored in fits(table, turn):
            away = set(scored.domain[scored.held_out])
            assert not set(table.group[fitted]) & set(scored.group) and not set(table.domain[fitted]) & away
        held += away
    assert sorted(held) == sorted(set(table.domain)) and len(held) == 5


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write(shifted(colour=True, images=90), tmp_path_factory.mktemp("photos"))


def as_json(manifest, change=lambda table: table, tried=("LISA",)):
    change(pd.read_csv(manifest)).to_csv(path := manifest.with_name("changed.csv"), index=False)
    dataset, augmentations = open_target(str(path), overrides=["size=16"])
    diagnosis = diagnose(dataset, {name: augmentations[name] for name in tried})
    return Words(diagnosis).as_json(), diagnosis.draws.tobytes()


def test_test_rows_may_be_scrambled_broken_or_absent(manifest):
    (manifest.parent / "broken.png").write_text("not an image")

    def scrambled(table):
        table.loc[table.split == "test", ["label", "site"]] = "a new class", "a new site"
        table.loc[table.index[-1], "path"] = "broken.png"
        return table

    usual = as_json(manifest)
    assert usual[0]["appearance"] > 0.05
    assert (
        usual == as_json(manifest, scrambled) == as_json(manifest, lambda table: table[table.split != "test"])
    )


def test_the_test_rows_of_a_drawn_fold_are_never_opened():
    dataset, opened = shifted(images=60), set()
    table = dataset.table.assign(label=dataset.table.label.mask(dataset.table.split == "test", -7))
    diagnose(
        replace(dataset, table=table, folds=3, read_image=lambda n: opened.add(n) or dataset.read_image(n)),
        {"tint": tint},
    )
    assert opened == set(table.image[table.split != "test"])


@pytest.mark.parametrize(
    ("change", "reason", "tells_label"),
    [
        (lambda table: table.drop(columns="split").assign(site="only"), "all come from one site", True),
        (lambda table: table[::9], "30 images from held-out sites", False),
        (lambda table: table.assign(label="ripe"), "It takes two labels", False),
        (lambda table: table.assign(group=table.site), "two groups or more", False),
    ],
    ids=["one domain", "few images", "one label", "one group a domain"],
)
def test_it_says_what_it_cannot_tell(manifest, change, reason, tells_label):
    told, _ = as_json(manifest, change, ["Flip"])
    assert told["class_mix"] is told["appearance"] is told["augmentations"]["Flip"]["domain"] is None
    assert "cannot be told" in told["answers"][0] and reason in told["answers"][0]
    assert (told["augmentations"]["Flip"]["label"] is not None) == tells_label


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eurosatt"], "Did you mean 'eurosat'"),
        (["absent.csv"], "There is no file"),
        (["absent.csv", None, "."], "--data goes with a dataset's name"),
        (["sim-land", "histology"], "Add sim-land to its `datasets`"),
        (["sim-land", None, None, ["lr=0.1"]], "lr has no effect"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        open_target(*arguments)


def test_an_augmentation_has_the_title_that_a_report_gives_it():
    _, augmentations = open_target("sim-land")
    assert METHODS["haze"].title in augmentations
    assert augmentations.keys() <= {method.title for method in METHODS.values()}


def test_the_command_tries_a_users_augmentation_and_prints_only_json(manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tdlib.diagnose.command.METHODS", {})  # The built-in ones are tried above.
    (tmp_path / "mine.py").write_text("def black(images):\n    print('chatter')\n    return 0 * images\n")
    (tmp_path / "mine.yaml").write_text(
        "datasets: [images]\nsize: 16\nmethods: {erm: , mine: {augmentation: 'mine.py:black'}}"
    )
    table = pd.read_csv(manifest).replace({"val farm 0": "<b>$x_1$"})
    table.to_csv(path := manifest.with_name("marked.csv"), index=False)
    options = ["--study", "mine.yaml", "--set", "metric=accuracy", "--json"]
    told = json.loads(
        CliRunner().invoke(app, ["diagnose", str(path), *options], catch_exceptions=False).stdout
    )
    assert told["metric"] == "accuracy" and told["augmentations"]["mine"]["label"] == 0
    assert told["gap"] == pytest.approx(told["class_mix"] + told["appearance"], abs=1e-5)
    assert "<b>$x_1$" in told["by_domain"]
    page = (tmp_path / "outputs/diagnosis/diagnosis.html").read_text(encoding="utf-8")
    assert page.count("<img") == 5 and "at a new site" in page and "no advice" in page
