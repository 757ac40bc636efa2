"""The real camera-trap sample: night frames from Caltech Camera Traps."""

from pathlib import Path

import pandas as pd

from tdlib.data.boxes import Box, from_pixels
from tdlib.data.dataset import Dataset
from tdlib.data.images import read_rgb
from tdlib.data.leaks import refuse_leaks
from tdlib.data.verify import check_images
from tdlib.errors import InputError, match_name

SPECIES = ("bobcat", "coyote", "deer", "opossum", "rabbit", "raccoon")
CREDIT = (
    "Greyscale night frames from Caltech Camera Traps (Beery, Van Horn and Perona, 2018; CDLA-Permissive), "
    "as subsampled by ACM40960/wildlife-species-recognition. Boxes are the only foreground. Over half were "
    "drawn by the dataset's annotators, which flatters Foreground Only, since it uses them at test time. "
    "No frame is labelled empty: frames without a box are never scored, and those from training cameras "
    "are Copy-Paste's backgrounds."
)


def read(folder: Path) -> Dataset:
    path = folder / "manifest.csv"
    try:
        columns = ["filename", "class", "location", "split", "bbox"]
        manifest = pd.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. `tdlib fetch cct-night` gets it again.") from None
    manifest.index += 2  # Its lines, as an editor counts them.
    manifest["filename"] = manifest.filename.str.replace("\\", "/")
    manifest = manifest.sort_values("filename")
    names = manifest.filename.tolist()
    checked = check_images(folder, names)

    entries = []
    for (line, row), file in zip(manifest.iterrows(), checked, strict=True):
        try:
            if not row.location:
                raise InputError("The location is blank.")
            if names.count(row.filename) > 1:
                raise InputError(f"{row.filename} is listed twice.")
            label = SPECIES.index(match_name("class", row["class"], SPECIES))
            split = match_name("split", row.split, ["train", "val", "test"])
            entries.append((row.filename, label, row.location, split, _boxes(row.bbox, file.size)))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    table = pd.DataFrame(entries, columns=["image", "label", "domain", "split", "boxes"])
    refuse_leaks(str(path), table.assign(picture=[file.sha256 for file in checked]))

    boxed, train = table.boxes.map(bool), table.split == "train"
    table.loc[~boxed, ["label", "split"]] = -1, "unused"
    table.loc[train & ~boxed, "split"] = "background"
    # Hashes give a shuffle that needs no seed. A camera's first three frames always stay in training.
    shuffled = table.assign(order=[file.sha256 for file in checked])[train & boxed].sort_values("order")
    table.loc[shuffled.index[shuffled.groupby("domain").cumcount() % 7 == 3], "split"] = "id_test"
    return Dataset(
        name="cct-night",
        kind="cameras",
        evidence="real-sample",
        metric="macro_f1",
        classes=SPECIES,
        size=(160, 112),
        table=table,
        read_image=lambda name: read_rgb(folder / name),
        content="".join(file.sha256 for file in checked),
        credit=CREDIT,
        transductive=True,
    )


def _boxes(text: str, size: tuple[int, int]) -> list[Box]:
    if not text:
        return []
    try:
        x, y, width, height = map(float, text.split(";"))
    except ValueError:
        raise InputError(f"The box {text!r} is not x;y;width;height.") from None
    try:
        return [from_pixels((x, y, width, height), size)]
    except ValueError as error:
        raise InputError(f"The box {text!r} {error}.") from None
