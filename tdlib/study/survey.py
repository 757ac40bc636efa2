"""What a study records of its datasets, so that the report needs no data: counts, colours and pictures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tdlib.analyse.colours import brightness_table
from tdlib.data.dataset import Dataset
from tdlib.files import replacing, write_table
from tdlib.folder import StudyFolder
from tdlib.report.style import sheet, short


def record_datasets(folder: StudyFolder, folds: Sequence[tuple[int, Dataset]]) -> None:
    """`folds` holds each fold of each dataset, with its number."""
    listing = pd.concat(
        dataset.table.reindex(columns=["image", "domain", "group", "split", "label"])
        .astype({"group": object})
        .fillna({"group": ""})
        .assign(dataset=dataset.name, fold=fold)
        .assign(**{"class": np.array([*dataset.classes, ""], object)[dataset.table.label]})
        for fold, dataset in folds
    )
    columns = ["dataset", "fold", "image", "class", "domain", "group", "split"]
    write_table(folder.path / "splits.csv", listing[columns])
    census = listing[listing.label >= 0].groupby(["dataset", "fold", "split", "domain", "label"]).size()
    folder.write_record("census", census.rename("n").reset_index())

    firsts = [dataset for fold, dataset in folds if fold == 0]
    if stained := [dataset for dataset in firsts if "stain" in dataset.has]:
        folder.write_record("colours", pd.concat(map(brightness_table, stained)))
    for dataset in firsts:
        _save(domain_sheet(dataset), folder, f"{dataset.name}-domains")


def domain_sheet(dataset: Dataset, each: int = 8) -> Figure:
    """Figure 1 of Gao et al.: images from the largest domains of each split."""
    rows, names = [], []
    for split, most in (("train", 3), ("val", 1), ("test", 2)):
        part = dataset.table[dataset.table.split == split].sample(frac=1, random_state=0)
        for domain in part.domain.value_counts(sort=False).nlargest(most).index:
            rows.append(np.resize(part.index[part.domain == domain][:each], each))
            names.append(f"{short(domain, 18)} ({split})")
    return sheet(np.stack([dataset.images(some) for some in rows]), names)


def record_mistakes(folder: StudyFolder, dataset: Dataset, run: str, step: int) -> None:
    if len(names := folder.run(run).mistakes(step).image):
        rows = dataset.table.reset_index().drop_duplicates("image").set_index("image")["index"][names]
        numbers = [str(number + 1) for number in range(len(rows))]
        _save(sheet(dataset.images(rows)[None], columns=numbers), folder, f"{run}-{step}-mistakes")


def _save(picture: Figure, folder: StudyFolder, name: str) -> None:
    with replacing(folder.picture_path(name)) as path:
        picture.savefig(path, dpi=120)
