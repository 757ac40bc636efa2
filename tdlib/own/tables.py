"""The first step: from a file, as a spreadsheet, R or a script saved it, to cells of text or to records."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar

import pandas as pd
from pydantic import ConfigDict, FiniteFloat, TypeAdapter, ValidationError

from tdlib.errors import InputError, some
from tdlib.own.listing import MISSING, Listing

MAX_ROWS, MAX_BYTES, MAX_JSON_VALUES = 1_000_000, 2**28, 20_000_000
TABLES = (".csv", ".tsv", ".xlsx", ".jsonl")
LENIENT = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)
Numbers = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]

_TITLE_ROWS = 100
_QUOTED_HEADER = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?"[^"\n]*"(?:[,;\t| ]"[^"\n]*")+\r?$')
_BARE_NA = re.compile(rb'("[^"]*")|(?<![^,;\t| \n])NA(?![^,;\t| \r\n])')
_Rows = Iterator[tuple[int, list[str]]]
_Shape = TypeVar("_Shape")


def limit(path: Path, count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{path} has more than {most:,} {what}, which is the limit.")


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise OSError(f"it holds {len(names)} files, not one; unpack it")
        return archive.open(names[0])


_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}


def inner_suffix(path: Path) -> str:
    """`.csv` for `a.CSV` and for `a.csv.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def read_bytes(path: Path, count: int | None = None) -> bytes:
    """Unpacked, if its name says that it is compressed."""
    try:
        with _OPENERS.get(path.suffix.lower(), lambda path: path.open("rb"))(path) as file:
            data = file.read(count or MAX_BYTES + 1)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    limit(path, len(data), MAX_BYTES, "bytes once unpacked")
    return data


def head(path: Path, count: int = 2**24) -> bytes:
    """Enough of a file to tell what it holds; nothing if it is hidden, or not ours to read."""
    try:
        return b"" if path.name.startswith(".") or not path.is_file() else read_bytes(path, count)
    except InputError:
        return b""


def load_json(path: Path) -> Any:
    """JSON Lines give a list."""
    data, lines = read_bytes(path), inner_suffix(path) in (".jsonl", ".ndjson")
    limit(path, sum(map(data.count, b",[{")), MAX_JSON_VALUES, "values")
    try:  # The lines stay where they are, so that an error names the right one.
        text = data.decode("utf-8-sig") if lines else ""
        return json.loads("[" + re.sub(r"}(?=\s*[\r\n]\s*{)", "},", text) + "]" if lines else data)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; the limit is about 900 levels.") from None
    except ValueError as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from None


def records(listing: Listing, content: Any, key: str, shape: type[_Shape]) -> Iterator[tuple[str, _Shape]]:
    """The list under `key`, each record with its place. One of another shape is noted as a fault."""
    path, adapter = listing.files[0], TypeAdapter(shape)
    if not isinstance(content.get(key), list):
        raise InputError(f"{path} has no list named '{key}'.")
    for number, record in enumerate(content.pop(key)):
        where = f"{path.name}, {key}[{number}]"
        try:
            yield where, adapter.validate_python(record)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
            listing.faults.append(f"{where}: {place or 'the record'}: {fault['msg']}.")


def column_key(name: str) -> str:
    """One spelling of a column's name. R writes a dot for a space."""
    return re.sub(r"[\s_.\-\ufeff]", "", name.lower())


def find_column(names: Iterable[str], wanted: str) -> list[str]:
    """The column of that name, in a list that is empty if there is none."""
    if len(found := [name for name in names if column_key(name) == column_key(wanted)]) > 1:
        raise InputError(f"The table has two columns named {wanted}.")
    return found


def shown(names: Iterable[str]) -> str:
    return some([repr(name[:30]) for name in names], 30)


def read_table(path: Path, roles: Mapping[str, str], faults: list[str], encoding: str = "") -> pd.DataFrame:
    """Every column as text, indexed by line. A row with too many cells is noted as a fault, and left out.

    `roles` gives the role of each name that a column may have. The header is the row that names the most
    roles, under any of the usual separators or on any sheet.
    """
    if inner_suffix(path) in (".json", ".jsonl", ".ndjson"):
        return _of_records(path, load_json(path))
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook(path, roles, faults)
    data = read_bytes(path)
    if quoted := bool(_QUOTED_HEADER.search(data[: 2**16])):  # Where text is quoted, a bare NA is no text.
        data = _BARE_NA.sub(lambda match: match[1] or MISSING.encode(), data)
    separators = ",;\t|" + " " * (quoted or inner_suffix(path) == ".txt")
    encoding = (encoding or "utf-8").upper()
    try:
        readings = {each: _headed(_text_rows(data, each, encoding), roles) for each in separators}
        best, (_, line) = max(readings.items(), key=lambda each: each[1][0])
        return _table(path, (row for row in _text_rows(data, best, encoding) if row[0] >= line), faults)
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or as xlsx.") from None
    except (LookupError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as {encoding} CSV: {error}.") from None


def _of_records(path: Path, content: Any) -> pd.DataFrame:
    def text(value: object) -> str:
        return MISSING if value is None else value.strip() if isinstance(value, str) else json.dumps(value)

    if not (isinstance(content, list) and all(isinstance(each, dict) for each in content)):
        raise InputError(f"{path} is neither a list of records nor in a format that tdlib knows.")
    limit(path, len(content), MAX_ROWS, "rows")
    cells = [{name: text(value) for name, value in each.items()} for each in content]
    return pd.DataFrame(cells, range(1, len(cells) + 1), dtype=object).fillna("")


def named_rows(
    listing: Listing, path: Path, needed: list[str], optional: list[str], *gaps: str, encoding: str = ""
) -> list[Any]:
    """A table of a format that fixes its columns' names. Each row has those, and `where`."""
    wanted = [*needed, *optional]
    cells = read_table(path, {column_key(name): name for name in wanted}, listing.faults, encoding)
    found = {name: cells[column] for name in wanted for column in find_column(cells, name)}
    if absent := [name for name in needed if name not in found]:
        raise InputError(f"{path} has no column named {', '.join(absent)}. It has {shown(cells)}.")
    table = pd.DataFrame(found).reindex(columns=wanted, fill_value="")
    table[optional] = table[optional].mask(table[optional].isin([MISSING, "NA", *gaps]), "")
    listing.files += [path] * (path not in listing.files)
    return list(table.assign(where=[f"{path.name}, line {line}" for line in table.index]).itertuples(False))


def _headed(rows: _Rows, roles: Mapping[str, str]) -> tuple[tuple[int, bool, int], int]:
    """How much the likeliest row looks like a header, and its line."""
    best = (0, False, 0), 0
    with suppress(csv.Error):  # Quotes may pair up only under the right separator.
        for line, cells in islice(rows, _TITLE_ROWS):
            keys = set(map(column_key, cells)) - {""}
            fit = len({roles[key] for key in keys & roles.keys()}), len(keys) > 1, len(cells)
            best = (fit, line) if fit > best[0] else best
    return best


def _text_rows(data: bytes, separator: str, encoding: str) -> _Rows:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig" if encoding in ("UTF-8", "UTF8") else encoding)
    # The added blank line comes back as an empty row, unless an open quote swallows it.
    reader, end = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        start, end = end + 1, reader.line_num
        if any(stripped := [cell.strip() for cell in cells]):
            yield start, stripped
    if cells:
        raise csv.Error(f"a quote on line {start} is never closed")


def _workbook(path: Path, roles: Mapping[str, str], faults: list[str]) -> pd.DataFrame:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes once unpacked")
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            sheets = {sheet: _headed(_sheet_rows(sheet), roles) for sheet in visible}
            best, (fit, line) = max(sheets.items(), key=lambda each: each[1][0])
            if fit[0] and (count := sum(each[0] >= min(fit[0], 3) for each, _ in sheets.values())) > 1:
                raise InputError(f"{count} sheets of {path} list images. Put all the rows on one sheet.")
            return _table(path, (row for row in _sheet_rows(best) if row[0] >= line), faults)
    except InputError:
        raise
    except Exception as error:  # The archive, the XML parser and openpyxl each raise their own.
        raise InputError(f"Cannot read {path} as an xlsx workbook: {error}.") from None


def _sheet_rows(sheet: Any) -> _Rows:
    def text(cell: Any) -> str:
        if isinstance(cell.value, int | float) and cell.value % 1 == 0 and not isinstance(cell.value, bool):
            digits = cell.number_format if re.fullmatch("0+", cell.number_format) else ""
            return str(int(cell.value)).zfill(len(digits))
        return "" if cell.value is None else str(cell.value).strip()

    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
    for line, row in enumerate(islice(sheet.rows, 2**20), 1):  # No spreadsheet has more.
        if any(cells := [text(cell) for cell in row]):
            yield line, cells


def _table(path: Path, rows: _Rows, faults: list[str]) -> pd.DataFrame:
    """The first row is the header. Files that were joined repeat it."""
    header = next(rows, (0, []))[1]
    body = dict(islice((row for row in rows if row[1] != header), MAX_ROWS + 1))
    limit(path, len(body), MAX_ROWS, "rows")
    numbered = all(len(cells) == len(header) + 1 and cells[0].isdigit() for cells in body.values())
    if numbered and any(cells[-1] for cells in body.values()):  # R's write.table heads no row numbers.
        header = ["", *header]
    width = len(header)
    for line in [line for line, cells in body.items() if any(cells[width:])]:
        faults.append(f"{path.name}, line {line}: more cells than columns. Is a separator left unquoted?")
        del body[line]
    padded = [cells if len(cells) == width else (cells + [""] * width)[:width] for cells in body.values()]
    table = pd.DataFrame(padded, list(body), header, dtype=object)
    return table.loc[:, [bool(column_key(name)) for name in header]].replace("#N/A", MISSING)
