"""Measuring a dataset's images, as they are and under each augmentation."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from tdlib import usercode
from tdlib.augment.build import CustomAugmentation
from tdlib.data.dataset import Dataset, Pixels, Rows
from tdlib.diagnose.features import Measures, measure
from tdlib.diagnose.gap import Gap, find_gap, predictions
from tdlib.diagnose.probes import bent, label_skills, skills_within
from tdlib.diagnose.sample import sample

PLAIN = "No augmentation"
MOST_AUGMENTED, DRAWS = 2000, 4
_BATCH, _THREADS = 50, 2


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Skills are as `tdlib.diagnose.probes` defines them. One that cannot be told is NaN."""

    dataset: Dataset
    table: pd.DataFrame
    """The rows that were looked at, as `sample` gives them."""
    gap: Gap | None
    properties: pd.DataFrame
    """Each one's skill for the `domain`, and for the label in `training` and `validation`; and `shortcut`."""
    augmentations: pd.DataFrame
    """The skill that each leaves for the `domain` and for the `label`, and in training to each shortcut."""
    draws: Pixels
    """For each augmentation: one image, some draws, and as many of its class from other domains, if any."""

    @property
    def shortcuts(self) -> list[str]:
        return list(self.properties.index[self.properties.shortcut])

    def trying(self, augmentations: Mapping[str, Any], progress: bool = False) -> "Diagnosis":
        """The same with these augmentations, each of which is whatever `train` takes as one."""
        ready = {name: _as_in_training(each, self.dataset) for name, each in augmentations.items()}
        effects = {PLAIN: self.augmentations.loc[PLAIN].to_dict()}
        for name, each in ready.items():
            measured = _measure(self.dataset, self.table[:MOST_AUGMENTED], each, name if progress else "")
            effects[name] = _effect(*measured, self.shortcuts)
        draws = _draws(self.dataset, self.table, ready.values())
        return replace(self, augmentations=pd.DataFrame(effects).T, draws=draws)


def diagnose(dataset: Dataset, augmentations: Mapping[str, Any] = {}, progress: bool = False) -> Diagnosis:
    """Look at the dataset's training and validation rows, and try each of the named augmentations on them."""
    table, sizes = sample(dataset), dict[str, tuple[int, int]]()
    for each in augmentations.values():  # If a user's code fails, let it do so at once.
        next(_batches(dataset, table.row[:_BATCH].to_numpy(), _as_in_training(each, dataset)))

    def read_image(name: str) -> Image.Image:
        sizes[name] = (image := dataset.read_image(name)).size
        return image

    noting = replace(dataset, read_image=read_image)
    table, measures = _measure(noting, table, None, "Reading" if progress else "")
    table["size"] = [sizes.get(name, dataset.size) for name in dataset.table.image[table.row]]
    gap, properties = (
        find_gap(predictions(table, _seen(measures)), dataset.metric),
        _properties(table, measures),
    )
    some = {name: each[:MOST_AUGMENTED] for name, each in measures.items()}
    plain = _effect(table[:MOST_AUGMENTED], some, list(properties.index[properties.shortcut]))
    found = Diagnosis(noting, table, gap, properties, pd.DataFrame([plain], [PLAIN]), np.empty(0, np.uint8))
    return found.trying(augmentations, progress)


def _measure(
    dataset: Dataset, table: pd.DataFrame, augmentation: Any, title: str
) -> tuple[pd.DataFrame, Measures]:
    """The rows that the augmented images come from, and their measures. With a `title` it shows progress."""
    sources, batches, quiet = [], [], {} if title else {"disable": True}
    with tqdm(desc=title, total=len(table), unit="image", leave=False, **quiet) as bar:
        for rows, images in _batches(dataset, table.row.to_numpy(), augmentation):
            batches.append(
                measure(images, dataset.foregrounds(rows) if "foregrounds" in dataset.has else None)
            )
            sources += list(rows)
            bar.update(len(rows))
    joined = {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}
    return table.set_index("row").loc[sources].reset_index(), joined


def _seen(measures: Measures) -> NDArray:
    """What a model could go by. It is given no boxes."""
    return np.hstack([each for name, each in measures.items() if name != "background"])


def _plain(table: pd.DataFrame, measures: Measures) -> Measures:
    """The plain properties, ready for a linear rule, without those that all images share."""
    every = measures | {"size": np.log(table["size"].tolist())}
    return {name: bent(each) for name, each in every.items() if name != "patterns" and np.ptp(each, 0).any()}


def _properties(table: pd.DataFrame, measures: Measures) -> pd.DataFrame:
    plain = _plain(table, measures)
    return skills_within(table, plain, "domain", "label").to_frame("domain").join(label_skills(table, plain))


def _effect(table: pd.DataFrame, measures: Measures, shortcuts: list[str]) -> dict[str, float]:
    seen, plain = {"all": _seen(measures)}, _plain(table, measures)
    left = label_skills(table, {name: plain[name] for name in shortcuts if name in plain}).training
    return {
        "domain": skills_within(table, seen, "domain", "label")["all"],
        "label": skills_within(table, seen, "label", "domain")["all"],
        **left.reindex(shortcuts, fill_value=0),
    }


def _as_in_training(augmentation: Any, dataset: Dataset) -> Any:
    if hasattr(augmentation, "with_targets") and not inspect.isclass(augmentation):
        return augmentation
    reference, source = usercode.hand_over(augmentation, f"{usercode.GIVEN}:The augmentation")
    return CustomAugmentation(reference, source, {}, dataset)


def _batches(dataset: Dataset, rows: Rows, augmentation: Any, seed: int = 0) -> Iterator[tuple[Rows, Tensor]]:
    """The augmented images, with the row that each mostly comes from.

    MixUp and CutMix may return mostly another image, which hides nothing. So they mix a class for each image,
    which tells. A user's code may read the true classes, so it gets those.
    """
    parts, rng = getattr(augmentation, "parts", [augmentation]), np.random.default_rng(seed)
    traced = not any(isinstance(part, CustomAugmentation) and part.mixes for part in parts)
    for some in np.array_split(rows, -(-len(rows) // _BATCH)):
        images, targets = torch.from_numpy(dataset.images(some, _THREADS)), torch.eye(len(some))
        if augmentation is not None and traced:
            images, targets = augmentation.with_targets(images, targets, some, rng)
        elif augmentation is not None:
            images, _ = augmentation.with_targets(images, torch.from_numpy(dataset.one_hot(some)), some, rng)
        yield some[targets.argmax(dim=1).numpy()], images.detach()


def _draws(dataset: Dataset, table: pd.DataFrame, augmentations: Iterable[Any]) -> Pixels:
    some = dataset.examples(8)
    row = some[dataset.images(some).std(axis=(2, 3)).sum(axis=1).argmax()]  # A flat one would show little.
    label, domain = dataset.table.loc[row, ["label", "domain"]]
    others = table[(dataset.table.label.to_numpy()[table.row] == label) & (table.domain != domain)]
    by_turns = others.row.to_numpy()[others.groupby("domain").cumcount().to_numpy().argsort(kind="stable")]
    batch, sheet = np.r_[row, table.row[: _BATCH - 1]], []
    for place, each in enumerate(augmentations):
        drawn = [next(_batches(dataset, batch, each, seed))[1][0].numpy() for seed in range(1, DRAWS + 1)]
        real = np.resize(np.roll(by_turns, -DRAWS * place), DRAWS * bool(len(by_turns)))
        sheet.append([*dataset.images([row]), *drawn, *dataset.images(real)])
    return np.array(sheet)
