"""Whether a dataset has what a run's settings ask of it. Nothing falls back silently."""

from tdlib.analyse.selection import AT_EPOCHS
from tdlib.data.dataset import EMPTY, Dataset
from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.settings import Settings

_WHERE = {
    "iwildcam": (
        "Unpack the authors' archive, CodaLab bundle 0x9c36b6027a32425b89d6dbfe2dc7999d, so that "
        "instance_masks/ or megadetector_results.json lies beside iwildcam_v2.0/"
    )
}
_OTHERWISE = "Give a `boxes` or `mask` column, or MegaDetector's JSON beside the images' listing"


def has_domains(dataset: Dataset) -> bool:
    return bool(dataset.training_domains.max() >= 1)


def check_needs(settings: Settings, dataset: Dataset) -> None:
    name, needs = settings.method, METHODS[settings.method].needs
    if "domains" in needs and not has_domains(dataset):
        raise InputError(f"{name} needs two training domains or more, and {dataset.name} has one.")

    train, where = dataset.rows("train"), _WHERE.get(dataset.name, _OTHERWISE)
    boxed = "boxes" in dataset.table and any(dataset.boxes(row) for row in train)
    if "foregrounds" in needs and not boxed and not dataset.read_mask:
        raise InputError(
            f"{name} needs masks or boxes, and {dataset.name} has neither. {where}; or leave it out."
        )
    if settings.box_aware and not boxed:
        raise InputError(
            f"A box-aware {name} needs boxes, and {dataset.name} has none. {where}; or set box_aware=false."
        )

    usable = dataset.table[dataset.table.split.isin(["train", "background"])]
    if "backgrounds" in needs and not usable.label.isin([dataset.empty_label, -1]).any():
        raise InputError(
            f"{name} needs backgrounds, and no training image of {dataset.name} has the label '{EMPTY}'. "
            "Give the frames with no animal that label, or leave the method out with --methods."
        )

    if settings.select and settings.select != "last":
        split, metric = settings.select.removesuffix(AT_EPOCHS).split(":")
        if split not in dataset.scored_splits or metric not in dataset.metrics:
            raise InputError(
                f"Cannot select by {settings.select}: {dataset.name} has no {metric} on {split}."
            )
        if settings.select.endswith(AT_EPOCHS) and not (settings.each_epoch or settings.validate_every):
            raise InputError(f"Selecting by {settings.select} needs each_epoch=true.")
