"""Writing files so that a kill never leaves half of one, and a spreadsheet never runs one."""

import json
import os
import re
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from gzip import compress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import yaml

from tdlib.errors import Damaged, InputError, WriteError

YAML_BYTES, YAML_VALUES = 2**17, 20_000
_TEXT_COLUMNS = (
    "class",
    "dataset",
    "domain",
    "group",
    "image",
    "method",
    "region",
    "run",
    "study",
    "variant",
)
_FORMULA = re.compile(r"^(?=[=+\-@\t\r'])")


@contextmanager
def replacing(path: Path, alone: bool = True) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` once it is whole and on the disk.

    `alone` says that a lock keeps other writers away, so that the next one overwrites what a kill left.
    """
    partial = path.with_name(f".partial-{path.name}" if alone else f".partial-{uuid4().hex}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        _move(partial, path)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _move(partial: Path, path: Path) -> None:
    """Windows cannot replace a file while another process reads it, as a study does to show progress."""
    for pause in (0.05, 0.2, 1, 4) if sys.platform == "win32" else ():
        try:
            partial.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        newer = content["format"] > newest_format
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise Damaged(f"Cannot read {path}: {error!r}.") from None
    except OSError as error:  # The file may well be whole.
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if newer:
        raise InputError(f"{path} has format {content['format']}, which needs a newer tdlib.")
    return content


def as_text(cell: str) -> str:
    """With a leading apostrophe if a spreadsheet would take it for a formula."""
    return _FORMULA.sub("'", cell)


def table_bytes(table: pd.DataFrame, gzip: bool = False, text: Sequence[str] = ()) -> bytes:
    """A CSV file whose text stays text in a spreadsheet. `text` names further columns that hold any."""
    quoted = {
        column: table[column].fillna("").astype(str).map(as_text, na_action="ignore")
        for column in table.columns.intersection([*_TEXT_COLUMNS, *text])
    }
    written = table.assign(**quoted).to_csv(index=False, lineterminator="\r\n")
    content = written.encode(errors="backslashreplace")  # A file's name need not be valid text.
    return compress(content, mtime=0) if gzip else content


def write_table(path: Path, table: pd.DataFrame, text: Sequence[str] = ()) -> None:
    with replacing(path) as partial:
        partial.write_bytes(table_bytes(table, path.suffix == ".gz", text))


def read_table(path: Path) -> pd.DataFrame:
    """Read what `write_table` wrote. `NA` and `007` stay text."""
    try:
        table = pd.read_csv(
            path, dtype=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=""
        )
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise Damaged(f"Cannot read {path}: {error}.") from None
    text = table.columns.intersection(_TEXT_COLUMNS)
    return table.assign(**{column: table[column].fillna("").str.removeprefix("'") for column in text})


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, so that `no` or `007` stays what it is, and refuses a key given twice."""

    def construct_document(self, node: yaml.Node) -> Any:
        waiting, count = [node], 0
        while waiting:  # An alias counts each time that it is used.
            inner = waiting.pop().value
            if isinstance(inner, list):
                waiting += [part for each in inner for part in (each if isinstance(each, tuple) else [each])]
            if (count := count + 1) > YAML_VALUES:
                raise yaml.YAMLError(f"it has more than {YAML_VALUES:,} keys and values, which is the limit")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.YAMLError(f"'{key.value}' is given again on line {key.start_mark.line + 1}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > YAML_BYTES:
        raise InputError(f"{path} has more than {YAML_BYTES:,} bytes, which is the limit.")
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"Cannot read {path} as YAML: {reason}") from None
