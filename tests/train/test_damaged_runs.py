"""Training replaces and deletes only what it wrote and can make again."""

import shutil
from pathlib import Path

import pytest
from small_runs import files, run

from tdlib.errors import InputError
from tdlib.record import Run

BRIEF = {"steps": 2, "evaluations": 1}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run(tmp_path_factory.mktemp("runs"), **BRIEF)


@pytest.fixture
def copy(finished, tmp_path):
    return Run(shutil.copytree(finished.folder, tmp_path / finished.folder.name))


@pytest.mark.parametrize(
    "saved", [lambda text: text.replace(b"\r\n", b"\n"), lambda text: b"\xef\xbb\xbf" + text.rstrip()]
)
def test_tables_that_were_saved_with_other_line_ends_are_whole(saved, copy, tmp_path):
    for path in (copy.log_path, copy.predictions_path(2)):
        path.write_bytes(saved(path.read_bytes()))
    before = files(copy)
    assert files(run(tmp_path, **BRIEF)) == before


@pytest.mark.parametrize("name", ["log.csv", "predictions/step-2.csv", "run.json"])
def test_a_damaged_run_trains_again_and_what_it_held_is_kept(name, copy, finished, tmp_path, capsys):
    (copy.folder / name).write_bytes((copy.folder / name).read_bytes()[:-40])
    before = files(copy)
    after = files(run(tmp_path, **BRIEF))
    assert after == files(finished) | {f"damaged-1/{n}": before[n] for n in before if n != "examples.jpg"}
    assert "damaged-1" in capsys.readouterr().err


def test_a_record_that_cannot_be_read_just_now_is_not_taken_for_damage(copy, tmp_path, monkeypatch):
    before, read = files(copy), Path.read_bytes

    def busy(path):
        if path == copy.metadata_path:
            raise OSError(116, "Stale file handle")
        return read(path)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Stale file handle"):
        patch.setattr(Path, "read_bytes", busy)
        run(tmp_path, **BRIEF)
    assert files(copy) == before


def test_a_users_files_in_a_runs_folder_stay(finished, tmp_path):
    theirs = ["weights/step-1-best.safetensors", "weights/step-99.safetensors", "plots/loss-step-1.png"]
    for path in (tmp_path / finished.folder.name / name for name in theirs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    done = run(tmp_path, **BRIEF)
    assert files(done) == files(finished) | dict.fromkeys(theirs, b"mine")


def test_a_teacher_whose_weights_were_deleted_keeps_its_record(copy, finished, tmp_path):
    shutil.rmtree(copy.folder / "weights")
    before = files(copy)
    assert run(tmp_path, "noisy_student", **BRIEF).compute[0]["run"] == copy.folder.name
    assert files(copy) == before and files(Run(tmp_path / "retrained" / copy.folder.name)) == files(finished)
