"""We replace only what we wrote, that is unchanged since, and that can be made again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdlib.files import read_table
from tdlib.ledger import Ledger, NotOurs


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "out")


@pytest.fixture
def path(ledger):
    return ledger.write(ledger.folder / "tables" / "a.csv", "x\r\n1\r\n2\r\n")


def contents(folder):
    return {each.name: each.read_text() for each in folder.iterdir()}


def test_our_own_file_is_replaced_and_removed(ledger, path):
    assert ledger.write(path, pd.DataFrame({"method": ["=x"]})) == path
    assert read_table(path).method.tolist() == ["=x"] and "'=x" in path.read_text()
    assert ledger.remove(path) and not list(path.parent.iterdir())


@pytest.mark.parametrize(("name", "why"), [("a.csv", "has changed since"), ("b.csv", "is not tdlib's")])
def test_any_other_file_is_kept(ledger, path, name, why):
    (theirs := path.with_name(name)).write_text("x\n1\n")
    for attempt in (lambda: ledger.check([theirs]), lambda: ledger.write(theirs, "new")):
        with pytest.raises(NotOurs, match=f"{name} {why}"):
            attempt()
    assert not ledger.remove(theirs) and theirs.read_text() == "x\n1\n"


def test_beside_reuses_its_own_second_file_and_says_so(ledger, path, capsys):
    path.write_text("edited")
    for text in ("old", "new"):
        assert ledger.write(path, text, "beside").name == "a-2.csv"
    assert "a-2.csv" in capsys.readouterr().err
    ledger.write(path, "newest", "beside", irreplaceable=True)
    assert contents(path.parent) == {"a.csv": "edited", "a-2.csv": "new", "a-3.csv": "newest"}


def test_aside_keeps_every_edit(ledger, path):
    for text in ("one", "two"):
        path.write_text(text)
        ledger.write(path, "ours", "aside")
    assert contents(path.parent) == {"a.csv": "ours", "a-kept.csv": "one", "a-kept-2.csv": "two"}


def test_what_cannot_be_made_again_is_kept_unless_nothing_would_change(ledger, path):
    assert ledger.write(path, path.read_bytes(), irreplaceable=True) == path
    with pytest.raises(NotOurs, match="cannot be made again"):
        ledger.write(path, "new", irreplaceable=True)


@pytest.mark.parametrize("saved", [b"x\n1\n2\n", b"x\n1\n2", b"\xef\xbb\xbfx\r\n1\r\n2\r\n"])
def test_a_copy_through_git_or_an_editor_is_still_ours(ledger, path, saved, tmp_path):
    copy = Ledger(shutil.copytree(ledger.folder, tmp_path / "copy"))
    (listing := copy.folder / copy.name).write_bytes(listing.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    (path := copy.folder / "tables" / "a.csv").write_bytes(saved)
    assert copy.owns(path)


def test_line_ends_do_count_in_a_file_that_is_not_text(ledger):
    (path := ledger.write(ledger.folder / "a.npy", b"\r\n")).write_bytes(b"\n")
    assert not ledger.owns(path)


def test_a_kill_before_the_file_moves_or_within_the_ledgers_line_loses_nothing(ledger, path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", killed)
        ledger.write(path, "second")
    (listing := ledger.folder / ledger.name).write_bytes(listing.read_bytes()[:-30])
    assert ledger.owns(path) and ledger.owns(ledger.write(path, "third"))


def test_an_earlier_formats_files_are_ours_until_they_change(tmp_path):
    for name in ("a.csv", "b.csv", "notes.txt"):
        (tmp_path / name).write_text("old")
    ledger = Ledger(tmp_path, inherited=["*.csv"])
    assert [ledger.owns(each) for each in sorted(tmp_path.iterdir())] == [True, True, False]
    ledger.write(tmp_path / "a.csv", "new")
    assert Ledger(tmp_path).owns(tmp_path / "b.csv")
    (tmp_path / "b.csv").write_text("edited")
    assert not ledger.owns(tmp_path / "b.csv")


@given(st.lists(st.tuples(st.sampled_from(["edit", "beside", "aside", "remove"]), st.booleans()), max_size=8))
def test_no_order_of_writes_loses_an_edit(tmp_path_factory, steps):
    ledger, edits = Ledger(tmp_path_factory.mktemp("any")), set()
    for number, (what, second) in enumerate(steps):
        path = ledger.folder / ("a-2.csv" if second else "a.csv")
        if what == "edit":
            edits -= {path.read_text()} if path.exists() else set()
            path.write_text(f"edit {number}")
            edits.add(f"edit {number}")
        elif what == "remove":
            ledger.remove(path)
        else:
            assert ledger.write(path, f"ours {number}", what).read_text() == f"ours {number}"
    assert edits <= set(contents(ledger.folder).values())
