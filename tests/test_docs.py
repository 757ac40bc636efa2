import re
import tomllib
from pathlib import Path

import pytest
import yaml

from tdlib.analyse.claims import CLAIMS
from tdlib.data.sources import SOURCES
from tdlib.methods import METHODS
from tdlib.settings import Settings
from tdlib.study.params import read_study

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def rows(name):
    """A page's table rows, by each name in their first cell."""
    found = [line.split("|")[1:] for line in page(name).splitlines() if line.startswith("|")]
    return [(key, "|".join(cells)) for cells in found for key in re.findall("`(.*?)`", cells[0])]


def test_the_manual_has_a_true_row_for_every_setting_method_study_and_claim():
    expected = {
        "docs/settings.md": [
            *((name, field.description) for name, field in Settings.model_fields.items()),
            *((name, f"/{method.notebook}.ipynb") for name, method in METHODS.items()),
        ],
        "docs/studies.md": [(path.stem, "") for path in ROOT.glob("params/*.yaml")],
        "docs/evidence.md": [(name, "") for name in CLAIMS],
    }
    missing = [
        (path, name)
        for path, wanted in expected.items()
        for name, words in wanted
        if not any(key == name and words in row for key, row in rows(path))
    ]
    assert missing == []
    assert [name for name in SOURCES if f"`{name}`" not in page("docs/settings.md")] == []


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!http)([^)#]+)", page(path))
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page("docs/library.md"), re.DOTALL)
    # The loops that are left out need a user's images, and tests/own runs them.
    exec("\n".join(block for block in blocks if "optimizer" not in block), {"__name__": "__main__"})
    assert example("docs/library.md", "yaml") == page("examples/posterise.yaml")
    printed = capsys.readouterr().out
    assert "macro_f1" in printed and "mine" in printed
    Path("mine.yaml").write_text(example("docs/studies.md", "yaml"))
    found = [(each.variant.name, each.seeds) for each in read_study("mine.yaml").configs]
    assert found == [("default", 10), ("weak", 5), ("strong", 5)]


def test_conda_and_pip_ask_for_the_same_libraries():
    conda = {str(each) for each in yaml.safe_load(page("environment.yml"))["dependencies"]}
    conda = {each.replace("pytorch", "torch").replace("-base", "") for each in conda}
    pip = tomllib.loads(page("pyproject.toml"))["project"]["dependencies"]
    assert {re.sub(r"\[.*]", "", each) for each in pip} <= conda
