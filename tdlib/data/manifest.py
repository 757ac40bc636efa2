"""Reading a table of images as a spreadsheet or a person may have saved it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tdlib.errors import InputError


def read_manifest(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """The named columns, as text, indexed by line number.

    The header is the first row that holds all of them, under any of the usual separators.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        readings = [_rows(text, separator) for separator in ",;\t|"]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as UTF-8 CSV: {error}.") from None
    lacking = list(columns)
    for rows in readings:
        for position, (_, cells) in enumerate(rows):
            header = [cell.lower() for cell in cells]
            absent = [column for column in columns if column not in header]
            if not absent:
                return _table(path, header, rows[position + 1 :])[list(columns)]
            lacking = min(lacking, absent, key=len)
    raise InputError(f"{path} has no column named {', '.join(lacking)}.")


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells)]


def _table(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> pd.DataFrame:
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path} has two columns named {', '.join(twice)}.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than columns. Is a separator left unquoted?")
    padded = [(cells + [""] * len(header))[: len(header)] for _, cells in rows]
    return pd.DataFrame(padded, columns=header, index=[line for line, _ in rows], dtype=str)
