"""From the command's arguments to a dataset, and the augmentations that suit it."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from tdlib.augment.build import make_augmentation
from tdlib.data.dataset import Dataset
from tdlib.data.sources import SOURCES, dataset_names, load_dataset, source
from tdlib.diagnose.diagnosis import diagnose
from tdlib.diagnose.page import write_page
from tdlib.diagnose.words import Words
from tdlib.errors import InputError, match_name
from tdlib.extensions import extension
from tdlib.methods import HPARAMS, METHODS, Method
from tdlib.run import lacks, split
from tdlib.study.params import Study, read_study
from tdlib.study.sections import SETTINGS

LARGEST = 112
"""Larger images are shrunk to this many pixels a side, unless `--set` gives a size."""
_HEEDED = ("metric", "size", "folds", "split_seed")


def run(
    target: str, study: str | None, data: Path | None, overrides: Sequence[str], out: Path, images: bool
) -> Words:
    with redirect_stdout(sys.stderr):  # A user's code may print, and standard output may be for JSON.
        dataset, augmentations = open_target(target, study, data, overrides)
        (out := out.expanduser()).mkdir(parents=True, exist_ok=True)
        words = Words(diagnose(dataset, augmentations, progress=True))
        print(f"Page: {write_page(words, out, images)}\n")
    return words


def open_target(
    target: str, study: str | None = None, data: Path | None = None, overrides: Sequence[str] = ()
) -> tuple[Dataset, dict[str, Any]]:
    """`target` is a dataset's name, or else whatever `tdlib check` reads."""
    name, path = None, Path(target).expanduser()
    if target in SOURCES or not (path.exists() or path.suffix or len(path.parts) > 1):
        name = match_name("file, folder or dataset", target, dataset_names())
    elif data:
        raise InputError(f"--data goes with a dataset's name, and {target} is a path. Give one of the two.")
    suited = [each for each, method in METHODS.items() if method.suits(source(name or "images").kind)]
    params = read_study(study or {"datasets": [name or "images"], "methods": suited}, overrides=overrides)
    if idle := sorted(params.pinned.keys() & set(SETTINGS) - HPARAMS - set(_HEEDED)):
        raise InputError(f"{idle[0]} has no effect on a diagnosis. These have: {', '.join(_HEEDED)}.")
    listed = [
        each.dataset
        for each in params.configs
        if each.dataset == name or (not name and extension(each.dataset))
    ]
    if not listed:
        raise InputError(
            f"The study {params.name} is not about this. Add {name or 'images'} to its `datasets`."
        )
    return of_study(params, listed[0], data if name else path)


def of_study(study: Study, name: str, data: Path | None, fold: int = 0) -> tuple[Dataset, dict[str, Any]]:
    """One fold as the study splits it; and its own and the built-in augmentations, applied to every image."""
    configs = [config for config in study.with_methods(METHODS) if config.dataset == name]
    first, own = configs[0].settings(fold=fold), extension(name)
    drawn_anew = first.folds or first.split_seed is not None
    whole = own.read(data, blind=not drawn_anew) if own and data else load_dataset(name, data)
    size = first.width_and_height or whole.size
    shrink = 1 if "size" in study.pinned else min(1, LARGEST / max(size))
    shape = "x".join(str(max(16, round(shrink * side))) for side in size)
    dataset, made = split(configs[0].settings(fold=fold, size=shape), whole), {}
    for config in (config for config in configs if _shows_one_image(config.spec)):
        settings = config.settings(**{"p": 1} if "p" in config.spec.parameters else {})
        if not (lack := lacks(settings, dataset)):
            made[config.variant.title] = make_augmentation(settings, dataset)
        elif config.definition and not config.optional:
            raise InputError(lack)
    return dataset, made


def _shows_one_image(method: Method) -> bool:
    augments = any(part.augmentation for part in method.each_part)
    return augments and method.n_inputs == 1 and not method.pretrain_stage
