"""The one check for splits that would flatter a model."""

import pandas as pd

from tdlib.errors import InputError, some

_APART = {
    "train and an OOD split": (["train", "background"], ["val", "test"]),
    "a validation split and test": (["val", "id_val"], ["test"]),
}
"""Neither what trains a model nor what chooses it may share anything with what scores it."""


def leaks(table: pd.DataFrame) -> list[str]:
    """A column `picture`, if there is one, gives identical images one name."""
    found = []
    for sides, splits in _APART.items():
        one, other = (table[table.split.isin(each)] for each in splits)
        for column in table.columns.intersection(["domain", "group", "image", "picture"]):
            first = one.dropna(subset=column).drop_duplicates(column).set_index(column, drop=False)
            shared = other[first.index.get_indexer(other[column]) >= 0].drop_duplicates(column)
            if len(shared) and column == "picture":
                pairs = [
                    f"{first.image[picture]} = {image}" for picture, image in shared[[column, "image"]].values
                ]
                found.append(f"The same image is in both {sides}: {some(pairs)}.")
            elif len(shared):
                found.append(f"The {column} {some(sorted(shared[column]))} is in both {sides}.")
    return found


def refuse_leaks(name: str, table: pd.DataFrame) -> None:
    if found := leaks(table):
        raise InputError(f"{name}: {found[0]}")
