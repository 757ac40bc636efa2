"""What makes splits unsound: anything that two of them share, or could share once they are drawn."""

import pandas as pd

from tdlib.data.dataset import SCORED_SPLITS
from tdlib.errors import some
from tdlib.own.listing import Listing

_SHARED = {"domain": "The domain {!r}", "group": "The group {!r}", "picture": "The same image"}


def in_given_splits(table: pd.DataFrame, listing: Listing) -> None:
    """The ID splits share their domains with train. Nothing else may be in two splits."""
    table = table[table.split.isin(["train", *SCORED_SPLITS])]
    ood = table.split.where(table.split.isin(["val", "test"]), "train")
    advice = "Keep it in one, or have them drawn with `columns: {split: []}` in a description file"
    for column in _SHARED:
        _in_several(table, column, ood if column == "domain" else table.split, advice, listing)
    held = {*table.domain[ood == "train"].dropna()} - {*table.domain[table.split == "train"]}
    listing.warn("Domains of an ID split that are not in train", held)


def across_domains(table: pd.DataFrame, listing: Listing) -> None:
    """Any domain may be held out, so nothing may lie in two."""
    advice = {"group": "If these are different groups, give them different names", "picture": "Keep one"}
    for column, fix in advice.items():
        _in_several(table, column, table.domain, f"Either may be held out. {fix}", listing)


def _in_several(table: pd.DataFrame, column: str, sides: pd.Series, advice: str, listing: Listing) -> None:
    firsts = table.assign(side=sides).dropna(subset=column).drop_duplicates([column, "side"])
    for name, rows in firsts[firsts.duplicated(column, keep=False)].groupby(column):
        where = some([f"{row} in {place!r}" for row, place in zip(rows.row, rows[sides.name], strict=True)])
        subject = _SHARED[column].format(name)
        listing.faults.append(f"{subject} is in several {sides.name}s: {where}. {advice}.")
