"""Finding a manifest's columns in tables that name them otherwise, or that hold them between them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError, some
from tdlib.own.compressed import inner_suffix
from tdlib.own.description import COLUMNS, Description, Join
from tdlib.own.listing import NO_LABEL, SEVERAL_LABELS, Listing
from tdlib.own.manifest import column_key, read_header, read_manifest

TABLES = (".csv", ".tsv", ".xlsx")
_SYNONYMS = {
    "path": ["filepath imagepath", "file filename image imagefile imagename"],
    "label": ["species class category commonname scientificname diagnosis"],
    "domain": ["site siteid location locationid camera cameraid station hospital center centre"],
}
"""Tried in turn, and only for a required column that is absent. Two of one turn are ambiguous."""
_WORDS = {"true": "1", "false": "0", "": "0"}
_ONE_HOT_SHARE, _MOST_NEIGHBOURS = 0.8, 20
_Roles = dict[str, list[str]]


class _Table(NamedTuple):
    cells: pd.DataFrame
    unusable: pd.Series
    """Why a study leaves each row out, if it does."""
    notes: list[str]
    files: list[Path]


def header_of(path: Path, description: Description, needed: Sequence[str]) -> list[str]:
    hints = [*COLUMNS, *(name for turns in _SYNONYMS.values() for turn in turns for name in turn.split())]
    hints += [name for names in description.columns.values() for name in names]
    hints += [name for join in description.join for pair in join.by.items() for name in pair]
    return read_header(path, needed, hints)


def read(
    listing: Listing, header: list[str], description: Description, needed: Sequence[str]
) -> pd.DataFrame:
    """A manifest's columns, and `unusable`. `attrs["unread"]` names the columns that were not used."""
    path = listing.files[0]
    if not (description.columns or description.join) and all(_find(header, role) for role in needed):
        return read_manifest(path, needed, COLUMNS[len(needed) :], listing.faults).assign(unusable="")

    cells = _whole(path, header, listing.faults)
    table = _Table(cells, pd.Series("", cells.index), [], [path])
    for join in description.join:
        other = _whole(join.table, header_of(join.table, description, ()), listing.faults)
        table = _join(table, other, join)
    roles = _roles(table.cells, description, needed)
    absent = [role for role in needed if role not in roles]
    if absent and not description.join and not any(_synonyms(cells, role) for role in absent):
        table = _with_neighbour(table, description, needed, listing.faults)
        roles = _roles(table.cells, description, needed)
    _refuse_gaps(table, roles, description, needed)

    listing.files += table.files[1:]
    listing.warnings += table.notes
    for role in needed:
        if role not in description.columns and not _find(table.cells, role):
            listing.warnings.append(
                f"There is no column named {role}, so it is read from {_shown(roles[role])}. "
                "`columns` in a description file chooses another."
            )
    return _manifest(table, roles)


def _find(names: Sequence[str] | pd.DataFrame, wanted: str) -> list[str]:
    return [name for name in names if column_key(name) == column_key(wanted)]


def _shown(names: Sequence[str] | pd.DataFrame) -> str:
    return some([repr(name[:30]) for name in names], 30)


def _whole(path: Path, header: list[str], faults: list[str]) -> pd.DataFrame:
    """Every column that has a name of its own."""
    counts = Counter(map(column_key, header))
    names = [name for name in header if (key := column_key(name)) and (counts[key] == 1 or key in COLUMNS)]
    return read_manifest(path, list(dict.fromkeys(names)), (), faults) if names else pd.DataFrame()


def _synonyms(cells: pd.DataFrame, role: str) -> list[str]:
    turns = ([name for each in turn.split() for name in _find(cells, each)] for turn in _SYNONYMS[role])
    return next(filter(None, turns), [])


def _roles(cells: pd.DataFrame, description: Description, needed: Sequence[str]) -> _Roles:
    """The columns that each of a manifest's is made from."""
    roles, named = {}, {column_key(name) for names in description.columns.values() for name in names}
    free = cells[[name for name in cells if column_key(name) not in named]]
    for role in COLUMNS:
        if role in description.columns:
            found = [_find(cells, name) for name in description.columns[role]]
            roles[role] = [names[0] for names in found] if all(found) else []
        elif not (plain := _find(cells if role in needed else free, role)) and role in needed:
            found_as = _synonyms(free, role)
            one_hot = _one_hot(free) if role == "label" and not found_as else []
            roles[role] = found_as if len(found_as) == 1 else one_hot
        else:
            roles[role] = plain
    return {role: names for role, names in roles.items() if names}


def _mark(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(_WORDS.get(cell.lower(), cell.replace(",", "."))))
    except ValueError:
        return None


def _marks(cells: pd.DataFrame) -> pd.DataFrame:
    """Each cell as True or False, or as a gap if it is neither 0 nor 1."""
    marks = {name: cells[name].map({cell: _mark(cell) for cell in cells[name].unique()}) for name in cells}
    return pd.DataFrame(marks, cells.index)


def _one_hot(cells: pd.DataFrame) -> list[str]:
    """The columns of 0 and 1, if nearly every row that fills them in has one 1 among them."""
    marks = _marks(cells).dropna(axis=1)
    names = [name for name in marks if marks[name].any()]
    counts = marks[names].sum(axis=1)[(cells[names] != "").any(axis=1)]
    return names if len(names) > 1 and (counts == 1).mean() >= _ONE_HOT_SHARE else []


def _join(table: _Table, other: pd.DataFrame, join: Join) -> _Table:
    """Give each row the cells of the one row of `other` that has its key."""
    cells, name = table.cells, join.table.name
    by = join.by or {column: column for column in cells if _find(other, column)}
    pairs = [(_find(cells, left), _find(other, right)) for left, right in by.items()]
    if not pairs or not all(left and right for left, right in pairs):
        raise InputError(
            f"Cannot join {name}, which has {_shown(other)}, to {table.files[0].name}, which has "
            f"{_shown(cells)}. Name the columns that match, as in `by: {{id: image_id}}`."
        )
    left, right = ([pair[side][0] for pair in pairs] for side in (0, 1))
    ours, theirs = _keys(cells[left]), _keys(other[right])
    added = [column for column in other if column not in right and not _find(cells, column)]
    distinct = ~other[added].assign(**{"": theirs}).duplicated() & (other[right] != "").all(axis=1)
    theirs, rows = theirs[distinct], other.loc[distinct, added]
    if len(ours) and not ours.isin(theirs).any():
        raise InputError(
            f"No row of {table.files[0].name} has a {_shown(left)} that {name} has too. "
            f"Its first is {ours.iloc[0]!r}, and {name} has {_shown(theirs.tolist()[:3]) or 'none'}."
        )
    matched, single = ours.isin(theirs), ~theirs.duplicated(keep=False)
    joined = rows[single].set_axis(theirs[single]).reindex(ours, fill_value="").set_axis(cells.index)
    unusable = table.unusable.mask(ours.isin(theirs[~single]), f"with rows that disagree in {name}")
    notes = [] if join.by else [f"{name} is joined to {table.files[0].name} by {_shown(left)}."]
    if spare := sorted(set(theirs) - set(ours)):
        notes.append(f"Rows of {name} that match no image ({len(spare):,}): {some(spare)}.")
    if hidden := [column for column in other if column not in right + added]:
        notes.append(
            f"Columns of {name} that are not read, since an earlier table has them: {_shown(hidden)}."
        )
    return _Table(
        pd.concat([cells, joined], axis=1),
        unusable.where(matched, f"with no row in {name}"),
        table.notes + notes,
        [*table.files, join.table],
    )


def _keys(cells: pd.DataFrame) -> pd.Series:
    """A key may be a path, which has several spellings."""
    keys = cells.iloc[:, 0].str.cat(cells.iloc[:, 1:], sep=" + ") if cells.shape[1] > 1 else cells.iloc[:, 0]
    return keys.str.replace("\\", "/").str.removeprefix("./").str.normalize("NFC")


def _neighbours(path: Path) -> list[Path]:
    files = (each for each in sorted(path.parent.iterdir()) if each != path and each.name[0] not in ".~")
    return [each for each in files if inner_suffix(each) in TABLES and each.is_file()]


def _with_neighbour(
    table: _Table, description: Description, needed: Sequence[str], faults: list[str]
) -> _Table:
    """Joined to the one table beside it that gives most of its rows all that they lack, if there is one."""
    found, neighbours = [], _neighbours(table.files[0])
    for path in neighbours if len(neighbours) <= _MOST_NEIGHBOURS else ():
        with suppress(InputError):
            header, its_faults = read_header(path, (), [*table.cells, *COLUMNS]), list[str]()
            if _find(header, "confidence") or not any(_find(header, name) for name in table.cells):
                continue  # A model's predictions are not labels.
            joined = _join(table, _whole(path, header, its_faults), Join.model_construct(table=path))
            complete = set(needed) <= _roles(joined.cells, description, needed).keys()
            if complete and (joined.unusable == "").mean() > 0.5:
                found.append((joined, its_faults))
    if len(found) != 1:
        return table
    faults += found[0][1]
    return found[0][0]


def _refuse_gaps(table: _Table, roles: _Roles, description: Description, needed: Sequence[str]) -> None:
    """New images need no more than a path, so a description of labelled ones serves for them too."""
    path, named = table.files[0], description.columns
    wanted = [*needed, *(role for role in named if role not in needed and "label" in needed)]
    if not (absent := [role for role in wanted if role not in roles]):
        return
    names = [name for role in absent for name in named.get(role, [role]) if not _find(table.cells, name)]
    tables = " with ".join([str(path), *(file.name for file in table.files[1:])])
    message = f"{tables} has no column named {', '.join(names or absent)}."
    if not len(table.cells.columns):
        raise InputError(message)
    example = [f"source: {path.name}", f"columns: {{{', '.join(f'{role}: ITS_COLUMN' for role in absent)}}}"]
    how = "name your columns"
    if not description.join and (others := [file.name for file in _neighbours(path)]):
        how += f", or to join a second table such as {some(others)}"
        example.append(f"join: {{table: {others[0]}, by: THE_COLUMN_THAT_BOTH_HAVE}}")
    advice = f"To {how}, give a description file such as survey.yaml in place of the table:"
    raise InputError("\n  ".join([f"{message} It has {_shown(table.cells)}. {advice}", *example]))


def _manifest(table: _Table, roles: _Roles) -> pd.DataFrame:
    cells, unusable = table.cells, table.unusable
    manifest = pd.DataFrame("", cells.index, COLUMNS)
    for role, names in roles.items():
        if len(names) == 1:
            manifest[role] = cells[names[0]]
        elif role != "label":
            manifest[role] = ["/".join(filter(None, parts)) for parts in cells[names].to_numpy()]
        elif len(cells):
            marks = _marks(cells[names])
            if len(odd := marks.isna().stack().loc[lambda gaps: gaps]):
                line, name = odd.index[0]
                raise InputError(
                    f"{table.files[0]}, line {line}: {name} is {cells.at[line, name]!r}. "
                    "Where each label has a column, its cells must be 0 or 1."
                )
            count, first = marks.sum(axis=1), marks.astype(bool).idxmax(axis=1)
            manifest[role] = first.mask(first.str.lower() == "blank", EMPTY).where(count == 1, "")
            reasons = pd.Series("", cells.index).mask(count == 0, NO_LABEL).mask(count > 1, SEVERAL_LABELS)
            unusable = unusable.mask(unusable == "", reasons)
    manifest["unusable"] = unusable
    manifest.attrs["unread"] = [name for name in cells if not any(name in names for names in roles.values())]
    return manifest
