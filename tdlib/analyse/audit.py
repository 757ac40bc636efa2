"""Irie et al.'s questions about checkpoint selection, put to the logs that WILDS's own scripts write."""

import csv
import json
from bisect import bisect_left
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
        rules = json.loads(self.rules.to_json(orient="records", double_precision=15))
        tested = self.rules.epoch.where(self.rules.epoch_end)
        at_pick = self.test.reindex(tested).to_json(orient="records", double_precision=15)
        on_val = [rule for rule in rules if rule["split"] == "val"]
        return {
            "selected": {rule["metric"]: rule["epoch"] for rule in on_val},
            "correlation": {rule["metric"]: rule["r"] for rule in on_val},
            "main_metric": self.main_metric,
            "epochs": self.epochs,
            "rules": [
                rule | {"test_scores": at} for rule, at in zip(rules, json.loads(at_pick), strict=True)
            ],
            "notes": self.notes,
        }

    def text(self) -> str:
        table = self.rules.assign(split=(self.rules.split + " " + self.rules.metric).str.strip())
        table["epoch"] = table.epoch.astype(str).where(table.epoch_end, "in " + table.epoch.astype(str))
        table = table.drop(columns=["metric", "epoch_end"]).rename(columns={"split": "selected by"})
        scores = (
            table.select_dtypes(float).map("{:.4f}".format, na_action="ignore").astype(object).fillna("-")
        )
        cells = table.assign(**scores).astype(str).values.tolist()
        lines = [
            f"One run, validated at {self.epochs} epochs. The main metric is {self.main_metric}.\n",
            Table("", "", list(table), cells).text(),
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
    """Each validation's metrics, by epoch, without single groups'. Adds to `notes` what it left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = [[cell.strip() for cell in cells] for cells in csv.reader(text.splitlines())]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as UTF-8 CSV: {error}.") from None
    header: list[str] = []
    rows: dict[int, dict[str, str]] = {}
    for line, cells in enumerate(lines, 1):
        if "epoch" in cells:
            header = cells
        elif header and any(cells):
            unended = line == len(lines) and not text.endswith("\n")
            if len(cells) != len(header) or (unended and _is_cut(cells[-1], header[-1], rows)):
                notes.append(f"{path.name}, line {line} is cut off or run together, and is left out.")
            else:
                rows[line] = dict(zip(header, cells, strict=True))
    if text.strip() and not header:
        raise InputError(
            f"{path} has no column named epoch. It should be comma-separated, as WILDS wrote it."
        )

    epochs: list[int] = []
    scores: list[dict[str, float]] = []
    for line, row in rows.items():
        where = f"{path}, line {line}"
        numbers = {name: _number(where, name, cell) for name, cell in row.items() if name and ":" not in name}
        if not (epoch := numbers.pop("epoch")).is_integer():
            raise InputError(f"{where}: epoch '{row['epoch']}' is not a whole number.")
        if epochs and epoch < epochs[-1]:
            notes.append(f"{path.name} goes back to epoch {epoch:.0f} at line {line}; the later rows count.")
            del scores[bisect_left(epochs, epoch) :], epochs[bisect_left(epochs, epoch) :]
        epochs.append(int(epoch))
        scores.append({name: value for name, value in numbers.items() if not name.startswith("count")})
    gaps = [f"{a + 1} to {b - 1}" if b - a > 2 else str(a + 1) for a, b in pairwise(epochs) if b - a > 1]
    if gaps:
        notes.append(f"{path.name} lacks epoch {some(gaps)}.")
    return pd.DataFrame(scores, index=epochs, dtype=float).dropna(axis=1, how="all")


def _is_cut(cell: str, column: str, earlier: dict[int, dict[str, str]]) -> bool:
    """Whether a file's last number, with no newline after it, is shorter than all above, and by much."""
    lengths = [len(row[column]) for row in earlier.values() if row.get(column)]
    return bool(lengths) and len(cell) < min(_ENOUGH_CHARACTERS, *lengths)


def _number(where: str, column: str, cell: str) -> float:
    try:
        value = float(cell or nan)
    except ValueError:
        raise InputError(f"{where}: {column} '{cell}' is not a number as WILDS writes them.") from None
    return value if isfinite(value) else nan
