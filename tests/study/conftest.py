from types import SimpleNamespace

import pytest
from small_runs import small


@pytest.fixture
def slices(monkeypatch):
    """A study in this process gets a few dozen images of each simulator, in place of thousands."""
    monkeypatch.setattr("tdlib.study.plan.load_dataset", lambda name, data: small(name))


@pytest.fixture
def no_page(monkeypatch):
    """Drawing the page takes longer than a small study's runs. Its records are still written."""

    def draw_report(folders):
        return SimpleNamespace(path=folders[0].path / "report.html", summary="")

    monkeypatch.setattr("tdlib.study.replicate.draw_report", draw_report)
    monkeypatch.setattr("tdlib.study.survey.save_picture", lambda *_: None)
    monkeypatch.setattr("tdlib.study.survey.sheet", lambda *_, **__: None)
