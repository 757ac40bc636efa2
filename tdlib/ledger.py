"""The rule that we replace only what we wrote, that is unchanged since, and that can be made again.

A folder's ledger has a line for each file that tdlib wrote there: a digest, and the path within the folder.
Lines are only added, and before the file takes its place, so a kill leaves the old file or the new one, and
either is listed.
"""

import hashlib
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import pandas as pd

from tdlib.errors import InputError
from tdlib.files import replacing, table_bytes

_TEXT = {".csv", ".html", ".ipynb", ".json", ".md", ".py", ".svg", ".tex", ".txt", ".yaml"}


class NotOurs(InputError):
    """A file is in the way, and replacing it could lose someone's work."""


def digest(path: Path, content: bytes | None = None) -> str:
    """Of a file, or of what it is about to hold. What git and editors do to any text makes no difference."""
    content = path.read_bytes() if content is None else content
    if path.suffix.lower() in _TEXT:
        content = b"\n".join(content.removeprefix(BOM_UTF8).splitlines())
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Ledger:
    folder: Path
    inherited: Sequence[str] = ()
    """Patterns for the files of a format that had no ledger. They count as ours until one is begun."""
    name: str = "tdlib-ledger.txt"

    def wrote(self, path: Path) -> bool:
        """Whether we ever wrote a file of this name."""
        return path in self._unlisted() or bool(self._digests(path))

    def owns(self, path: Path) -> bool:
        """Whether the file is there, and as we wrote it."""
        return path.is_file() and (path in self._unlisted() or digest(path) in self._digests(path))

    def check(self, paths: Iterable[Path]) -> None:
        """Refuse now what `write` would refuse later."""
        for path in paths:
            if path.exists() and not self.owns(path):
                raise self._refusal(path)

    def write(
        self,
        path: Path,
        content: bytes | str | pd.DataFrame,
        otherwise: Literal["refuse", "beside", "aside"] = "refuse",
        *,
        irreplaceable: bool = False,
    ) -> Path:
        """Write a file, and return its path. `irreplaceable` says that the one there cannot be made again.

        If that one must be kept, `otherwise` says whether to refuse, to write `beside` it, or to move it
        `aside`, which suits a file that tdlib reads back by its name.
        """
        if isinstance(content, pd.DataFrame):
            content = table_bytes(content, gzip=path.suffix == ".gz")
        content = content.encode() if isinstance(content, str) else content
        new = digest(path, content)
        same = path.is_file() and digest(path) == new
        if path.exists() and not same and (irreplaceable or not self.owns(path)):
            if otherwise == "refuse":
                raise self._refusal(path)
            if otherwise == "beside":
                other = _numbered(path, "", lambda each: not irreplaceable and self.owns(each))
                print(f"{self._why(path)}, so it is kept. The new one is {other}.", file=sys.stderr)
                path = other
            else:
                other = _numbered(path, "-kept", lambda _: False)
                print(f"{self._why(path)}, so it is kept as {other}.", file=sys.stderr)
                path.rename(other)
        with replacing(path) as partial:
            partial.write_bytes(content)
            self._record(path, new)
        return path

    def remove(self, path: Path) -> bool:
        """Delete a file if it is ours, and say whether it is gone."""
        if self.owns(path):
            path.unlink()
        return not path.exists()

    def _why(self, path: Path) -> str:
        if self.owns(path):
            return f"{path} cannot be made again"
        return f"{path} " + ("has changed since tdlib wrote it" if self.wrote(path) else "is not tdlib's")

    def _refusal(self, path: Path) -> NotOurs:
        return NotOurs(f"{self._why(path)}, so it is not replaced. Move it away, or write somewhere else.")

    def _unlisted(self) -> list[Path]:
        patterns = () if (self.folder / self.name).exists() else self.inherited
        return [path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file()]

    def _key(self, path: Path) -> bytes:
        return os.fsencode(path.relative_to(self.folder).as_posix())

    def _digests(self, path: Path) -> set[str]:
        ledger, key = self.folder / self.name, self._key(path)
        lines = ledger.read_bytes().removeprefix(BOM_UTF8).splitlines() if ledger.exists() else []
        return {line[:64].decode(errors="replace") for line in lines if line[65:] == key}

    def _record(self, path: Path, new: str) -> None:
        if new in self._digests(path):
            return
        files = [*((each, digest(each)) for each in self._unlisted()), (path, new)]
        # Each begins with its line end, so that a line which a kill cut short spoils no other.
        lines = b"".join(b"\n%s %s" % (code.encode(), self._key(each)) for each, code in files)
        with (self.folder / self.name).open("ab") as ledger:
            ledger.write(lines)
            ledger.flush()
            os.fsync(ledger.fileno())


def _numbered(path: Path, mark: str, reusable: Callable[[Path], bool]) -> Path:
    """The first of `labels-2.csv`, `labels-3.csv`, … or of `labels-kept.csv`, `labels-kept-2.csv`, …"""
    suffix = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
    endings = (mark + f"-{number}" * (number > 1) for number in count(1 if mark else 2))
    names = (path.with_name(path.name.removesuffix(suffix) + ending + suffix) for ending in endings)
    return next(each for each in names if not each.exists() or reusable(each))
