"""Irie et al.'s questions about checkpoint selection, put to the logs that WILDS's own scripts write."""

import csv
import json
from dataclasses import dataclass
from itertools import pairwise
from math import isfinite, nan
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.errors import InputError, some
from tdlib.table import Table

_MAIN_METRICS = ("acc_worst_region", "F1-macro_all", "acc_avg")
"""FMoW's, iWildCam's and Camelyon17's. The first that a log has is its main metric."""
_LOWER_IS_BETTER = ("mse", "loss")
_ENOUGH_CHARACTERS = 6


@dataclass(frozen=True)
class Audit:
    main_metric: str
    epochs: int
    rules: pd.DataFrame
    """For each rule: its `split` and `metric`, the `epoch` that it picks and whether at `epoch_end`, the
    `score` there, the main metric on `test` there, its `cost` against the best epoch on test, and `r` against
    test over `pairs` epochs."""
    test: pd.DataFrame
    """Every metric on test, by epoch."""
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        tested = self.test.reindex(self.rules.epoch.where(self.rules.epoch_end))
        table = self.rules.assign(test_scores=tested.to_dict("records"))
        rules = json.loads(table.to_json(orient="records", double_precision=15))
        on_val = [rule for rule in rules if rule["split"] == "val"]
        return {
            "selected": {rule["metric"]: rule["epoch"] for rule in on_val},
            "correlation": {rule["metric"]: rule["r"] for rule in on_val},
            "main_metric": self.main_metric,
            "epochs": self.epochs,
            "rules": rules,
            "notes": self.notes,
        }

    def text(self) -> str:
        rows = (
            {"selected by": f"{rule['split']} {rule['metric']}".strip()}
            | {"epoch": "in " * (not rule["epoch_end"]) + str(rule["epoch"])}
            | {key: f"{rule[key]:.4f}".replace("nan", "-") for key in ("score", "test", "cost", "r")}
            | {"pairs": str(rule["pairs"])}
            for rule in self.rules.to_dict("records")
        )
        lines = [
            f"One run, validated at {self.epochs} epochs. The main metric is {self.main_metric}.\n",
            Table.of("", "", rows).text(),
            "\nscore: the rule's own metric at that epoch. test: the main metric on OOD test there.",
            "cost: how far that falls short of the best epoch on test, which no rule can know.",
            "r: Pearson's r of the rule's metric against the same on OOD test, over `pairs` epochs.",
        ]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def audit(log_dir: str | Path) -> Audit:
    """Select by each metric on `val` and on `id_val`, and by the last epoch. The earliest wins a tie."""
    paths = {split: Path(log_dir) / f"{split}_eval.csv" for split in ("val", "id_val", "test")}
    if not paths["val"].is_file():
        raise InputError(f"There is no val_eval.csv in {log_dir}. Give the --log_dir of one WILDS run.")
    notes = [] if paths["test"].is_file() else ["There is no test_eval.csv, so no cost and no r."]
    logs = {split: _read_log(path, notes) for split, path in paths.items() if path.is_file()}
    val = logs["val"]
    if val.empty:
        raise InputError(f"{paths['val']} has no whole row of scores yet.")
    main = next((metric for metric in _MAIN_METRICS if metric in val), val.columns[0])
    test = _at_ends(logs.pop("test", val[:0]))
    if len(test) and len(unshared := val.columns.symmetric_difference(test.columns)):
        notes.append(f"Only one of val_eval.csv and test_eval.csv has scores for {some(list(unshared))}.")
    test = test.reindex(columns=val.columns)

    rules = [
        _rule(split, log[metric], test[metric])
        for split, log in logs.items()
        for metric in log.columns.intersection(val.columns)
    ]
    rules.append({"split": "last", "metric": "", "epoch": val.index[-1], "epoch_end": True, "pairs": 0})
    table = pd.DataFrame(rules)
    tested = table.epoch.where(table.epoch_end)
    table.insert(5, "test", tested.map(test[main]))
    table.insert(6, "cost", _merit(test[main]).max() - tested.map(_merit(test[main])))
    if not table.epoch_end.all():
        notes.append("A checkpoint within an epoch has no score on test, which is scored at epochs' ends.")
    if len(test) and (untested := sorted(set(table.epoch[table.epoch_end & table.test.isna()]))):
        notes.append(f"test_eval.csv has no {main} for the selected epoch {some(list(map(str, untested)))}.")
    return Audit(main, val.index.nunique(), table, test, notes)


def _rule(split: str, scores: pd.Series, on_test: pd.Series) -> dict[str, Any]:
    """Every validation can be selected, but only an epoch's last can be paired with test."""
    best = _merit(scores).argmax()
    pairs = pd.DataFrame({"own": _at_ends(scores), "test": on_test}).dropna()
    return {
        "split": split,
        "metric": scores.name,
        "epoch": scores.index[best],
        "epoch_end": not scores.index.duplicated(keep="last")[best],
        "score": scores.iloc[best],
        "r": pairs.own.corr(pairs.test) if len(pairs) >= 3 and pairs.nunique().min() > 1 else nan,
        "pairs": len(pairs),
    }


def _at_ends(log: Any) -> Any:
    return log[~log.index.duplicated(keep="last")]


def _merit(scores: pd.Series) -> pd.Series:
    return -scores if str(scores.name).startswith(_LOWER_IS_BETTER) else scores


def _read_log(path: Path, notes: list[str]) -> pd.DataFrame:
    """Each validation's metrics, by epoch. Adds to `notes` what it left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = [[cell.strip() for cell in cells] for cells in csv.reader(text.splitlines())]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as UTF-8 CSV: {error}.") from None
    header: list[str] = []
    rows: list[dict[str, float]] = []
    shortest = _ENOUGH_CHARACTERS
    for line, cells in enumerate(lines, 1):
        if "epoch" in cells:
            header = cells
        if cells == header or not (header and any(cells)):
            continue
        # A last number with no newline after it may be whole, unless it is shorter than all above it.
        cut = rows and line == len(lines) and not text.endswith("\n") and len(cells[-1]) < shortest
        if cut or len(cells) != len(header):
            notes.append(f"{path.name}, line {line} is cut off or run together, and is left out.")
            continue
        shortest = min(shortest, len(cells[-1]) or shortest)
        where, named = f"{path}, line {line}", dict(zip(header, cells, strict=True))
        row = {name: _number(where, name, cell) for name, cell in named.items() if _is_read(name)}
        if not (epoch := row["epoch"]).is_integer():
            raise InputError(f"{where}: epoch '{named['epoch']}' is not a whole number.")
        if rows and epoch < rows[-1]["epoch"]:
            notes.append(f"{path.name} goes back to epoch {epoch:.0f} at line {line}; the later rows count.")
            rows = [earlier for earlier in rows if earlier["epoch"] < epoch]
        rows.append(row)
    if text.strip() and not header:
        raise InputError(
            f"{path} has no column named epoch. It should be comma-separated, as WILDS wrote it."
        )
    epochs = [int(row.pop("epoch")) for row in rows]
    gaps = [f"{a + 1} to {b - 1}" if b - a > 2 else str(a + 1) for a, b in pairwise(epochs) if b - a > 1]
    if gaps:
        notes.append(f"{path.name} lacks epoch {some(gaps)}.")
    return pd.DataFrame(rows, index=epochs, dtype=float).dropna(axis=1, how="all")


def _is_read(column: str) -> bool:
    """Not a count, and not a single group's score, such as `acc_region:Asia`."""
    return bool(column) and ":" not in column and not column.startswith("count")


def _number(where: str, column: str, cell: str) -> float:
    try:
        value = float(cell or nan)
    except ValueError:
        raise InputError(f"{where}: {column} '{cell}' is not a number as WILDS writes them.") from None
    return value if isfinite(value) else nan
