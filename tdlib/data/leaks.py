"""Refusing splits that would flatter a model."""

import pandas as pd

from tdlib.errors import InputError, some


def refuse_leaks(name: str, table: pd.DataFrame) -> None:
    """A column `picture`, if there is one, gives identical images one name."""
    splits = set(table.split.unique())
    for split in ("train", "test"):
        if split not in splits:
            raise InputError(f"{name} has no images in the split '{split}'.")
    train, unseen = (table[table.split.isin(each)] for each in (["train", "background"], ["val", "test"]))
    for column in table.columns.intersection(["domain", "group", "image", "picture"]):
        if shared := sorted(set(train[column].dropna().tolist()) & set(unseen[column].tolist())):
            raise InputError(f"{name}: {column} {some(shared)} is in both train and an OOD split.")
