"""The predictions that WILDS's own scripts save: a class's number on each line, in the metadata's order."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tdlib.data.dataset import Dataset
from tdlib.errors import InputError, some

# Windows allows no colon in a name, so what unpacks these there puts another character in its place.
_NAME = re.compile(
    r"(iwildcam|camelyon17|fmow)_split.(id_val|id_test|val|test)_seed.(\d+)_epoch.(\w+)_pred\.csv"
)


class Saved(NamedTuple):
    path: Path
    dataset: str
    split: str
    seed: int
    epoch: str
    """`best`, `last` or a number."""

    def counts(self, dataset: Dataset) -> pd.DataFrame:
        """`domain, region, label, prediction, n`. The readers keep the order of WILDS's metadata."""
        rows, last = dataset.table.loc[dataset.rows(self.split)], len(dataset.classes) - 1
        try:
            said = pd.read_csv(self.path, header=None, dtype="int64")
        except (ValueError, OverflowError) as error:
            reason = f"{error}".strip()
            raise InputError(f"{self.path} must hold a class's number on each line ({reason}).") from None
        if said.shape[1] > 1 or not said[0].between(0, last).all():
            raise InputError(f"{self.path} must hold one class's number on each line, from 0 to {last}.")
        if len(said) != len(rows):
            raise InputError(
                f"{self.path} has {len(said):,} predictions, but the metadata has {len(rows):,} images in "
                f"{self.split}. It is cut short, has a header, or is for other data."
            )
        table = rows.reindex(columns=["domain", "region", "label"], fill_value="")
        return table.assign(prediction=said[0].to_numpy()).value_counts(sort=False).reset_index(name="n")


def saved_in(path: Path) -> list[Saved]:
    """The file, if it is named as WILDS names them; or a folder's, one for each split and seed."""
    found: dict[tuple, list[Saved]] = {}
    for file in sorted(path.rglob("*_pred.csv")) if path.is_dir() else [path]:
        if match := _NAME.fullmatch(file.name):
            saved = Saved(file, match[1], match[2], int(match[3]), match[4])
            found.setdefault(saved[1:4], []).append(saved)
    best = [[each for each in rivals if each.epoch == "best"] or rivals for rivals in found.values()]
    for rivals in (rivals for rivals in best if len(rivals) > 1):
        raise InputError(
            f"{some([str(each.path) for each in rivals])} are for one split and seed. "
            "Give a folder for each method, with the files of one epoch."
        )
    return [saved for (saved,) in best]
