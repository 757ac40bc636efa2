import re
import tomllib
from pathlib import Path

import pytest
import settings_page
import speed_page
import yaml

from tdlib.analyse.claims import CLAIMS
from tdlib.data.sources import dataset_names
from tdlib.methods import METHODS
from tdlib.settings import Settings
from tdlib.study.params import read_study

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_tables_of_settings_are_those_of_the_code():
    assert page("docs/settings.md") == settings_page.rewritten(), "Run python scripts/settings_page.py"


def test_the_tables_of_speed_are_the_benchmarks_output():
    assert page("docs/cost.md") == speed_page.rewritten(), "Run python scripts/speed_page.py"


def test_the_manual_names_every_setting_method_dataset_study_and_claim():
    expected = {
        "docs/settings.md": [*Settings.model_fields, *METHODS, *dataset_names()],
        "docs/studies.md": [path.stem for path in ROOT.glob("params/*.yaml")],
        "docs/evidence.md": CLAIMS,
    }
    assert [name for path, names in expected.items() for name in names if f"`{name}`" not in page(path)] == []


def test_the_readme_lists_every_page_of_the_manual():
    listed = re.findall(r"^\| \[.*?]\(docs/(.*?)\)", page("README.md").partition("## The manual")[2], re.M)
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("docs/*.md"))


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
    assert (
        "mine" in printed and "sim-hospitals-stain_jitter-" in printed and "sim-hospitals-darken-" in printed
    )
    Path("mine.yaml").write_text(example("docs/studies.md", "yaml"))
    found = [(each.variant.name, each.seeds) for each in read_study("mine.yaml").configs]
    assert found == [("default", 10), ("weak", 5), ("strong", 5)]


def test_conda_and_pip_ask_for_the_same_libraries():
    conda = {str(each) for each in yaml.safe_load(page("environment.yml"))["dependencies"]}
    conda = {each.replace("pytorch", "torch").replace("-base", "") for each in conda}
    pip = tomllib.loads(page("pyproject.toml"))["project"]["dependencies"]
    assert {re.sub(r"\[.*]", "", each) for each in pip} <= conda
