"""The published studies, as the generated pages read them: from their tables, with nothing computed anew."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.analyse import claims
from tdlib.analyse.intervals import Interval
from tdlib.course.evidence import PUBLISHED
from tdlib.files import read_table
from tdlib.folder import StudyFolder
from tdlib.kinds import KINDS
from tdlib.methods import METHODS, REFERENCE
from tdlib.metrics import TITLES

ROOT = Path(__file__).parents[1]
SHORT_FORMS = ("quick", "real")
"""They repeat other studies with less training, so no verdict is taken from them."""
EVIDENCE = {"wilds": "WILDS", "real-sample": "real sample", "simulated": "simulated"}
"""From the strongest down."""


@dataclass(frozen=True)
class Result:
    """What one published study found on one dataset."""

    study: str
    dataset: str

    @property
    def path(self) -> Path:
        return PUBLISHED / self.study

    @cached_property
    def about(self) -> dict[str, Any]:
        return StudyFolder(self.path).about

    @property
    def kind(self) -> str:
        return self.about["datasets"][self.dataset]["kind"]

    @property
    def evidence(self) -> str:
        return self.about["datasets"][self.dataset]["evidence"]

    @property
    def name(self) -> str:
        return self.dataset if len(self.about["datasets"]) > 1 else self.study

    @property
    def method(self) -> str:
        """The one that it asks about: the params file's own, or else the targeted augmentation."""
        return next(iter(self.about["methods"]), KINDS[self.kind].targeted)

    @cached_property
    def runs(self) -> pd.DataFrame:
        return self._rows("records/runs.csv")

    @cached_property
    def trials(self) -> pd.DataFrame:
        return StudyFolder(self.path).trials.query("dataset == @self.dataset")

    @cached_property
    def claims(self) -> pd.DataFrame:
        return claims.readable(self._rows("claims.csv")).set_index("claim")

    @cached_property
    def gains(self) -> pd.DataFrame:
        """Of each method's first variant, on OOD test."""
        table = self._rows("tables/differences.csv").query("split == 'test'")
        table = table.astype({"beside": object}).fillna({"beside": ""})
        return table.drop_duplicates(["method", "against"]).set_index(["method", "against"])

    @property
    def others(self) -> list[str]:
        """The methods that are compared with ERM."""
        return [method for method, against in self.gains.index if against == REFERENCE != method]

    @property
    def places(self) -> str:
        """Such as `12 hospitals`."""
        count = self._rows("tables/by_domain.csv").domain.nunique()
        return f"{count} {KINDS[self.kind].domain_noun.removesuffix('s' * (count == 1))}"

    @property
    def measure(self) -> str:
        """Such as `macro-F1, 5 seeds`."""
        seeds = self.runs.seed[self.runs.method == self.method].nunique()
        return f"{TITLES[self.about['datasets'][self.dataset]['metric']]}, {seeds} seeds"

    @property
    def training(self) -> str:
        settings = json.loads(self.runs.settings[self.runs.method == REFERENCE].iloc[0])
        return "frozen" if settings["probe"] else "fine-tuned" if settings["pretrained"] else "from scratch"

    def gain(self, method: str, against: str = REFERENCE) -> Interval:
        return Interval(*self.gains.loc[(method, against), ["estimate", "low", "high"]])

    def control(self, method: str) -> str:
        named = METHODS[method].control if method in METHODS else self.about["methods"][method]["control"]
        return named or REFERENCE

    def link(self, text: str, anchor: str, page: str = "report", start: str = "../") -> str:
        """To a part of its report, or of its page of runs. `start` leads from the page to the root."""
        text, folder = text.replace("[", r"\[").replace("]", r"\]"), self.path.relative_to(ROOT).as_posix()
        return f"[{text}]({start}{folder}/{page}.html#{'-'.join(filter(None, [self.dataset, anchor]))})"

    def _rows(self, name: str) -> pd.DataFrame:
        return (table := read_table(self.path / name))[table.dataset == self.dataset]


@cache
def results() -> list[Result]:
    """All but those of the short forms, with the strongest evidence first."""
    folders = [path.parent for path in sorted(PUBLISHED.glob("*/study.json"))]
    found = [
        Result(folder.name, dataset)
        for folder in folders
        if folder.name not in SHORT_FORMS
        for dataset in StudyFolder(folder).about["datasets"]
    ]
    return sorted(found, key=lambda each: (list(EVIDENCE).index(each.evidence), bool(each.about["methods"])))


def title(method: str) -> str:
    return METHODS[method].title if method in METHODS else f"`{method}`"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
