"""The second step: what each column of a table is for."""

import re
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from tdlib.errors import InputError
from tdlib.own.description import LISTED, ROLES, Description
from tdlib.own.listing import MISSING
from tdlib.own.paths import IMAGES
from tdlib.own.tables import column_key, find_column, shown

Roles = dict[str, list[str]]
"""The columns that each role is read from."""

SEQUENCES = "sequence sequenceid seqid burst burstid event eventid"
PATIENTS = "patient patientid"
_FILES = "file filename image imagefile imagename"
_FOLDERS = ["relativepath", "folder foldername subfolder directory dir"]
_LABELS = ["label", "species class category commonname diagnosis", "scientificname"]
_PREDICTIONS = "predicted predictedlabel predictedclass predictedspecies pred predlabel predclass ypred"
_NAMES = {role: [role] for role in ROLES} | {
    "path": ["path", "filepath imagepath imgpath", "relativepath", _FILES, "imageid imgid", "id"],
    "label": _LABELS,
    "domain": ["domain", "site siteid location locationid camera cameraid station hospital center centre"],
    "group": ["group", PATIENTS, "slide slideid", SEQUENCES],
    "width": ["width", "filewidth imagewidth"],
    "height": ["height", "fileheight imageheight"],
    "synonym": ["scientificname latinname", "commonname vernacularname"],
    "verified": ["humanverified"],
    "prediction": ["prediction", _PREDICTIONS, *_LABELS, "top1 classname"],
    "confidence": ["confidence", "conf score probability prob predictionscore"],
}
"""Each role's usual names, tried in turn. Two of one turn are ambiguous."""
_CORNERS = ["x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom"]
_NO_RIVAL = re.compile(r"true|truth|actual|^gt|target|manual|human|second|third|^top\d|^label\d")
_MARKS = dict.fromkeys(["true", "yes", "x"], "1") | dict.fromkeys(["false", "no", "", "na", "<na>"], "0")
_ONE_LABEL_SHARE = 0.8


def names_of_roles(description: Description) -> dict[str, str]:
    """What to look for in a header."""
    usual = {name: role for role, turns in reversed(_NAMES.items()) for name in " ".join(turns).split()}
    named = [name for names in description.columns.values() for name in names]
    named += [name for join in description.join for pair in join.by.items() for name in pair]
    return usual | {column_key(name): name for name in named}


def usual_columns(names: Collection[str], role: str, turns: Sequence[str] = ()) -> list[str]:
    found = ([c for name in turn.split() for c in find_column(names, name)] for turn in turns or _NAMES[role])
    return next(filter(None, found), [])


def find_roles(cells: pd.DataFrame, named: Mapping[str, list[str]], needed: Sequence[str]) -> Roles:
    """`named` are those that a description file gives. A role that nothing settles is left out."""
    wanted = LISTED if "label" in needed else [*LISTED, "confidence"]  # That of a detector's box.
    wanted = ["path", "prediction", "confidence", "synonym"] if "prediction" in needed else wanted
    roles: Roles = {}
    for role in (role for role in wanted if role in named):
        found = [find_column(cells, name) for name in named[role]]
        roles[role] = [names[0] for names in found] if all(found) else []
    for role in (role for role in wanted if role not in named):
        taken = {name for other, names in roles.items() if other != "path" for name in names}
        free = [name for name in cells if name not in taken or (role in needed and column_key(name) == role)]
        if len(names := usual_columns(free, role)) == 1 or (names and role == "group"):
            roles[role] = _with_folder(cells, names[0]) if role == "path" else names[:1]
        elif role == "boxes":
            roles[role] = _corners(free)
    if "label" in needed and "label" not in named and not usual_columns(cells, "label"):
        roles["label"] = _count_columns(cells[unread_columns(cells, roles)])
    return {role: roles[role] for role in wanted if roles.get(role)}


def unread_columns(cells: pd.DataFrame, roles: Roles) -> list[str]:
    """Those that have a name of their own."""
    used = {name for names in roles.values() for name in names}
    return [name for name in cells.columns[~cells.columns.duplicated(keep=False)] if name not in used]


def refuse_rivals(cells: pd.DataFrame, roles: Roles, source: str) -> None:
    """A column named `label` may hold the truth, if another that is full of labels holds the predictions."""
    (column,) = roles["prediction"]
    if not usual_columns([column], "", _LABELS):
        return
    labels = set(cells[column]) - {"", MISSING}
    for name in unread_columns(cells, roles):
        if not _NO_RIVAL.search(column_key(name)) and cells[name].isin(labels).mean() > 0.5:
            raise InputError(
                f"In {source}, both {shown([column])} and {shown([name])} hold labels. Which is the model's? "
                f"Give a description file in place of the table:\n  source: {source}\n"
                "  columns: {prediction: ITS_COLUMN}"
            )


def counts(cells: pd.Series) -> pd.Series:
    """Each cell as a whole number from 0, where a tick is 1 and a blank 0; or else as a gap."""
    kinds = pd.Series(cells.unique(), cells.unique())
    numbers = pd.to_numeric(kinds.str.lower().replace(_MARKS).str.replace(",", "."), errors="coerce")
    return cells.map(numbers.where((numbers >= 0) & (numbers % 1 == 0)))


def _with_folder(cells: pd.DataFrame, column: str) -> list[str]:
    """The path's column, and the one that holds its other half if it is only a folder or only a name."""

    def are_files(name: str) -> bool:
        return bool(cells[name].str.lower().str.endswith(IMAGES).any())

    others = [name for name in cells if name != column]
    if not are_files(column) and (files := list(filter(are_files, usual_columns(others, "", [_FILES])))):
        return [column, files[0]]
    folders = [name for name in usual_columns(others, "", _FOLDERS) if not are_files(name)]
    return [column] if cells[column].str.contains(r"[/\\]").any() else [*folders[:1], column]


def _corners(names: Sequence[str]) -> list[str]:
    keys = {column_key(name).removeprefix("bbox").removeprefix("box"): name for name in names}
    return next(([keys[key] for key in each.split()] for each in _CORNERS if {*each.split()} <= {*keys}), [])


def _count_columns(cells: pd.DataFrame) -> list[str]:
    """The columns that count or tick one label each, if nearly every row with a count has just one.

    A year or a total is told from them by being filled in where they are. So that no class is lost, a
    column with a few odd cells is among them, and there are none if another marks rows that they do not.
    """
    numbers = {name: counts(cells[name]) for name in cells}
    marked = {name: each != 0 for name, each in numbers.items() if (each > 0).sum() > each.isna().sum()}
    chosen, labels = set(), pd.Series(0, cells.index)
    for name in sorted(marked, key=lambda name: marked[name].sum()):
        if not marked[name].all() and (labels[marked[name]] > 0).mean() < 0.5:
            chosen.add(name)
            labels += marked[name]
    lost = any(marks.mean() < 0.9 and (labels[marks] == 0).any() for marks in marked.values())
    likely = len(chosen) > 1 and not lost and (labels[labels > 0] == 1).mean() >= _ONE_LABEL_SHARE
    return [name for name in cells if name in chosen] if likely else []
