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


def test_the_manual_lists_every_setting_method_dataset_study_and_claim():
    settings, studies = page("docs/settings.md"), page("docs/studies.md")
    assert [name for name, field in Settings.model_fields.items() if field.description not in settings] == []
    assert [name for name in [*METHODS, *SOURCES] if f"`{name}`" not in settings] == []
    names = [*CLAIMS, *(path.stem for path in ROOT.glob("params/*.yaml"))]
    assert [name for name in names if f"`{name}`" not in studies] == []


@pytest.mark.parametrize("path", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!http)([^)#]+)", page(path))
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", page("docs/library.md"), re.DOTALL)),
        {"__name__": "__main__"},
    )
    assert example("docs/library.md", "yaml") == page("examples/posterise.yaml")
    printed = capsys.readouterr().out
    assert "macro_f1" in printed and "mine" in printed
    Path("mine.yaml").write_text(example("docs/studies.md", "yaml"))
    arms = read_study("mine.yaml").arms
    assert [(arm.variant, arm.seeds) for arm in arms] == [("default", 10), ("weak", 5), ("strong", 5)]


def test_conda_and_pip_ask_for_the_same_libraries():
    conda = {str(each) for each in yaml.safe_load(page("environment.yml"))["dependencies"]}
    conda = {each.replace("pytorch", "torch").replace("-base", "") for each in conda}
    assert set(tomllib.loads(page("pyproject.toml"))["project"]["dependencies"]) <= conda
