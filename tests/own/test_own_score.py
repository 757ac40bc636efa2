import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from tdlib.cli import app
from tdlib.errors import InputError
from tdlib.own.check import check
from tdlib.own.score import score_files

LABELS = ["red deer", "empty", "fox"]


@pytest.fixture
def truth(tmp_path):
    table = pd.DataFrame({"domain": np.repeat([f"cam{n}" for n in range(12)], 20), "label": LABELS * 80})
    table["path"] = table.domain + "/" + (table.index % 20).astype(str) + ".jpg"
    table.to_csv(tmp_path / "truth.csv", index=False)
    return table


def guesses(truth, wrong, seed):
    rng = np.random.default_rng(seed)
    return truth.assign(
        label=truth.label.where(rng.random(len(truth)) > wrong, rng.choice(LABELS, len(truth)))
    )


def scored(tmp_path, *tables, **options):
    for number, table in enumerate(tables):
        table[["path", "label"]].to_csv(tmp_path / f"{number}.csv", index=False)
    files = [tmp_path / f"{number}.csv" for number in range(len(tables))]
    return score_files(files, tmp_path / "truth.csv", **options).as_json()


def test_scores_are_scikit_learns_overall_and_by_domain(truth, tmp_path):
    said = guesses(truth, 0.4, 0)
    (found,) = scored(tmp_path, said)
    assert found["low"] < found["value"] == pytest.approx(f1_score(truth.label, said.label, average="macro"))
    own = truth.domain == "cam3"
    expected = f1_score(truth.label[own], said.label[own], average="macro")
    assert found["by_domain"]["cam3"] == {"images": 20, "value": pytest.approx(expected)}


def test_a_paired_difference_has_students_interval_over_equal_domains(truth, tmp_path):
    one, other = guesses(truth, 0.2, 0), guesses(truth, 0.6, 1)
    (gap,) = scored(tmp_path, one, other, metric="accuracy")[0]["differences"]
    by_domain = [(each.label == truth.label).groupby(truth.domain).mean() for each in (one, other)]
    expected = stats.ttest_rel(*by_domain).confidence_interval()
    assert (gap["low"], gap["high"]) == pytest.approx(tuple(expected), abs=0.005)


def test_paths_and_labels_as_other_tools_write_them_give_the_same_score(truth, tmp_path):
    said = guesses(truth, 0.4, 0)
    foreign = said.assign(
        path="D:\\photos\\" + said.path.str.replace("/", "\\"),
        label=said.label.replace({"empty": "Blank", "red deer": "Red_Deer"}),
    )
    results = [
        {"filepath": f"/mnt/{row.path}", "prediction": f"id;;;;;;{row.label.replace('empty', 'blank')}"}
        for row in said.itertuples()
    ]
    (tmp_path / "speciesnet.json").write_text(json.dumps({"predictions": results}))
    clean, other = scored(tmp_path, said, foreign[::-1])
    arguments = [
        "score",
        str(tmp_path / "speciesnet.json"),
        str(tmp_path / "0.csv"),
        "--data",
        str(tmp_path / "truth.csv"),
    ]
    third, _ = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert clean["value"] == other["value"] == third["value"] and not other["unmatched_labels"]
    assert f"{100 * clean['value']:.1f} [" in CliRunner().invoke(app, arguments).stdout


def test_what_does_not_match_is_counted_and_named(truth, tmp_path):
    said = truth[2:].copy()
    said.loc[2:4, "label"] = "wolf"
    said.loc[5, "path"] = "cam99/5.jpg"
    (found,) = scored(tmp_path, said, metric="accuracy")
    assert found["unmatched_labels"] == {"wolf": 3} and found["unmatched_paths"] == ["cam99/5.jpg"]
    assert found["unpredicted"] == ["cam0/0.jpg", "cam0/1.jpg", "cam0/5.jpg"]
    assert (found["images"], found["value"]) == (237, pytest.approx(234 / 237))
    assert (
        found["value_on_all"] == pytest.approx(234 / 240) and "only 237 of your 240" in found["warnings"][0]
    )
    assert "237 of 240" in score_files([tmp_path / "0.csv"], tmp_path / "truth.csv").text()
    assert scored(tmp_path, guesses(truth, 0.4, 0)[:20])[0]["low"] is None


def test_predictions_that_cannot_be_scored_are_refused(truth, tmp_path):
    with pytest.raises(InputError, match="No path of"):
        scored(tmp_path, truth.assign(path=truth.path + ".png"))
    with pytest.raises(InputError, match="two labels"):
        scored(tmp_path, pd.concat([truth, truth[:1].assign(label="fox")]))
    with pytest.raises(InputError, match=r"240 predictions .* fit several .* no folder"):
        scored(tmp_path, guesses(truth, 0.4, 0).assign(path=truth.path.str.partition("/")[2]))
    with pytest.raises(InputError, match="has no values"):
        scored(tmp_path, truth.assign(label=""))
    with pytest.raises(InputError, match="compared with itself"):
        score_files([tmp_path / "truth.csv"], tmp_path / "truth.csv")


def test_a_tool_gains_nothing_by_leaving_out_what_it_gets_wrong(truth, tmp_path):
    said = guesses(truth, 0.4, 0)
    whole, picky = scored(tmp_path, said, said[said.label == truth.label])
    assert whole["images"] == picky["images"] < 240 and whole["value"] == picky["value"]
    assert whole["value_on_all"] == pytest.approx(f1_score(truth.label, said.label, average="macro"))


def value_of(file):
    (found,) = score_files([file], file.with_name("truth.csv")).as_json()
    assert found["images"] == 240
    return pytest.approx(found["value"])


@pytest.fixture
def said(truth):
    return guesses(truth, 0.4, 0).label


@pytest.fixture
def right(truth, said):
    return f1_score(truth.label, said, average="macro")


@pytest.mark.parametrize("column", ["prediction", "Predicted Label", "y_pred", "pred_class"])
def test_the_truth_beside_the_prediction_is_not_what_is_scored(truth, said, right, tmp_path, column):
    truth.assign(**{column: said, "top1": truth.label}).to_csv(tmp_path / "a.csv")
    assert value_of(tmp_path / "a.csv") == right
    assert f"prediction from {column!r}" in score_files([tmp_path / "a.csv"], tmp_path / "a.csv").text()


def test_of_two_columns_of_labels_the_user_says_which_is_the_model_s(truth, said, right, tmp_path):
    truth.assign(resnet=said).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match="both 'label' and 'resnet'") as raised:
        value_of(tmp_path / "a.csv")
    (tmp_path / "a.yaml").write_text(str(raised.value).split("\n", 1)[1].replace("ITS_COLUMN", "resnet"))
    assert value_of(tmp_path / "a.yaml") == right
    truth.assign(label=said, true_label=truth.label, second_label="fox").to_csv(tmp_path / "a.csv")
    assert value_of(tmp_path / "a.csv") == right


def test_of_several_rows_for_an_image_the_most_confident_counts(truth, said, right, tmp_path):
    rows = pd.concat([truth.assign(conf="0,3"), truth.assign(label=said, conf="0,8"), truth.assign(conf=0.1)])
    rows.rename(columns={"path": "relative_path"}).assign(absolute_path="C:/a").to_csv(tmp_path / "a.csv")
    assert value_of(tmp_path / "a.csv") == right


def test_labels_that_tie_count_as_wrong_and_are_named(truth, tmp_path):
    pd.concat([truth, truth[:1].assign(label="fox")]).assign(score=0.9).to_csv(tmp_path / "a.csv")
    (found,) = score_files([tmp_path / "a.csv"], tmp_path / "truth.csv").as_json()
    assert found["unmatched_labels"] == {"fox / red deer": 1}


def test_megadetector_s_classifications(truth, said, right, tmp_path):
    def box(conf, *classes):
        return {"category": "1", "conf": conf, "bbox": [0, 0, 1, 1], "classifications": classes}

    def boxes(label):
        ours, other = ("1", "2") if label == "fox" else ("2", "1")
        sure = [box(0.4, [other, 0.99]), box(0.8, [other, 0.2], [ours, 0.7])]
        return [box(0.05, ["1", 0.9]), *sure * (label != "empty")]

    images = [
        {"file": path, "detections": boxes(label)} for path, label in zip(truth.path, said, strict=True)
    ]
    content = {"images": images, "classification_categories": {"1": "fox", "2": "Red deer"}}
    (tmp_path / "a.json").write_text(json.dumps(content))
    assert value_of(tmp_path / "a.json") == right


def test_a_species_is_the_same_by_its_common_and_its_scientific_name(truth, said, right, tmp_path):
    latin = {"red deer": "Cervus elaphus", "fox": "Vulpes vulpes"}
    taxa = {
        "red deer": "1;m;a;c;cervus;elaphus;elk",
        "fox": "2;m;c;c;vulpes;vulpes;red fox",
        "empty": "3;;;;;;blank",
    }
    truth.assign(label=said.map(taxa)).to_csv(tmp_path / "taxa.csv")
    truth.assign(label=said.replace(latin)).to_csv(tmp_path / "latin.csv")
    truth.assign(scientific_name=truth.label.map(latin)).to_csv(tmp_path / "truth.csv")
    assert value_of(tmp_path / "taxa.csv") == right and value_of(tmp_path / "latin.csv") == right
    truth.assign(label=truth.label.replace(latin)).to_csv(tmp_path / "truth.csv")
    assert value_of(tmp_path / "taxa.csv") == right


def test_true_labels_are_read_and_warned_of_as_the_check_does(truth, said, tmp_path):
    counts = pd.get_dummies(truth.label).astype(int) * [1, 1, 3]
    counts.loc[0, "fox"] = 1
    pd.concat([truth[["path", "domain"]], counts], axis=1).to_csv(tmp_path / "truth.csv", index=False)
    (found,), checked = scored(tmp_path, truth.assign(label=said)), check(tmp_path / "truth.csv").as_json()
    assert found["value"] == pytest.approx(f1_score(truth.label[1:], said[1:], average="macro"))
    assert found["warnings"][0] == "Images left out, with several labels (1): cam0/0.jpg."
    assert found["warnings"][0] in checked["warnings"] and found["columns"][:1] == checked["columns"]
