"""A study's folder, and `study.json`, its list of runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tdlib.errors import Damaged, InputError
from tdlib.files import read_json, read_table, write_json, write_table
from tdlib.ledger import Ledger
from tdlib.methods import Method
from tdlib.record import Run

FORMAT = 2
DEFAULT_VARIANT = "default"
FACTS = ("kind", "evidence", "metric", "classes", "about", "resampled_by")
"""What it records of each dataset."""


def method_facts(method: Method) -> dict[str, Any]:
    """What a report needs of a user's own method, so that it never imports their code."""
    return {"control": method.control, "at_evaluation": method.at_evaluation, "needs": method.needs}


class Entry(NamedTuple):
    run: str
    """The name of its folder in `runs/`."""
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
        return read_json(self.path / "study.json", FORMAT)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.path)

    @property
    def entries(self) -> list[Entry]:
        return [Entry(**entry) for entry in self.about["runs"]]

    @property
    def runs_path(self) -> Path:
        """`runs/`; or the folder itself, where `train` was told to put its runs there."""
        loose = not (self.path / "runs").is_dir() and any(self.path.glob("*/run.json"))
        return self.path if loose else self.path / "runs"

    def run(self, name: str) -> Run:
        return Run(self.runs_path / name)

    def final_run(self, name: str) -> Run:
        return Run(self.path / "final" / name)

    def write_record(self, name: str, table: pd.DataFrame) -> None:
        """Its count of rows is kept too, since a table that is cut at the end of a line still reads."""
        counts = self._row_counts()
        write_json(self._rows_path, {key: count for key, count in counts.items() if key != name})
        write_table(self.record_path(name), table)
        write_json(self._rows_path, counts | {name: len(table)})

    def read_record(self, name: str) -> pd.DataFrame:
        table = read_table(path := self.record_path(name))
        written = (
            read_json(self._rows_path, FORMAT).get(name, len(table))
            if self._rows_path.exists()
            else len(table)
        )
        if len(table) != written:
            raise Damaged(f"{path} has {len(table):,} rows of the {written:,} that were written.")
        return table

    @property
    def _rows_path(self) -> Path:
        return self.path / "records" / "rows.json"

    def _row_counts(self) -> dict[str, int]:
        try:
            return read_json(self._rows_path, FORMAT)
        except Damaged:
            return {"format": FORMAT}

    def record_path(self, name: str) -> Path:
        if name == "results":
            return self.path / "results.csv"
        return (
            self.path
            / "records"
            / (f"{name}.csv.gz" if name in ("confusion", "curves", "held_out") else f"{name}.csv")
        )

    def picture_path(self, name: str) -> Path:
        return self.path / "pictures" / f"{name}.png"

    def finished(self) -> list[tuple[Entry, Run]]:
        """The runs that count: each trained to its end, and its notebook did not fail."""
        runs = [(entry, self.run(entry.run)) for entry in self.entries]
        if damage := [each for _, run in runs if (each := run.corruption)]:
            raise Damaged(
                f"{' '.join(damage[:5])} Copy it again, or run the study again to train that run anew."
            )
        return [(entry, run) for entry, run in runs if run.finished and not run.failed_path.exists()]

    def write(self, entries: list[Entry], **about: Any) -> None:
        runs = [entry._asdict() for entry in entries]
        write_json(self.path / "study.json", {"format": FORMAT, **about, "runs": runs})

    def amend(self, **about: Any) -> None:
        write_json(self.path / "study.json", self.about | about)
