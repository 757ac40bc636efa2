"""The Parquet mirror of Camelyon17. Parquet is slow to read at random, so its images are unpacked once."""

import re
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from tdlib.data.wilds.unpack import unpack_once
from tdlib.errors import InputError, some

NAME = "wltjr1007/Camelyon17-WILDS"
CREDIT = f"Read from the mirror {NAME}, which has not been compared with WILDS's own files."
PREFIX = "mirror/"
"""How the names of its images begin."""
_SHARD = re.compile(r"(train|validation|test)-\d{5}-of-(\d{5})\.parquet")
_NUMBERS = ["image_id", "label", "slide", "center"]


def shards(data: Path) -> list[Path]:
    """The mirror's files, if `data` is their folder or up to two above it. A missing one is an error."""
    homes = [data, *(path for path in data.glob("*") if "camelyon17" in path.name.lower())]
    for folder in (folder for home in homes for folder in (home, home / "data")):
        if found := [match for path in folder.glob("*.parquet") if (match := _SHARD.fullmatch(path.name))]:
            counts = dict(sorted((match[1], int(match[2])) for match in found))
            names = [f"{split}-{i:05}-of-{n:05}.parquet" for split, n in counts.items() for i in range(n)]
            names += [f"{split}-*" for split in ("train", "validation", "test") if split not in counts]
            if lacking := [name for name in names if not (folder / name).is_file()]:
                raise InputError(f"The mirror in {folder} is not whole: it lacks {some(lacking)}.")
            return [folder.absolute() / name for name in names]
    return []


def unpack(paths: list[Path]) -> Path:
    """A folder of the images, with a `metadata.csv` in the order of `image_id`."""

    def write(folder: Path) -> None:
        table = pd.concat(_write_images(path, folder) for path in tqdm(paths, unit="file", delay=2))
        if len(twice := table.image_id[table.image_id.duplicated()]):
            raise InputError(f"The mirror in {paths[0].parent} has the image_id {twice.iloc[0]} twice.")
        table = table.sort_values("image_id").rename(columns={"label": "tumor"})
        table.to_csv(folder / "metadata.csv", index=False)

    return unpack_once(paths, paths[0].with_name("camelyon17"), write)


def _write_images(path: Path, folder: Path) -> pd.DataFrame:
    import pyarrow.parquet as parquet

    rows = []
    try:
        with parquet.ParquetFile(path) as file:
            if absent := sorted({"image", *_NUMBERS}.difference(file.schema_arrow.names)):
                raise ValueError(f"it has no column named {some(absent)}")
            for batch in file.iter_batches(1000, columns=["image", *_NUMBERS]):
                for row in batch.to_pylist():
                    numbers = [int(row[column]) for column in _NUMBERS]
                    name = f"{PREFIX}{numbers[0] // 1000}/{numbers[0]}.png"
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    image = row["image"]
                    (folder / name).write_bytes(image["bytes"] if isinstance(image, dict) else image)
                    rows.append([name, *numbers])
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"Cannot unpack {path} as a part of {NAME}: {error}.") from None
    # As in WILDS's table, the centre then decides val and test.
    split = int(not path.name.startswith("train"))
    return pd.DataFrame(rows, columns=["image", *_NUMBERS]).assign(split=split)
