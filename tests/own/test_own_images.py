"""Images of no special kind: the user's word for a domain, and the choice of the main metric."""

import pytest
from own_surveys import survey, write_csv
from small_runs import run

from tdlib.data import load_dataset
from tdlib.errors import InputError
from tdlib.own.names import as_word, plural
from tdlib.selection import select
from tdlib.study.params import read_study
from tdlib.study.plan import Plan


@pytest.fixture(scope="module")
def farms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("farms")
    rows = survey(folder, domains=5, labels=("ripe", "rotten", "green"), each=3)
    write_csv(
        folder / "fruit.csv",
        [{"path": r["path"], "label": r["label"], "FarmID": r["domain"].replace("cam", "f")} for r in rows],
    )
    (folder / "fruit.yaml").write_text("source: fruit.csv\ncolumns: {domain: FarmID}\n")
    return folder / "fruit.yaml"


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ("site_id", "sites"),
        ("Factory", "factories"),
        ("ScannerName", "scanners"),
        ("dye batch", "dye batches"),
    ],
)
def test_a_columns_name_becomes_a_word(column, words):
    assert plural(as_word(column)) == words


def test_the_word_is_the_columns_unless_a_description_gives_one(farms):
    def noun(lines, dataset="images"):
        (path := farms.with_name("other.yaml")).write_text(farms.read_text() + lines)
        return load_dataset(dataset, path).noun

    assert noun("") == ("farm", "farms")
    assert noun("domain_word: orchard") == ("orchard", "orchards")
    assert noun("domain_word: [Hof, Höfe]") == ("Hof", "Höfe")
    assert noun("", "histology") is None
    with pytest.raises(InputError, match="domain_word"):
        noun("domain_word: <b>")


def test_another_metric_selects_anew_and_trains_nothing_again(farms, tmp_path):
    study = {"datasets": ["images"], "methods": ["erm"], "seeds": 1, "folds": 1}

    def planned(metric):
        plan = Plan(read_study(study, overrides={"metric": metric}), tmp_path, farms)
        task = plan.tasks()[0]
        return task.name, task.row.select, plan.fold(task.settings).facts["metric"]

    name, *usual = planned(None)
    assert usual == ["val:macro_f1", "macro_f1"]
    assert planned("accuracy") == (name, "val:accuracy", "accuracy")
    with pytest.raises(InputError, match="needs a `region`"):
        planned("worst-region accuracy")
    with pytest.raises(InputError, match="compared by one `metric`"):
        read_study(study | {"methods": {"erm": {"metric": "accuracy"}, "flip": {}}})


def test_the_metric_has_no_say_in_which_checkpoint_teaches_a_student(tmp_path):
    """It is not in the student's name."""
    teacher = run(tmp_path, metric="accuracy")
    log = teacher.log.assign(value=lambda log: log.step.where(log.metric == "accuracy", -log.step))
    vars(teacher)["selected_steps"] = steps = select(log)
    assert teacher.rule() == "val:accuracy" and steps["val:accuracy"] != steps["val:macro_f1"]
    assert teacher.init_checkpoint == teacher.weights_path(steps["val:macro_f1"])
