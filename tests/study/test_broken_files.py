"""Data that changes during a study, files that are cut short, and writes that fail."""

import resource
import shutil
from pathlib import Path

import pytest
from own_surveys import picture, survey, write_csv
from small_runs import files, run

from tdlib.errors import InputError, WriteError
from tdlib.files import read_yaml
from tdlib.own.predict import predict_files
from tdlib.report import write_report
from tdlib.study import execution, run_study
from tdlib.train.loop import Trainer
from tdlib.train.recorder import Diverged

STUDY = {"datasets": ["histology"], "methods": ["erm"], "seeds": 1, "steps": 2, "size": 16, "refit": False}
STUDY |= {"evaluations": 1, "folds": 2}


def cut(path):
    """At the end of a line, if it is text."""
    content = path.read_bytes()
    path.write_bytes(
        b"".join(content.splitlines(True)[:-2]) if path.suffix == ".csv" else content[: len(content) // 2]
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole")
    run_study(STUDY, data=write_csv(root / "survey.csv", survey(root, 6)), out=root / "out")
    return root


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished / "out", tmp_path / "out")


@pytest.mark.parametrize(
    "pattern",
    [
        "runs/*/log.csv",
        "runs/*/predictions/*",
        "runs/*/weights/*",
        "runs/*/logits/*",
        "runs/*/run.json",
        "study.json",
        "records/census.csv",
        "pictures/*-domains.png",
    ],
)
def test_report_names_a_file_that_was_cut(out, pattern):
    cut(path := next(out.glob(pattern)))
    with pytest.raises(InputError) as refusal:
        write_report(out)
    assert str(path) in str(refusal.value)


@pytest.mark.parametrize("name", ["results.csv", "records/confusion.csv.gz", "records/runs.csv"])
def test_so_it_does_in_a_study_that_has_only_its_records(out, name):
    shutil.rmtree(out / "runs")
    cut(out / name)
    with pytest.raises(InputError, match=name):
        write_report(out)


@pytest.mark.parametrize("pattern", ["log.csv", "predictions/*", "weights/*"])
def test_and_in_format_1(tmp_path, pattern):
    study = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "study")
    path = next(study.glob(f"runs/*/{pattern}"))
    cut(path)
    cut(path)
    with pytest.raises(InputError, match=path.name):
        write_report(study)


def test_running_the_study_again_mends_everything(finished, out, no_page):
    first, second = sorted(out.glob("runs/*"))
    damaged = [
        next(first.glob("weights/*")),
        second / "run.json",
        next(out.glob("store/*.npy")),
        out / "study.json",
    ]
    for path in [*damaged, out / "results.csv", out / "records" / "runs.csv"]:
        cut(path)
    run_study(STUDY, data=finished / "survey.csv", out=out)
    for path in [*damaged, out / "results.csv"]:
        assert path.read_bytes() == (finished / "out" / path.relative_to(out)).read_bytes()
    assert (out / "results-kept.csv").exists()


def test_a_cut_state_trains_from_the_start(tmp_path, monkeypatch):
    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "step", lambda self, batch, n: step(self, batch, n) if n < 5 else 1 / 0)
        run(tmp_path / "broken")
    cut(next(tmp_path.glob("broken/*/state.pt")))
    assert files(run(tmp_path / "broken")) == files(run(tmp_path / "whole"))


@pytest.mark.parametrize("what", ["label", "image"])
def test_a_study_stops_if_its_data_changes(tmp_path, monkeypatch, what):
    rows, train = survey(tmp_path, 6), execution.train

    def meddling(*arguments):
        if what == "label":
            write_csv(tmp_path / "survey.csv", [rows[0] | {"label": "fox"}, *rows[1:]])
        else:
            picture(tmp_path / rows[0]["path"], 1000)
        return train(*arguments)

    monkeypatch.setattr(execution, "train", meddling)
    with pytest.raises(InputError, match="data of histology changed"):
        run_study(STUDY, data=write_csv(tmp_path / "survey.csv", rows), out=tmp_path / "out")
    assert not (tmp_path / "out" / "report.html").exists() and not list(tmp_path.glob("out/store/*.npy"))


def test_a_failed_write_names_the_file_and_the_cause_and_leaves_nothing(tmp_path):
    run(tmp_path / "warm", steps=1)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, usual[1]))
    try:
        with pytest.raises(WriteError, match=r"Cannot write .*state\.pt: File too large"):
            run(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_store_that_cannot_be_written_gives_way_to_the_files(
    finished, tmp_path, monkeypatch, capsys, no_page
):
    def full(*_):
        raise OSError(122, "Disk quota exceeded")

    monkeypatch.setattr("numpy.lib.format.write_array_header_1_0", full)
    run_study(STUDY, data=finished / "survey.csv", out=tmp_path)
    assert (
        "Disk quota exceeded. Reading from the files" in capsys.readouterr().err
        and (tmp_path / "results.csv").exists()
    )
    assert not list(tmp_path.glob("store/*.npy"))


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"key{n}: 1\n" for n in range(40_000)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
        "&a [*a]",
    ],
    ids=["many keys", "nested aliases", "a loop"],
)
def test_a_huge_params_file_is_refused_by_a_stated_limit(tmp_path, text):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match="which is the limit"):
        read_yaml(tmp_path / "s.yaml")


def test_predict_on_a_diverged_run_advises_a_lower_rate(tmp_path):
    with pytest.raises(Diverged):
        run(tmp_path, lr=1e30, optimizer="sgd")
    with pytest.raises(InputError, match=r"diverged.*lower lr"):
        predict_files(next(tmp_path.iterdir()), next(tmp_path.glob("*/examples.jpg")), tmp_path / "out.csv")
