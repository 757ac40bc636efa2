"""What makes splits unsound: anything that two of them share, of which one is scored."""

from itertools import combinations

import pandas as pd

from tdlib.data.dataset import SCORED_SPLITS
from tdlib.errors import some
from tdlib.own.listing import Listing

_SHARED = {"domain": "The domain {!r}", "group": "The group {!r}", "picture": "The same image"}
_REDRAW = "`columns: {split: []}` in a description file has the splits drawn instead."


def in_given_splits(table: pd.DataFrame, listing: Listing) -> None:
    """The ID splits share their domains with train. Nothing else may be in two splits."""
    for split in ("train", "test"):
        if split not in set(table.split):
            listing.faults.append(f"No image is in '{split}'. Add some, or drop the split column.")
    before = len(listing.faults)
    for column, subject in _SHARED.items():
        firsts = table.dropna(subset=column).drop_duplicates([column, "split"])
        places = {split: dict(rows[[column, "row"]].to_numpy()) for split, rows in firsts.groupby("split")}
        for one, other in combinations([each for each in ("train", *SCORED_SPLITS) if each in places], 2):
            if column != "domain" or other in ("val", "test"):
                listing.faults += [
                    f"{subject.format(name)} is in both {one} and {other}: {places[one][name]} and {row}."
                    for name, row in places[other].items()
                    if name in places[one]
                ]
    listing.warnings += [f"The splits leak. {_REDRAW}"] * (len(listing.faults) > before)
    held = {*table.domain[table.split.isin(["id_val", "id_test"])].dropna()}
    listing.warn(
        "Domains of an ID split that are not in train", held - {*table.domain[table.split == "train"]}
    )


def across_domains(table: pd.DataFrame, listing: Listing) -> None:
    """Any domain may be held out, so nothing may lie in two."""
    advice = {"group": "If these are different groups, give them different names", "picture": "Keep one"}
    for column, fix in advice.items():
        firsts = table.dropna(subset=column).drop_duplicates([column, "domain"])
        places: dict[str, list[str]] = {}
        for each in firsts[firsts.duplicated(column, keep=False)].itertuples():
            places.setdefault(getattr(each, column), []).append(f"{each.row} in {each.domain!r}")
        listing.faults += [
            f"{_SHARED[column].format(name)} is in several domains, so it could be in both train and an "
            f"OOD split: {some(where)}. {fix}."
            for name, where in places.items()
        ]
