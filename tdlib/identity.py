"""What shaped a run, and the name that follows from that. Two runs of one name are the same run."""

import json
from typing import Any

from tdlib import backbones
from tdlib.codehash import digest, of_library
from tdlib.data.pixels import MADE_BY
from tdlib.methods import METHODS, PRETRAINING, Method
from tdlib.settings import NOT_IDENTITY, OF_THE_SPLITS, Settings


def method_code(method: Method) -> str:
    """A hash of a built-in method's code, and of what its entry in the table says about training."""
    references = [
        f"tdlib.train.objectives.{method.objective}",
        f"tdlib.train.samplers:{method.sampler}",
        f"tdlib.train.collate:{method.collate}",
        *([f"tdlib.augment.{method.augmentation}"] if method.augmentation else []),
        *(MADE_BY[layer] for layer in method.layers if layer in MADE_BY),
    ]
    entry = dict(method.arguments), method.at_evaluation, method.n_inputs, method.adapter, method.schedule
    return digest([references, of_library(*references), entry])[:16]


def library_code(settings: Settings) -> dict[str, str]:
    """A hash for each built-in method that the run is made of, and for the built-in network."""
    methods = (
        {"pretraining": PRETRAINING} if settings.pretraining else {n: METHODS[n] for n in settings.built_in}
    )
    code = {name: method_code(method) for name, method in methods.items()}
    if settings.model == backbones.SMALL_CNN:
        code[settings.model] = of_library("tdlib.train.models:_small_cnn")
    return code


def run_name(settings: Settings, *shaped_by: Any) -> str:
    """Its dataset, method, seed and fold, and a hash of its settings and of what else it is `shaped_by`."""
    # Pretraining sees only the unlabelled images, so the folds that have the same ones share it.
    unseen = NOT_IDENTITY | (OF_THE_SPLITS if settings.pretraining else set())
    decisive = settings.model_dump(exclude_defaults=True, exclude=unseen)
    if settings.model.startswith(backbones.LOCAL):
        decisive["model"] = backbones.LOCAL
    if settings.definition:
        decisive["definition"] = settings.definition.identity
    fold = f"-fold{settings.fold}" if "fold" in decisive else ""
    hashed = digest(json.dumps([decisive, *shaped_by], sort_keys=True))
    return f"{settings.dataset}-{settings.method}-seed{settings.seed}{fold}-{hashed[:10]}"
