"""What WILDS's own scripts save: predictions, scored from the metadata alone, and checkpoints."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import wilds_layouts as layouts
from PIL import Image
from scipy import stats
from torch import nn

from tdlib.cli import predict
from tdlib.errors import InputError
from tdlib.own.labeller import Labeller
from tdlib.own.reading import read_listing
from tdlib.own.score import score_files
from tdlib.report import write_report
from tdlib.settings import make_settings
from tdlib.train import train

METRICS = {"iwildcam": "macro_f1", "camelyon17": "accuracy", "fmow": "worst_region_accuracy"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """`whole/` has the three datasets, and `tables/` their tables alone."""
    root = tmp_path_factory.mktemp("wilds")
    for name in METRICS:
        getattr(layouts, name)(root / "whole")
    shutil.copytree(
        root / "whole", root / "tables", ignore=shutil.ignore_patterns("*.jpg", "*.png", "*.json")
    )
    return root


def save(folder, dataset, split, seed, right=0.7, epoch="best"):
    """As `save_pred` in WILDS's `examples/utils.py` does."""
    rng, labels = np.random.default_rng([seed, int(100 * right)]), dataset.get_subset(split).y_array.numpy()
    said = np.where(rng.random(len(labels)) < right, labels, rng.permutation(labels))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{dataset.dataset_name}_split:{split}_seed:{seed}_epoch:{epoch}_pred.csv"
    pd.DataFrame(said).to_csv(path, index=False, header=False)
    return path, layouts.official_scores(dataset, split, said)


@pytest.mark.parametrize("name", METRICS)
def test_each_splits_score_is_that_of_wilds_and_needs_no_image(name, root, tmp_path, monkeypatch):
    theirs = layouts.official(name, root / "whole", monkeypatch)
    expected = {}
    for split in set(theirs.split_dict) - {"train"}:
        path, official = save(tmp_path, theirs, split, 0)
        expected[split] = official[METRICS[name]]
        (entry,) = score_files([path], root / "tables").as_json()
        assert (entry["metric"], entry["split"]) == (METRICS[name], split)
        assert (entry["value"], entry["accuracy"]) == pytest.approx((expected[split], official["accuracy"]))
        assert sum(at["images"] for at in entry["by_domain"].values()) == len(theirs.get_subset(split))
        json.dumps(entry, allow_nan=False)
    (table,) = (root / "tables").glob(f"{name}_v*/*metadata.csv")
    (entry,) = score_files([tmp_path], table).as_json()
    assert entry["split"] == "test" and entry["by_split"] == pytest.approx(expected)


@pytest.fixture
def folders(root, tmp_path, monkeypatch):
    """Two methods on Camelyon17, a folder for each seed, and each one's accuracies on test."""
    theirs, scores = layouts.official("camelyon17", root / "whole", monkeypatch), {}
    for method, right, seeds in (("erm", 0.3, 4), ("=mine", 0.8, 3)):
        for seed in range(seeds):
            save(place := tmp_path / method / str(seed), theirs, "test", seed, 0.1, epoch="last")
            found = [save(place, theirs, split, seed, right)[1] for split in ("id_val", "val", "test")]
            scores.setdefault(tmp_path / method, []).append(found[-1]["accuracy"])
    return scores


def test_two_folders_are_compared_at_their_best_epochs_over_shared_seeds(folders, root):
    (erm, mine), scored = folders.values(), score_files(list(folders), root / "tables")
    first, second = scored.as_json()
    assert (first["value"], first["seeds"], second["seeds"]) == (pytest.approx(np.mean(erm)), 4, 3)
    (gap,) = second["differences"]
    assert (gap["low"], gap["high"]) == pytest.approx(stats.ttest_rel(mine, erm[:3]).confidence_interval())
    assert "not the official release" in scored.text() and "On val" in scored.text()


def test_folders_with_other_seeds_are_compared_as_welch_does(folders, root):
    for path in list(list(folders)[1].rglob("*_seed:[12]_*")):
        path.rename(path.with_name(path.name.replace("seed:", "seed:10")))
    (erm, mine), (_, second) = folders.values(), score_files(list(folders), root / "tables").as_json()
    (gap,) = second["differences"]
    expected = stats.ttest_ind(mine, erm, equal_var=False).confidence_interval()
    assert (gap["low"], gap["high"]) == pytest.approx(expected)


def test_folders_stand_beside_our_runs_in_a_report(folders, root, tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    (_, entry), out = (
        score_files(list(folders), root / "tables", out=tmp_path / "theirs").as_json(),
        tmp_path / "both",
    )
    brief = {"dataset": "camelyon17", "method": "erm", "size": 16, "steps": 1, "evaluations": 1}
    train(make_settings(brief), root / "whole", tmp_path / "ours")
    report = write_report([tmp_path / "theirs", tmp_path / "ours"], out=out, images=False)
    assert set(report.tables["camelyon17-scores"].Method) == {"ERM, from files", "=mine, from files", "ERM"}
    gaps = pd.read_csv(out / "tables" / "differences.csv").query("split == 'test' and seeds == 3")
    (gap,) = entry["differences"]
    assert gaps[["estimate", "low", "high"]].values.tolist() == [
        pytest.approx([gap["value"], gap["low"], gap["high"]], abs=1e-6)
    ]
    with pytest.raises(InputError, match="is not empty"):
        score_files(list(folders), root / "tables", out=tmp_path / "ours")


NAME = "camelyon17_split:test_seed:0_epoch:best_pred.csv"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({NAME: "0\n" * 19}, "has 19 predictions, but the metadata has 20"),
        ({NAME: "0\n" * 21}, "has a header"),
        ({NAME: "2\n" * 20}, "from 0 to 1"),
        ({NAME: "0.2,0.8\n" * 20}, "class's number on each line"),
        ({NAME: "1,0\n" * 20}, "one class's number"),
        ({NAME: ""}, "class's number on each line"),
        ({NAME: "", NAME.replace("camelyon17", "fmow"): ""}, "one dataset at a time"),
        ({NAME.replace("best", "3"): "", NAME.replace("best", "last"): ""}, "for one split and seed"),
    ],
)
def test_what_cannot_be_scored_is_refused(files, message, root, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        score_files([tmp_path], root / "tables")


def test_a_file_that_went_through_windows_scores_the_same(root, tmp_path):
    (clean := tmp_path / NAME).write_text("0\n1\n1\n1\n" * 5)
    (saved := tmp_path / NAME.replace(":", "_")).write_text("0\r\n1\r\n1\r\n1\r\n" * 5 + "\r\n", "utf-8-sig")
    first, second = score_files([clean, saved], root / "tables").as_json()
    assert first["value"] == second["value"] and first["differences"][0]["value"] == 0


def algorithm(name, network, head):
    """The modules of WILDS's algorithm, and of Gao et al.'s CDAN, under their names."""
    classifier = getattr(network, head)
    if name == "ERM":
        return nn.ModuleDict({"model": network})
    setattr(network, head, nn.Identity())
    parts = {"featurizer": network, "classifier": classifier}
    if name == "CORAL":
        return nn.ModuleDict({"model": nn.Sequential(network, classifier), **parts})
    parts["domain_classifier"] = nn.Sequential(nn.Linear(classifier.in_features, 4), nn.BatchNorm1d(4))
    return nn.ModuleDict(
        {"model": nn.ModuleDict(parts | ({"embeddings": nn.Embedding(2, 4)} if name == "CDAN" else {}))}
    )


@pytest.mark.parametrize(
    ("name", "network", "classes", "side"),
    [("ERM", "resnet50", 182, 448), ("CORAL", "densenet121", 62, 224)]
    + [(name, "densenet121", 2, 96) for name in ("ERM", "DANN", "CDAN")],
)
def test_a_checkpoint_gives_torchvisions_logits(name, network, classes, side, root, tmp_path):
    from torchvision import models, transforms

    model = getattr(models, network)(num_classes=classes).eval()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)).save(
        image := tmp_path / "a.png"
    )
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    as_wilds_does = transforms.Compose([transforms.Resize((side, side)), transforms.ToTensor(), normalise])
    with torch.no_grad():
        expected = model(as_wilds_does(Image.open(image))[None]).numpy()
    weights = algorithm(name, model, "fc" if network == "resnet50" else "classifier").state_dict()
    torch.save(
        {"algorithm": weights, "epoch": 3, "best_val_metric": 0.5}, path := tmp_path / "best_model.pth"
    )
    data = shutil.copytree(root / "tables" / "iwildcam_v2.0", tmp_path / "data")
    species = ["empty", *(f"species {y}" for y in range(1, 182))]
    pd.DataFrame({"name": species}).to_csv(data / "categories.csv", index_label="y")
    labeller = Labeller(path, "cpu", data)
    assert labeller.data["classes"][-1] == {182: "species 181", 62: "zoo", 2: "tumor"}[classes]
    _, logits = labeller.label(read_listing(image, labelled=False), print)
    assert logits == pytest.approx(expected, abs=1e-4 * float(abs(expected).max()))
    if name == "DANN":
        predict(path, image, tmp_path / "labels.csv")
        assert pd.read_csv(tmp_path / "labels.csv").label.tolist() == [["normal", "tumor"][expected.argmax()]]


class Intruder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_checkpoint_that_holds_code_or_another_model_is_refused_and_nothing_in_it_runs(tmp_path):
    other = nn.ModuleDict({"model": nn.ModuleDict({"fc": nn.Linear(1024, 2)})}).state_dict()
    for content in (Intruder(tmp_path / "ran"), other):
        torch.save({"algorithm": content}, tmp_path / "best_model.pth")
        with pytest.raises(InputError, match="is not a whole checkpoint"):
            Labeller(tmp_path / "best_model.pth", "cpu")
    assert not (tmp_path / "ran").exists()
