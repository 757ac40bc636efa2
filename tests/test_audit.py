"""Auditing the logs of WILDS's own scripts: real ones, and small ones with every kind of damage."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import wilds_layouts as layouts

from tdlib.analyse.audit import audit
from tdlib.errors import InputError

HEADER = "epoch,acc_avg,F1-macro_all\n"
VAL = HEADER + "0,0.50,0.20\n1,0.70,0.25\n2,0.60,0.35\n3,0.70,0.30\n"
TEST = HEADER + "0,0.40,0.10\n1,0.65,0.22\n2,0.55,0.26\n3,0.60,0.31\n"


def audited(folder, **logs):
    for split, text in logs.items():
        (folder / f"{split}_eval.csv").write_bytes(text.encode())
    result = audit(folder)
    assert all(note in result.text() for note in result.notes)
    return json.loads(json.dumps(result.as_json(), allow_nan=False))


def rule(found, split, metric):
    return next(each for each in found["rules"] if (each["split"], each["metric"]) == (split, metric))


def test_real_fmow_logs(samples):
    result = audit(samples / "fmow-erm-logs")
    found = result.as_json()
    assert (found["epochs"], found["main_metric"], found["notes"]) == (52, "acc_worst_region", [])
    for metric, epoch, test, r in [("acc_avg", 49, 0.3336, 0.825), ("acc_worst_region", 45, 0.3444, 0.511)]:
        assert found["selected"][metric] == epoch
        assert found["correlation"][metric] == pytest.approx(r, abs=5e-4)
        assert rule(found, "val", metric)["test"] == pytest.approx(test, abs=5e-5)
        assert str(test) in result.text()


def test_a_worked_case(tmp_path):
    found = audited(tmp_path, val=VAL, test=TEST, id_val=TEST)
    assert found["selected"] == {"acc_avg": 1, "F1-macro_all": 2}
    r = np.corrcoef([0.2, 0.25, 0.35, 0.3], [0.1, 0.22, 0.26, 0.31])[0, 1]
    assert found["correlation"]["F1-macro_all"] == pytest.approx(r)
    assert rule(found, "val", "acc_avg")["cost"] == pytest.approx(0.31 - 0.22)
    assert rule(found, "val", "acc_avg")["test_scores"] == {"acc_avg": 0.65, "F1-macro_all": 0.22}
    assert rule(found, "id_val", "F1-macro_all")["epoch"] == rule(found, "last", "")["epoch"] == 3


@pytest.mark.parametrize(
    ("name", "main", "others"),
    [("iwildcam", "F1-macro_all", {"acc_avg", "recall-macro_all"}), ("camelyon17", "acc_avg", {"acc_wg"})],
)
def test_the_columns_that_wilds_writes(name, main, others, tmp_path, monkeypatch):
    getattr(layouts, name)(tmp_path)
    dataset, logs = layouts.official(name, tmp_path, monkeypatch), {}
    for split in ("val", "test"):
        subset = dataset.get_subset(split)
        guesses = [torch.zeros_like(subset.y_array), subset.y_array, 1 - subset.y_array.clamp(max=1)]
        rows = [dataset.eval(guess, subset.y_array, subset.metadata_array)[0] for guess in guesses]
        logs[split] = pd.DataFrame(rows).to_csv(index_label="epoch", lineterminator="\r\n")
    found = audited(tmp_path, **logs)
    assert (found["main_metric"], found["selected"]) == (main, dict.fromkeys({main, *others}, 1))


@pytest.mark.parametrize(
    ("val", "note"),
    [
        (VAL.replace("2,0.60", "2,0.99,0.01\n3,0.1,0.99\n2,0.60"), "goes back to epoch 2 at line 6"),
        (VAL.replace("2,0.60", HEADER + "2,0.60"), None),
        (VAL.replace("3,0.70,0.30", "epoch,F1-macro_all,acc_avg\n3,0.30,0.70"), None),
        (VAL + "4,0.9", "line 6 is cut off"),
        (VAL + "4,0.99,0.", "line 6 is cut off"),
        (VAL.replace("3,0.70", "3,0.3,0.70,0.30\n3,0.70"), "line 5 is cut off or run together"),
        (VAL.rstrip(), None),
        ("\ufeff" + VAL.replace("\n", "\r\r\n"), None),
    ],
)
def test_damage_that_changes_nothing(val, note, tmp_path):
    clean, found = audited(tmp_path, val=VAL, test=TEST), audited(tmp_path, val=val)
    assert found["rules"] == clean["rules"]
    assert [note in each for each in found["notes"]] == ([True] if note else [])


def test_every_validation_of_an_epoch_can_be_selected_and_its_last_is_paired_with_test(tmp_path):
    clean = audited(tmp_path, val=VAL, test=TEST)
    found = audited(tmp_path, val=VAL.replace("1,0.70", "1,0.10,0.39\n1,0.20,0.10\n1,0.70"))
    within, at_end = rule(found, "val", "F1-macro_all"), rule(found, "val", "acc_avg")
    assert [within[key] for key in ("epoch", "epoch_end", "score", "test")] == [1, False, 0.39, None]
    assert set(within["test_scores"].values()) == {None} and "in 1" in audit(tmp_path).text()
    assert at_end == rule(clean, "val", "acc_avg")
    assert (found["correlation"], found["epochs"]) == (clean["correlation"], 4)


def test_splits_are_paired_by_epoch_and_test_never_selects(tmp_path):
    found = audited(tmp_path, val=VAL, test=TEST.replace("1,0.65,0.22\n", ""))
    assert found["selected"]["acc_avg"] == 1
    assert rule(found, "val", "acc_avg")["test"] is None
    assert found["correlation"]["acc_avg"] == pytest.approx(np.corrcoef([5, 6, 7], [40, 55, 60])[0, 1])
    assert "test_eval.csv lacks epoch 1." in found["notes"]


def test_what_cannot_be_computed_is_null(tmp_path):
    assert audited(tmp_path, val=VAL)["correlation"] == {"acc_avg": None, "F1-macro_all": None}
    assert audited(tmp_path, test="")["correlation"] == {"acc_avg": None, "F1-macro_all": None}
    found = audited(tmp_path, val=HEADER + "0,0.5,nan\n1,0.5,\n2,0.5,0.1\n", test=TEST)
    assert found["selected"] == {"acc_avg": 0, "F1-macro_all": 2}
    assert found["correlation"] == {"acc_avg": None, "F1-macro_all": None}


def test_a_metric_that_only_test_has_is_named(tmp_path):
    found = audited(tmp_path, val="epoch,acc_avg\n0,0.5\n", test=TEST)
    assert found["main_metric"] == "acc_avg"
    assert ["F1-macro_all" in note for note in found["notes"]] == [True]


def test_an_error_is_best_when_lowest(tmp_path):
    found = audited(tmp_path, val="epoch,mse_all\n0,3\n1,1\n2,2\n", test="epoch,mse_all\n0,5\n1,4\n2,3\n")
    assert (found["selected"], rule(found, "val", "mse_all")["cost"]) == ({"mse_all": 1}, 1)


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ({"test": TEST}, "no val_eval.csv"),
        ({"val": ""}, "no whole row"),
        ({"val": HEADER}, "no whole row"),
        ({"val": VAL.replace(",", ";")}, "no column named epoch"),
        ({"val": VAL.replace("0.60", "60%")}, "line 4: acc_avg '60%'"),
        ({"val": VAL.replace("2,0.60", ",0.60")}, "line 4: epoch ''"),
    ],
)
def test_bad_logs_are_refused(logs, message, tmp_path):
    with pytest.raises(InputError, match=message):
        audited(tmp_path, **logs)
