"""Tables that hold a manifest's columns between them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tdlib.errors import InputError, some
from tdlib.own.paths import tidy
from tdlib.own.tables import TABLES, column_key, find_column, inner_suffix, read_table, shown

_MOST_NEIGHBOURS = 20


class Joined(NamedTuple):
    cells: pd.DataFrame
    unusable: pd.Series
    """Why a study leaves each row out, if it does."""
    files: list[Path]
    notes: list[str]
    faults: list[str]


def join(table: Joined, path: Path, by: Mapping[str, str], hints: Mapping[str, str]) -> Joined:
    """Give each row the cells of the one row at `path` that has its key: `by`, or all shared columns."""
    cells, first, name, faults = table.cells, table.files[0].name, path.name, list(table.faults)
    other = read_table(path, {column_key(column): column for column in cells} | dict(hints), faults)
    other = other.loc[:, ~other.columns.duplicated(keep=False)]
    shared = by or {column: column for column in cells if find_column(other, column)}
    pairs = [(find_column(cells, left), find_column(other, right)) for left, right in shared.items()]
    if not pairs or not all(left and right for left, right in pairs):
        raise InputError(
            f"Cannot join {name}, which has {shown(other)}, to {first}, which has {shown(cells)}. "
            "Name the columns that match, as in `by: {id: image_id}`."
        )
    left, right = ([pair[side][0] for pair in pairs] for side in (0, 1))
    ours, theirs = _keys(cells[left]), _keys(other[right])
    added = [column for column in other if column not in right and not find_column(cells, column)]
    distinct = ~other[added].assign(**{"": theirs}).duplicated() & (other[right] != "").all(axis=1)
    theirs, rows = theirs[distinct], other.loc[distinct, added]
    matched, single = ours.isin(theirs), ~theirs.duplicated(keep=False)
    if len(ours) and not matched.any():
        raise InputError(
            f"No row of {first} has a {shown(left)} that {name} has too. "
            f"Its first is {ours.iloc[0]!r}, and {name} has {shown(theirs[:3]) or 'none'}."
        )
    joined = rows[single].set_axis(theirs[single]).reindex(ours, fill_value="").set_axis(cells.index)
    unusable = table.unusable.mask(ours.isin(theirs[~single]), f"with rows that disagree in {name}")
    unusable = unusable.where(matched, f"with no row in {name}")
    notes = table.notes + ([] if by else [f"{name} is joined to {first} by {shown(left)}."])
    if spare := sorted(set(theirs) - set(ours)):
        notes.append(f"Rows of {name} that match no image ({len(spare):,}): {some(spare)}.")
    if hidden := [column for column in other if column not in right + added]:
        notes.append(
            f"Columns of {name} that are not read, since an earlier table has them: {shown(hidden)}."
        )
    return Joined(pd.concat([cells, joined], axis=1), unusable, [*table.files, path], notes, faults)


def neighbours(path: Path) -> list[Path]:
    files = (each for each in sorted(path.parent.iterdir()) if each != path and each.name[0] not in ".~")
    return [each for each in files if inner_suffix(each) in TABLES and each.is_file()]


def with_neighbour(table: Joined, hints: Mapping[str, str], whole: Callable[[pd.DataFrame], bool]) -> Joined:
    """Joined to the one table beside it that makes most of its rows whole, if there is one."""
    found, paths = [], neighbours(table.files[0])
    for path in paths if len(paths) <= _MOST_NEIGHBOURS else ():
        with suppress(InputError):
            joined = join(table, path, {}, hints)
            predicted = find_column(joined.cells, "confidence")  # A model's predictions are not labels.
            if not predicted and whole(joined.cells) and (joined.unusable == "").mean() > 0.5:
                found.append(joined)
    return found[0] if len(found) == 1 else table


def _keys(cells: pd.DataFrame) -> pd.Series:
    """A key may be a path, which has several spellings."""
    return pd.Series([" + ".join(map(tidy, key)) for key in cells.to_numpy()], cells.index, object)
