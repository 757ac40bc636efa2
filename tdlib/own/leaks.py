"""What makes splits unsound: anything that training shares with the images that it is scored on."""

import pandas as pd

from tdlib.errors import some
from tdlib.own.listing import Listing

_SHARED = {"domain": "The domain {!r}", "group": "The group {!r}", "picture": "The same image"}


def in_given_splits(table: pd.DataFrame, listing: Listing) -> None:
    train, unseen = table[table.split == "train"], table[table.split.isin(["val", "test"])]
    held = table[table.split.isin(["id_val", "id_test"])]
    for split in ("train", "test"):
        if split not in set(table.split):
            listing.faults.append(f"No image is in '{split}'. Add some, or drop the split column.")
    for column, subject in _SHARED.items():
        trained, tested = _firsts(train, column), _firsts(unseen, column)
        listing.faults += [
            f"{subject.format(name)} is in both train and an OOD split: {trained[name]} and {entry}."
            for name, entry in tested.items()
            if name in trained
        ]
    for column, what in (("group", "Groups"), ("picture", "Identical images")):
        shared = _firsts(held, column).keys() & _firsts(train, column).keys()
        listing.warn(f"{what} in both train and an ID split, whose score is then optimistic", list(shared))
    listing.warn("Domains of an ID split that are not in train", list({*held.domain} - {*train.domain}))
    both = {*table.domain[table.split == "val"]} & {*table.domain[table.split == "test"]}
    listing.warn("Domains in both val and test, whose test score is then optimistic", list(both))


def across_domains(table: pd.DataFrame, listing: Listing) -> None:
    """Any domain may be held out, so nothing may lie in two."""
    advice = {"group": "If these are different groups, give them different names", "picture": "Keep one"}
    for column, fix in advice.items():
        firsts = table.dropna(subset=column).drop_duplicates([column, "domain"])
        places: dict[str, list[str]] = {}
        for row in firsts[firsts.duplicated(column, keep=False)].itertuples():
            places.setdefault(getattr(row, column), []).append(f"{row.entry} in {row.domain!r}")
        listing.faults += [
            f"{_SHARED[column].format(name)} is in several domains, so it could be in both train and an "
            f"OOD split: {some(where)}. {fix}."
            for name, where in places.items()
        ]


def _firsts(table: pd.DataFrame, column: str) -> dict[str, object]:
    firsts = table.dropna(subset=column).drop_duplicates(column)
    return dict(zip(firsts[column], firsts.entry, strict=True))
