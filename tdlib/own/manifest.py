"""Reading a table of images as a spreadsheet or a person may have saved it."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.errors import InputError, some
from tdlib.own.compressed import DAMAGED, open_bytes

MAX_ROWS, MAX_BYTES, MAX_LINE = 1_000_000, 2**28, 2**20
_TITLE_ROWS = 100
_Rows = Iterator[tuple[int, list[str]]]


def read_manifest(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    faults: list[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """The named columns of a CSV, TSV or xlsx file, as text, indexed by line number.

    The header is the first row that holds all of `columns`, under any of the usual separators or on any
    sheet. An `optional` column that the file lacks is blank, and `attrs["unread"]` names the other columns.
    A row with too many cells is an error; or, if `faults` is given, it is noted there and left out.
    """
    with _readings(path, encoding) as readings:
        if not _is_workbook(path):
            _measure(path, encoding)
        found = _headed(path, readings, columns)
        if len(found) > 1 and _is_workbook(path):
            raise InputError(f"{len(found)} sheets of {path} list images. Put all the rows on one sheet.")
        return _table(path, *found[0], [*columns, *optional], faults)


def read_header(path: Path, columns: Sequence[str], hints: Sequence[str]) -> list[str]:
    """The first row that holds all of `columns`; else the one with the most `hints`; else the widest."""
    needed, likely = set(map(column_key, columns)), set(map(column_key, hints))
    header: list[str] = []
    best = 0, False, 0
    with _readings(path, "utf-8") as readings:
        for rows in readings:
            with suppress(csv.Error):  # Quotes may pair up only under the right separator.
                for _, cells in islice(rows, _TITLE_ROWS):
                    keys = set(map(column_key, cells)) - {""}
                    if needed and needed <= keys:
                        return cells
                    if (fit := (len(keys & likely), len(keys) > 1, len(cells))) > best:
                        best, header = fit, cells
    return header


def limit(path: Path, count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{path} has more than {most:,} {what}, which is the limit.")


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def _readings(path: Path, encoding: str) -> Iterator[list[_Rows]]:
    """The rows of each visible sheet, or the rows under each separator."""
    if _is_workbook(path):
        with _sheets(path) as sheets:
            yield sheets
        return
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"{path} is said to be in {encoding!r}, which is no known encoding.") from None
    try:
        limit(path, path.stat().st_size, MAX_BYTES, "bytes")
        yield [_text_rows(path, separator, encoding) for separator in ",;\t|"]
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Save it as 'CSV UTF-8', or as xlsx."
        ) from None
    except (*DAMAGED, csv.Error) as error:
        raise InputError(f"Cannot read {path} as {encoding.upper()} CSV: {error}.") from None


def _lines(path: Path, encoding: str) -> Generator[str, None, None]:
    marked = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with io.TextIOWrapper(open_bytes(path), marked) as file:
        while line := file.readline(MAX_LINE + 1):
            limit(path, len(line), MAX_LINE, "characters in a line")
            yield line


def _measure(path: Path, encoding: str) -> None:
    """Refuse a file that is past the limits before any of it is kept in memory."""
    rows, size = -1, 0
    for number, line in enumerate(_lines(path, encoding)):
        rows += bool(line.strip(',;\t| "\n'))
        limit(path, size := size + len(line), MAX_BYTES, "characters once unpacked")
        limit(path, rows, MAX_ROWS, "rows")
        limit(path, number - rows, 2 * MAX_ROWS, "blank rows")


def _text_rows(path: Path, separator: str, encoding: str) -> _Rows:
    with closing(_lines(path, encoding)) as file:
        # The added blank line comes back as an empty row, unless an open quote swallows it.
        reader = csv.reader(chain(file, ["\n"]), delimiter=separator, skipinitialspace=True)
        end = 0
        for cells in reader:
            start, end = end + 1, reader.line_num
            if any(stripped := [cell.strip() for cell in cells]):
                yield start, stripped
            else:
                limit(path, end, 3 * MAX_ROWS + 2, "lines")
        if cells:
            raise csv.Error(f"a quote on line {start} is never closed")


@contextmanager
def _sheets(path: Path) -> Iterator[list[_Rows]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes once unpacked")
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            yield [_sheet_rows(path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]
    except InputError:
        raise
    except Exception as error:  # The archive, the XML parser and openpyxl each raise their own.
        raise InputError(f"Cannot read {path} as an xlsx workbook: {error}.") from None


def _sheet_rows(path: Path, sheet: Any) -> _Rows:
    def shown(cell: Any) -> str:
        if isinstance(cell.value, int | float) and cell.value % 1 == 0 and not isinstance(cell.value, bool):
            digits = cell.number_format if re.fullmatch("0+", cell.number_format) else ""
            return str(int(cell.value)).zfill(len(digits))
        return "" if cell.value is None else str(cell.value).strip()

    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
    for line, row in enumerate(sheet.rows, 1):
        limit(path, line, 2**20, "rows on a sheet")
        if any(cells := [shown(cell) for cell in row]):
            yield line, cells


def column_key(name: str) -> str:
    """One spelling of a column's name."""
    return re.sub(r"[\s_\-\ufeff]", "", name.lower())


def _headed(path: Path, readings: list[_Rows], columns: Sequence[str]) -> list[tuple[list[str], _Rows]]:
    """The header, and the rows below it, of each reading that has one."""
    found, failure = [], None
    nearest: tuple[list[str], list[str]] = list(columns), []
    for rows in readings:
        try:
            for _, cells in islice(rows, _TITLE_ROWS):
                keys = set(map(column_key, cells))
                if not (absent := [column for column in columns if column_key(column) not in keys]):
                    found.append((cells, rows))
                    break
                nearest = min(nearest, (absent, cells), key=lambda each: (len(each[0]), -len(each[1])))
        except csv.Error as error:  # Quotes may pair up only under the right separator.
            failure = error
    if not found:
        has = f" It has {some([repr(cell[:30]) for cell in nearest[1]], 12)}." * bool(nearest[1])
        raise failure or InputError(f"{path} has no column named {', '.join(nearest[0])}.{has}")
    return found


def _table(
    path: Path, header: list[str], rows: _Rows, wanted: list[str], faults: list[str] | None
) -> pd.DataFrame:
    keys = [column_key(name) for name in header]
    if twice := sorted(name for name in wanted if keys.count(column_key(name)) > 1):
        raise InputError(f"{path} has two columns named {some(twice)}.")
    places = {name: keys.index(column_key(name)) for name in wanted if column_key(name) in keys}
    kept = {}
    for line, cells in rows:
        if any(cells[len(header) :]):
            fault = f"line {line}: more cells than columns. Is a separator left unquoted?"
            if faults is None:
                raise InputError(f"{path}, {fault}")
            faults.append(f"{path.name}, {fault}")
        elif cells != header:  # Files that were joined repeat it.
            kept[line] = [cells[place] if place < len(cells) else "" for place in places.values()]
    limit(path, len(kept), MAX_ROWS, "rows")
    table = pd.DataFrame(list(kept.values()), columns=list(places), index=list(kept), dtype=str)
    table = table.reindex(columns=wanted, fill_value="")
    table.attrs["unread"] = [name for place, name in enumerate(header) if place not in places.values()]
    return table
