"""Giving a run the data that its settings ask for, or saying what is missing. Nothing falls back silently."""

from tdlib.data.dataset import EMPTY, Dataset
from tdlib.data.sources import SOURCES
from tdlib.data.splits import all_for_training
from tdlib.data.unlabelled import with_unlabelled
from tdlib.errors import InputError
from tdlib.kinds import Need
from tdlib.selection import AT_EPOCHS
from tdlib.settings import Settings

_LACKS: dict[Need, str] = {
    "domains": "{method} needs two training domains or more, and {dataset} has one.",
    "foregrounds": "{method} needs masks or boxes, and {dataset} has neither. {remedy}; or leave it out.",
    "boxes": "{method} needs boxes, and {dataset} has none. {remedy}; or leave it out.",
    "backgrounds": "{method} needs backgrounds, and no training image of {dataset} has the label "
    f"'{EMPTY}'. Give the frames with no animal that label, or leave the method out with --methods.",
    "stain": "{method} needs stained tissue, and {dataset} has none.",
    "air": "{method} needs satellite images, and {dataset} has none.",
    "unlabelled": "{method} needs images without labels, and {dataset} has none. "
    "{unlabelled}; or leave it out.",
}
_BLIND_CUTOUT = "A box-aware {method} needs boxes, and {dataset} has none. {remedy}; or set box_aware=false."


def lacks(settings: Settings, dataset: Dataset) -> str:
    """What the method needs and the dataset has not, in words; or else nothing."""
    missing = [_LACKS[need] for need in settings.spec.needs if need not in dataset.has]
    if settings.box_aware and "boxes" not in dataset.has:
        missing.append(_BLIND_CUTOUT)
    source = SOURCES[settings.dataset]
    remedies = {"remedy": source.boxes_from, "unlabelled": source.unlabelled_from}
    return missing[0].format(method=settings.method, dataset=dataset.name, **remedies) if missing else ""


def check_needs(settings: Settings, dataset: Dataset) -> None:
    if missing := lacks(settings, dataset):
        raise InputError(missing)
    if settings.select and settings.select != "last":
        split, metric = settings.select.removesuffix(AT_EPOCHS).split(":")
        if split not in dataset.scored_splits or metric not in dataset.metrics:
            raise InputError(
                f"Cannot select by {settings.select}: {dataset.name} has no {metric} on {split}."
            )
        if settings.select.endswith(AT_EPOCHS) and not (settings.each_epoch or settings.validate_every):
            raise InputError(f"Selecting by {settings.select} needs each_epoch=true.")


def count_folds(settings: Settings, dataset: Dataset) -> int:
    """A method that borrows half of the test images as unlabelled runs each fold once for each half."""
    twice = dataset.transductive and "unlabelled" in settings.spec.needs
    return (settings.folds or dataset.folds) * (2 if twice else 1)


def data_fold(settings: Settings, dataset: Dataset) -> int:
    """Which of the dataset's folds the run is on. One that does not exist is left for `resplit` to refuse."""
    exists = settings.fold < count_folds(settings, dataset)
    return settings.fold % (settings.folds or dataset.folds) if exists else settings.fold


def seen_by(settings: Settings, dataset: Dataset) -> Dataset:
    """One fold of a dataset, as this run trains on it and scores it. The run is named after that."""
    if settings.all_images and dataset.has_eval_splits:
        dataset = all_for_training(dataset)
    check_needs(settings, dataset)
    if "unlabelled" in settings.spec.needs:
        return with_unlabelled(dataset, settings.fold // dataset.folds % 2)
    return dataset
