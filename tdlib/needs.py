"""Whether a dataset has what a run's settings ask of it. Nothing falls back silently."""

from tdlib.data.dataset import EMPTY, Dataset
from tdlib.data.sources import SOURCES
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
}
_BLIND_CUTOUT = "A box-aware {method} needs boxes, and {dataset} has none. {remedy}; or set box_aware=false."


def lacks(settings: Settings, dataset: Dataset) -> str:
    """What the method needs and the dataset has not, in words; or else nothing."""
    missing = [_LACKS[need] for need in settings.spec.needs if need not in dataset.has]
    if settings.box_aware and "boxes" not in dataset.has:
        missing.append(_BLIND_CUTOUT)
    remedy = SOURCES[settings.dataset].boxes_from
    return missing[0].format(method=settings.method, dataset=dataset.name, remedy=remedy) if missing else ""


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
