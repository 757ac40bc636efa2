import csv
import json
import re
import shutil
from pathlib import Path

import pytest
import timm
import torch
from own_surveys import megadetector, picture, survey, write_csv, write_json
from PIL import Image
from safetensors.torch import save_file

from tdlib.data import load_dataset
from tdlib.errors import InputError
from tdlib.own.predict import predict_files
from tdlib.settings import make_settings
from tdlib.train import train


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    rows = survey(folder, labels=("=SUM(A1)", "empty", 'a"b'))
    dataset = load_dataset("camera-traps", write_csv(folder / "survey.csv", rows), (32, 24))
    common = {"dataset": "camera-traps", "size": "32x24", "steps": 2, "batch_size": 4, "lr": 0.003}
    common |= {"precision": "float32", "select": "last"}
    runs = {
        method: train(make_settings(common | {"method": method}), dataset, tmp_path_factory.mktemp("runs"))
        for method in ("erm", "foreground_only", "crop")
    }
    return folder, rows, dataset, runs


def labels(path):
    with path.open(newline="") as file:
        return {row["path"]: (row["label"], float(row["confidence"])) for row in csv.DictReader(file)}


@pytest.mark.parametrize("method", ["erm", "foreground_only", "crop"])
def test_a_moved_run_repeats_its_recorded_predictions(trained, tmp_path, method):
    folder, rows, dataset, runs = trained
    moved = shutil.copytree(runs[method].folder, tmp_path / "moved")
    assert predict_files(moved, folder / "survey.csv", tmp_path / "out.csv") == []
    found = labels(tmp_path / "out.csv")
    assert list(found) == [row["path"] for row in rows]
    recorded = runs[method].predictions(2)
    assert recorded.confidence.nunique() > 1
    for row in recorded.itertuples():
        label = dataset.classes[row.prediction].replace("=", "'=")
        assert found[row.image] == (label, pytest.approx(row.confidence, abs=2e-4))


def test_unreadable_images_are_named_and_the_rest_labelled(trained, tmp_path, capsys):
    names = ["=1+1.png", "a\r=b.png", "deep/er/B.JPG"]
    for name in names:
        picture(tmp_path / "new" / name, 0)
    (tmp_path / "new/bad.jpg").write_bytes(b"\xff\xd8\xff")
    assert predict_files(trained[3]["erm"].folder, tmp_path / "new", tmp_path / "out.csv") == ["bad.jpg"]
    assert list(labels(tmp_path / "out.csv")) == ["'=1+1.png", *names[1:]]
    assert "bad.jpg" in capsys.readouterr().err


def test_boxes_come_from_megadetector_or_the_run_is_refused(trained, tmp_path):
    folder, rows, _, runs = trained
    new = shutil.copytree(folder, tmp_path / "new")
    with pytest.raises(InputError, match="no boxes"):
        predict_files(runs["crop"].folder, new, tmp_path / "a.csv")
    predict_files(runs["crop"].folder, new / "survey.csv", tmp_path / "a.csv")
    write_json(new / "md.json", megadetector(new, rows))
    predict_files(runs["crop"].folder, new, tmp_path / "b.csv")
    assert labels(tmp_path / "a.csv") == labels(tmp_path / "b.csv")


@pytest.mark.parametrize("method", ["foreground_only", "crop"])
def test_masks_serve_in_place_of_boxes(trained, tmp_path, method):
    picture(tmp_path / "a.png", 0)
    for name in ("b.png", "c.png"):
        shutil.copyfile(tmp_path / "a.png", tmp_path / name)
    mask = Image.new("L", (40, 32))
    mask.paste(255, (4, 8, 14, 16))
    mask.save(tmp_path / "mask.png")
    masks = {"a.png": "mask.png", "b.png": "", "c.png": "gone.png"}
    listed = [{"path": name, "mask": mask} for name, mask in masks.items()]
    manifest, run = write_csv(tmp_path / "new.csv", listed), trained[3][method].folder
    assert predict_files(run, manifest, tmp_path / "out.csv") == ["c.png"]
    masked, bare = labels(tmp_path / "out.csv").values()
    assert masked != bare


def test_no_input_is_overwritten(trained, tmp_path):
    folder, rows, _, runs = trained
    (tmp_path / "link.csv").symlink_to(folder / "survey.csv")
    for out in (folder / "survey.csv", tmp_path / "link.csv", folder / rows[0]["path"], runs["erm"].log_path):
        before = out.read_bytes()
        with pytest.raises(InputError, match=r"--out|not tdlib's"):
            predict_files(runs["erm"].folder, folder / "survey.csv", out)
        assert out.read_bytes() == before


def test_a_folder_that_is_no_finished_run_is_refused(trained, tmp_path):
    folder, _, _, runs = trained
    run, out = shutil.copytree(runs["erm"].folder, tmp_path / "run"), tmp_path / "out.csv"
    with pytest.raises(InputError, match="holds no run"):
        predict_files(tmp_path, folder, out)
    (run / "weights/step-2.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match="damaged"):
        predict_files(run, folder, out)
    write_json(run / "run.json", runs["erm"].metadata | {"finished": False})
    with pytest.raises(InputError, match="not finished"):
        predict_files(run, folder, out)
    assert not out.exists()


def test_pretrained_weights_are_not_asked_for(trained, tmp_path):
    run = shutil.copytree(trained[3]["erm"].folder, tmp_path / "run")
    about = json.loads((run / "run.json").read_text())
    about["settings"] |= {"pretrained": True, "device": "cuda:7"}  # small_cnn refuses to be pretrained.
    write_json(run / "run.json", about)
    assert predict_files(run, trained[0], tmp_path / "out.csv") == []
    assert len(labels(tmp_path / "out.csv")) == 24


def test_labels_that_were_corrected_in_place_are_not_overwritten(trained, tmp_path):
    folder, run, out = trained[0], trained[3]["erm"].folder, tmp_path / "out.csv"
    predict_files(run, folder, out, page=tmp_path / "page.html")
    header, first, *rest = out.read_text().splitlines()
    out.write_text("\n".join([header, first, *rest]))  # Other line ends are no correction.
    predict_files(run, folder, out, page=tmp_path / "page.html")
    out.write_text(corrected := "\n".join([header, first.split(",")[0] + ",lynx,1", *rest]))
    with pytest.raises(InputError, match="has changed since"):
        predict_files(run, folder, out)
    (tmp_path / "mine.html").write_text("<title>Labels, least sure first</title>")
    with pytest.raises(InputError, match="not tdlib's"):
        predict_files(run, folder, tmp_path / "other.csv", page=tmp_path / "mine.html")
    assert out.read_text() == corrected and not (tmp_path / "other.csv").exists()


def test_the_checkpoint_is_that_of_the_rule_that_was_asked_for_last(trained, tmp_path):
    folder, _, dataset, _ = trained
    common = {"dataset": "camera-traps", "method": "erm", "size": "32x24", "precision": "float32"}
    common |= {"steps": 4, "evaluations": 4, "batch_size": 4, "lr": 1e-4}
    for rule in ("last", "id_val:accuracy"):
        run = train(make_settings(common | {"select": rule}), dataset, tmp_path / "runs")
    assert run.selected_steps[rule] < 4 and len(list((tmp_path / "runs").glob("*/run.json"))) == 1
    predict_files(run.folder, folder / "survey.csv", tmp_path / "out.csv")
    found, steps = labels(tmp_path / "out.csv"), (run.selected_steps[rule], 4)
    gaps = [
        max(abs(found[r.image][1] - r.confidence) for r in run.predictions(step).itertuples())
        for step in steps
    ]
    assert gaps[0] < 2e-4 < gaps[1]


def test_a_probe_whose_backbone_has_changed_is_refused(trained, tmp_path):
    def save(seed):
        torch.manual_seed(seed)
        save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "model.safetensors")

    save(0)
    layout = timm.get_pretrained_cfg("test_resnet").to_dict(remove_source=True)
    write_json(tmp_path / "config.json", {"architecture": "test_resnet", "pretrained_cfg": layout})
    settings = {"dataset": "camera-traps", "method": "erm", "size": "32x24", "steps": 2, "probe": True}
    settings |= {"model": f"local-dir:{tmp_path}", "pretrained": True}
    run = train(make_settings(settings), trained[2], tmp_path / "runs").folder
    assert predict_files(run, trained[0], tmp_path / "out.csv") == []
    save(1)
    with pytest.raises(InputError, match=r"not those that .* was trained on"):
        predict_files(run, trained[0], tmp_path / "out.csv")


@pytest.mark.parametrize("stains_from", ["image", "group"])
def test_new_images_get_the_stains_of_training(tmp_path, monkeypatch, stains_from):
    monkeypatch.setattr("tdlib.own.labeller._BATCH_PIXELS", 2 * 16 * 16)
    rows = [row | {"group": row["domain"] + str(n % 2)} for n, row in enumerate(survey(tmp_path))]
    settings = {"dataset": "histology", "method": "stain_norm", "size": 16, "steps": 2, "batch_size": 4}
    settings |= {"precision": "float32", "select": "last", "stains_from": stains_from}
    run = train(make_settings(settings), write_csv(tmp_path / "a.csv", rows), tmp_path / "runs")
    recorded = run.predictions(2).query("split == 'test'").set_index("image").confidence
    new = write_csv(tmp_path / "new.csv", [row for row in rows if row["path"] in recorded])
    predict_files(run.folder, new, tmp_path / "out.csv")
    found = {path: confidence for path, (_, confidence) in labels(tmp_path / "out.csv").items()}
    assert found == pytest.approx(recorded.to_dict(), abs=2e-4)


def test_the_manual_s_own_loop_runs(trained, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
    manual = manual.partition("## In your own PyTorch loop")[2].partition("\n## ")[0]
    monkeypatch.chdir(trained[0])
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten(), torch.nn.Linear(12, 3))
    loader = [(torch.randint(256, (4, 3, 8, 8), dtype=torch.uint8), torch.tensor([0, 1, 2, 0]))]
    blocks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(blocks) == 2
    for block in blocks:
        before = model[2].weight.clone()
        exec(block, {"model": model, "loader": loader, "optimizer": torch.optim.SGD(model.parameters(), 0.1)})
        assert not torch.equal(before, model[2].weight)


def test_only_earlier_predictions_are_replaced(trained, tmp_path):
    folder, rows, _, runs = trained
    image, manifest = folder / rows[0]["path"], write_csv(tmp_path / "mine.csv", rows)
    before = manifest.read_bytes()
    with pytest.raises(InputError, match="not tdlib's"):
        predict_files(runs["erm"].folder, image, manifest)
    assert manifest.read_bytes() == before
    predict_files(runs["erm"].folder, folder, tmp_path / "out.csv")
    predict_files(runs["erm"].folder, image, tmp_path / "out.csv")
    assert list(labels(tmp_path / "out.csv")) == [image.name]
