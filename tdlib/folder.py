"""A study's folder, and `study.json`, its list of runs."""

import filecmp
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tdlib import migrate
from tdlib.errors import Damaged, InputError
from tdlib.files import read_table
from tdlib.ledger import Ledger
from tdlib.methods import Method
from tdlib.record import Run

DEFAULT_VARIANT = "default"
VARIANT_KEY = ["dataset", "method", "variant"]
OUTPUTS = (
    "study.json",
    "results.csv",
    "claims.csv",
    "tuning.csv",
    "splits.csv",
    "report.html",
    "runs.html",
    "records/*",
)
"""The files that make a study's report, and are enough to make it again."""
_PACKED = ("confusion", "curves", "held_out")


def method_facts(method: Method) -> dict[str, Any]:
    """What a report needs of a custom method, so that it never imports the user's code."""
    return {"control": method.control, "at_evaluation": method.at_evaluation, "needs": method.needs}


class RunRow(NamedTuple):
    run: str
    """The name of its folder."""
    dataset: str
    method: str
    variant: str
    seed: int
    fold: int
    folds: int
    select: str | None
    """The rule that the study reports."""


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def about(self) -> dict[str, Any]:
        if not (self.path / "study.json").is_file():
            raise InputError(f"{self.path} is not a study's folder: it has no study.json.")
        return migrate.read("study", self.path / "study.json")

    @property
    def about_if_any(self) -> dict[str, Any]:
        """For a study that is about to write it: nothing, if it is absent or damaged."""
        with suppress(Damaged):
            return self.about if (self.path / "study.json").is_file() else {}
        return {}

    @property
    def entries(self) -> list[RunRow]:
        return [RunRow(**row) for row in self.about["runs"]]

    @property
    def ledger(self) -> Ledger:
        only_tuned = ["tuning.csv"] if (self.path / "tuning").is_dir() else []
        return Ledger(self.path, self.about_if_any.get("inherited", only_tuned))

    @property
    def outputs(self) -> list[Path]:
        return [path for pattern in OUTPUTS for path in sorted(self.path.glob(pattern))]

    @property
    def runs_path(self) -> Path:
        """`runs/`; or the folder itself, where `train` was told to put its runs there."""
        loose = not (self.path / "runs").is_dir() and any(self.path.glob("*/run.json"))
        return self.path if loose else self.path / "runs"

    @property
    def run_places(self) -> list[Path]:
        """Where its runs lie. Earlier formats kept the trials apart."""
        return [self.runs_path, *self.path.glob("tuning/")]

    @property
    def final_path(self) -> Path:
        return self.path / "final"

    @property
    def store_path(self) -> Path:
        return self.path / "store"

    def run(self, name: str) -> Run:
        runs = [Run(place / name) for place in self.run_places]
        return next((run for run in runs if run.metadata_path.exists()), runs[0])

    def final_run(self, name: str) -> Run:
        return Run(self.final_path / name)

    def finished(self) -> list[tuple[RunRow, Run]]:
        """The runs that count: each trained to its end, and its notebook did not fail."""
        runs = [(row, self.run(row.run)) for row in self.entries]
        if damage := [each for _, run in runs if (each := run.corruption)]:
            raise Damaged(
                f"{' '.join(damage[:5])} Copy it again, or run the study again to train that run anew."
            )
        return [(row, run) for row, run in runs if run.finished and not run.failed_path.exists()]

    @property
    def recorded(self) -> set[str]:
        """The runs whose results its records hold, whether or not their folders are still there."""
        with suppress(Damaged):
            return set(self.read_record("runs").query("finished").run)
        return set()

    @property
    def trials(self) -> pd.DataFrame:
        """`tuning.csv`, if tdlib wrote one here."""
        ours = (path := self.record_path("tuning")).exists() and self.ledger.wrote(path)
        return read_table(path) if ours else pd.DataFrame(columns=[*VARIANT_KEY, "run", "status"])

    def was_tuned(self, dataset: str, method: str, variant: str) -> bool:
        """Whether a search for this variant was ever begun here."""
        listed = self.trials[VARIANT_KEY].eq([dataset, method, variant]).all(axis=1).any()
        return bool(listed) or any(self.path.glob(f"tuning/{dataset}-{method}-seed*"))

    def record_path(self, name: str) -> Path:
        if name in ("results", "tuning", "splits"):
            return self.path / f"{name}.csv"
        return self.path / "records" / (f"{name}.csv.gz" if name in _PACKED else f"{name}.csv")

    def picture_path(self, name: str) -> Path:
        return self.path / "pictures" / f"{name}.png"

    def write_record(self, name: str, table: pd.DataFrame) -> None:
        self.ledger.write(self.record_path(name), table, "aside")

    def read_record(self, name: str) -> pd.DataFrame:
        """A table that is cut at the end of a line still reads, so it is checked too."""
        table, ledger = read_table(path := self.record_path(name)), self.ledger
        counted = {} if (self.path / ledger.name).exists() else self.about_if_any.get("rows", {})
        if (ledger.wrote(path) and not ledger.owns(path)) or counted.get(name, len(table)) != len(table):
            raise Damaged(f"{path} was cut short or edited since it was written. Copy it again.")
        return migrate.migrate(name, table)

    def write(self, rows: list[RunRow], /, **about: Any) -> None:
        about = {key: about[key] for key in about if key not in ("format", "runs", "inherited", "rows")}
        content = {"format": migrate.FORMAT, **about, "runs": [row._asdict() for row in rows]}
        self.ledger.write(self.path / "study.json", json.dumps(content, indent=1) + "\n", "aside")

    def amend(self, **about: Any) -> None:
        self.write(self.entries, **self.about | about)

    def keep_a_copy(self) -> Path:
        """Of the report and the records, as a study's folder of its own within `earlier/`."""
        results = [path.name for path in self.outputs if path.name in ("study.json", "results.csv")]
        for copy in (self.path / "earlier" / str(number) for number in count(1)):
            if not copy.exists():
                break
            if filecmp.cmpfiles(self.path, copy, results, shallow=False)[0] == results:
                return copy
        for path in [*self.path.glob(self.ledger.name), *reversed(self.outputs)]:  # study.json comes last.
            (target := copy / path.relative_to(self.path)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
        return copy
