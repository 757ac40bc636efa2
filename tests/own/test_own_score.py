import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from tdlib.cli import app
from tdlib.errors import InputError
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
    said.loc[5, "path"] = "5.jpg"  # Every camera has one.
    (found,) = scored(tmp_path, said, metric="accuracy")
    assert found["unmatched_labels"] == {"wolf": 3} and found["unmatched_paths"] == ["5.jpg"]
    assert found["unpredicted"] == ["cam0/0.jpg", "cam0/1.jpg", "cam0/5.jpg"]
    assert (found["images"], found["value"]) == (237, pytest.approx(234 / 237))
    assert scored(tmp_path, guesses(truth, 0.4, 0)[:20])[0]["low"] is None


def test_predictions_that_cannot_be_scored_are_refused(truth, tmp_path):
    with pytest.raises(InputError, match="No path of"):
        scored(tmp_path, truth.assign(path=truth.path + ".png"))
    with pytest.raises(InputError, match="two labels"):
        scored(tmp_path, pd.concat([truth, truth[:1].assign(label="fox")]))
