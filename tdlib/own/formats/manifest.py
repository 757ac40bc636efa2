"""A table whose columns the user or a tool has named: a manifest, or a table of predictions."""

import re
from collections.abc import Sequence
from itertools import compress
from math import isfinite
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError, some
from tdlib.own import joins
from tdlib.own import roles as columns
from tdlib.own.description import Description
from tdlib.own.listing import MISSING, DrawnBox, ImageRow, Listing
from tdlib.own.names import as_word
from tdlib.own.roles import Roles
from tdlib.own.tables import Numbers, column_key, find_column, shown

BOX_WORDS = r"bbox|bounding.?box|bndbox|\bboxes\b|\bx_?min\b|\bx1\b"
_LOOKS_LIKE = {"split": "^(split|fold)s?$", "group": "group|patient", "mask": "mask"}
_LOOKS_LIKE["boxes"] = f"{BOX_WORDS}|^box$|^objects$"
_BOXES: TypeAdapter[list[Numbers] | Numbers | None] = TypeAdapter(list[Numbers] | Numbers | None)
_CORNERS: TypeAdapter[Numbers] = TypeAdapter(Numbers)
_GAPS = ("", MISSING, "NA")


def read(
    listing: Listing, path: Path, cells: pd.DataFrame, description: Description, needed: Sequence[str]
) -> list[ImageRow]:
    def absent(cells: pd.DataFrame) -> list[str]:
        return [role for role in needed if role not in columns.find_roles(cells, description.columns, needed)]

    table = joins.Joined(cells, pd.Series("", cells.index), [path], [], [])
    hints = columns.names_of_roles(description)
    for each in description.join:
        table = joins.join(table, each.table, each.by, hints)
    if not description.join and "prediction" not in needed and (lacking := absent(cells)):
        ambiguous = any(columns.usual_columns(cells, role) for role in lacking)
        table = table if ambiguous else joins.with_neighbour(table, hints, lambda cells: not absent(cells))
    cells, roles = table.cells, columns.find_roles(table.cells, description.columns, needed)
    _refuse_gaps(table, roles, description, needed)
    if "prediction" in roles and "prediction" not in description.columns:
        columns.refuse_rivals(cells, roles, path.name)

    name = path.relative_to(listing.folder).as_posix() if listing.folder in path.parents else path.name
    listing.files += [file for file in table.files if file not in listing.files]
    listing.warnings += table.notes
    listing.faults += table.faults
    listing.noun = [as_word(roles.get("domain", [""])[-1]) or "domain"]
    _say_roles(listing, name, cells, roles, description.columns)
    return _rows(listing, table, roles, f"{name}, line" if "/" in name else "line")


def _refuse_gaps(table: joins.Joined, roles: Roles, description: Description, needed: Sequence[str]) -> None:
    """New images need no more than a path, so a description of labelled ones serves for them too."""
    path, named = table.files[0], description.columns
    stated = [role for role in named if named[role] and role not in (*needed, "prediction", "confidence")]
    if not (absent := [role for role in [*needed, *stated * ("label" in needed)] if role not in roles]):
        return
    names = [
        name for role in absent for name in named.get(role, [role]) if not find_column(table.cells, name)
    ]
    tables = " with ".join([str(path), *(file.name for file in table.files[1:])])
    message = f"{tables} has no column named {', '.join(names or absent)}."
    if not len(table.cells.columns):
        raise InputError(message)
    example = [f"source: {path.name}", f"columns: {{{', '.join(f'{role}: ITS_COLUMN' for role in absent)}}}"]
    how = "name your columns"
    if "label" in needed and not description.join and (others := [f.name for f in joins.neighbours(path)]):
        how += f", or to join a second table such as {some(others)}"
        example.append(f"join: {{table: {others[0]}, by: THE_COLUMN_THAT_BOTH_HAVE}}")
    advice = (
        f"To {how}, save a description such as this one as survey.yaml, and give that in place of the table:"
    )
    raise InputError("\n  ".join([f"{message} It has {shown(table.cells)}. {advice}", *example]))


def _say_roles(listing: Listing, name: str, cells: pd.DataFrame, roles: Roles, named: Roles) -> None:
    unread = columns.unread_columns(cells, roles)
    taken = "; ".join(f"{role} from {shown(names)}" for role, names in roles.items())
    listing.columns.append(f"{name}: {taken}.{f' Not read: {shown(unread)}.' * bool(unread)}")
    for role, words in _LOOKS_LIKE.items() if "prediction" not in roles else ():
        near = [each for each in unread if re.search(words, each.lower())]
        if near and role not in named and (role not in roles or "patient" in near[0].lower()):
            line = f"`columns: {{{role}: {near[0]}}}` in a description file"
            listing.warnings.append(f"The column {near[0]!r} is not read. If it gives the {role}: {line}.")


def _rows(listing: Listing, table: joins.Joined, roles: Roles, place: str) -> list[ImageRow]:
    cells = table.cells

    def text(role: str, gaps: Sequence[str] = (MISSING,)) -> list[str]:
        """A role with several columns is their cells, joined as a path's parts are."""
        parts = [cells[name].mask(cells[name].isin(gaps), "").tolist() for name in roles.get(role, [])]
        if len(parts) < 2:
            return parts[0] if parts else [""] * len(cells)
        return ["/".join(filter(None, each)) for each in zip(*parts, strict=True)]

    paths, domains, groups = text("path"), text("domain"), text("group", _GAPS)
    if "group" in roles and column_key(roles["group"][0]) in columns.SEQUENCES.split():
        # Each camera may number its sequences afresh.
        homes = (domain or re.sub(r"[^/\\]*$", "", path) for path, domain in zip(paths, domains, strict=True))
        groups = [group and f"{home}/{group}" for home, group in zip(homes, groups, strict=True)]
    labels = _labels(table, roles.get("prediction") or roles.get("label", []))
    drawn = cells[roles.get("boxes", [])].to_numpy().tolist()
    relative = (_numbers([cell for box in drawn if len(box) == 4 for cell in box]).dropna() > 2).mean() < 0.25
    verified = columns.counts(pd.Series(text("verified"), dtype=object)) != 0
    confidences = _numbers(text("confidence"))

    rows = []
    texts = zip(domains, text("split"), groups, text("region"), text("mask", _GAPS), strict=True)
    frames = zip(text("width", _GAPS), text("height", _GAPS), strict=True)
    for line, path, its_labels, others, box, frame, unusable, checked, confidence in zip(
        cells.index, paths, labels, texts, drawn, frames, table.unusable, verified, confidences, strict=True
    ):
        boxes, fault = _boxes(box, frame, relative) if any(cell not in _GAPS for cell in box) else ((), "")
        for label in its_labels:
            rows.append(row := ImageRow(path, f"{place} {line}", label, *others))
            row.boxes, row.box_fault, row.unusable = boxes, fault, unusable
            row.by_model = "verified" in roles and not checked
            row.confidence = confidence if isfinite(confidence) else None
    listing.synonyms |= {name: of[0] for name, of in zip(text("synonym", _GAPS), labels, strict=True) if name}
    return rows


def _numbers(cells: list[str]) -> pd.Series:
    return pd.to_numeric(pd.Series([cell.replace(",", ".").rstrip("% ") for cell in cells]), errors="coerce")


def _labels(table: joins.Joined, names: list[str]) -> list[list[str]]:
    """Each row's one label; or, where each label has a column, those that it counts."""
    cells = table.cells
    if len(names) < 2:
        return cells[names].to_numpy().tolist() if names else [[""]] * len(cells)
    counts = cells[names].apply(columns.counts)
    if len(odd := counts.isna().stack().loc[lambda gaps: gaps]):
        line, name = odd.index[0]
        raise InputError(
            f"{table.files[0]}, line {line}: {name} is {cells.at[line, name]!r}. Where each label has a "
            f"column, as {shown(names)} do here, its cells must be whole numbers or blank."
        )
    labels = [EMPTY if name.lower() == "blank" else name for name in names]
    return [list(compress(labels, row)) or [MISSING] for row in counts.to_numpy().tolist()]


def _boxes(cells: list[str], sides: tuple[str, str], relative: bool) -> tuple[list[DrawnBox], str]:
    """From one cell of JSON or from four corners; or else what is wrong with them."""
    try:
        frame = (float(sides[0].replace(",", ".")), float(sides[1].replace(",", "."))) if any(sides) else None
        if frame and not all(1 <= side < 1e9 for side in frame):
            raise ValueError
    except ValueError:
        return [], f"has the width {sides[0]!r} and height {sides[1]!r}, which are not sizes in pixels"
    try:
        if len(cells) == 1:
            found = _BOXES.validate_json(cells[0]) or []
            return [DrawnBox(box, frame) for box in (found if isinstance(found, list) else [found])], ""
        x, y, right, bottom = _CORNERS.validate_python([cell.replace(",", ".") for cell in cells])
    except ValidationError:
        form = "a JSON list of [x, y, width, height]" if len(cells) == 1 else "four numbers"
        return [], f"has the boxes {', '.join(cells)[:60]!r}, which are not {form}"
    box = x, y, right - x, bottom - y
    return [DrawnBox.of_fractions(box) if relative else DrawnBox(box, frame)] * any(box), ""
