"""A WILDS release on disk: finding a copy of it, and reading its tables."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tdlib.data.dataset import Unlabelled
from tdlib.data.wilds.unpack import extract
from tdlib.errors import InputError, MissingData, some


class Release(NamedTuple):
    name: str
    version: str
    table: str
    images: str
    counts: Mapping[str, int]
    """The official number of images in each split."""
    credit: str

    @property
    def folder(self) -> str:
        return f"{self.name}_v{self.version}"

    def find(self, data: Path, alternative: str = "") -> Path:
        """The folder that holds the table and the images. An archive is unpacked first."""
        if folder := self._among([data / self.folder, data]):
            return folder
        if archives := self._archives(data):
            if len(archives) > 1:
                raise InputError(f"Give one of these with --data: {some([str(each) for each in archives])}.")
            unpacked = extract(archives[0])
            if folder := self._among([unpacked, *sorted(unpacked.iterdir())]):
                return folder
            raise InputError(
                f"{archives[0]} is not {self.folder}: it lacks {self.table} or {self.images}/. "
                f"It was unpacked into {unpacked}."
            )
        raise MissingData(
            f"There is no {self.folder}/{self.table} in {data}. Bring a copy of WILDS's {self.folder}, "
            f"unpacked or as {self.folder}.tar.gz{alternative}, and give its place with --data."
        )

    def find_tables(self, data: Path) -> Path:
        """The folder that holds the table, with or without the images. `data` may be the table itself."""
        places = [data / self.folder, data.parent if data.name == self.table else data]
        return next((folder for folder in places if (folder / self.table).is_file()), None) or self.find(data)

    def unlabelled(self, data: Path, read: Callable[[Path], Unlabelled]) -> Callable[[], Unlabelled] | None:
        """What opens this release of unlabelled images, if it lies unpacked in `data` or beside it."""
        places = [each / self.folder for each in (data, data.absolute().parent)]
        return cache(partial(read, folder)) if (folder := self._among(places)) else None

    def describe(self, table: pd.DataFrame, *notes: str) -> str:
        """The credit, and a warning if the splits are not of the official sizes."""
        found = table.split.value_counts()
        odd = [f"{found.get(s, 0):,} of {n:,} in {s}" for s, n in self.counts.items() if found.get(s) != n]
        warning = f"This copy is not the official release, so its scores do not compare: {', '.join(odd)}."
        return " ".join([self.credit, *notes, *([warning] if odd else [])])

    def _among(self, folders: list[Path]) -> Path | None:
        for folder in folders:
            if (folder / self.table).is_file() and (
                folder.name == self.folder or (folder / self.images).is_dir()
            ):
                return folder.absolute()
        return None

    def _archives(self, data: Path) -> list[Path]:
        if data.is_file():
            others = tuple({"iwildcam", "camelyon17", "fmow"} - {self.name})
            return [data] if data.name.endswith((".gz", ".tgz")) and not data.name.startswith(others) else []
        inside = data if data.absolute().name == self.folder else data / self.folder
        patterns = [f"{name}.{end}" for name in (self.name, self.folder) for end in ("tar.gz", "tgz")]
        as_wilds_saves_it = inside / "archive.tar.gz"
        candidates = [*(data / pattern for pattern in patterns), as_wilds_saves_it]
        return [path for path in candidates if path.is_file()]


def read_columns(path: Path, text: Collection[str] = (), numbers: Collection[str] = ()) -> pd.DataFrame:
    """Some columns of one of WILDS's own tables: `text` as it stands, and `numbers` as integers."""
    try:
        table = pd.read_csv(path, usecols=[*text, *numbers], dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as WILDS wrote it: {error}.") from None
    if table.empty:
        raise InputError(f"{path} has no rows.")
    for column in numbers:
        require(path, table[column], table[column].str.fullmatch(r"\d{1,18}", na=False), "a whole number")
    return table.astype(dict.fromkeys(numbers, "int64"))


def require(path: Path, column: pd.Series, valid: pd.Series, what: str) -> None:
    """Refuse the first cell that is not valid, by its line."""
    if not valid.all():
        row = valid.idxmin()
        raise InputError(f"{path}, line {row + 2}: {column.name} '{column[row]}' is not {what}.")
