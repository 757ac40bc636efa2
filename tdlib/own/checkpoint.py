"""A checkpoint that WILDS's own scripts saved, such as `best_model.pth`, as one of our models."""

import re
from pathlib import Path

import torch

from tdlib.data.wilds import camelyon17, fmow, iwildcam
from tdlib.errors import InputError
from tdlib.settings import Settings, make_settings
from tdlib.train.models import Classifier

_TRAINED_ON = {
    (182, 2048): ("iwildcam", "resnet50", 448, ()),
    (2, 1024): ("camelyon17", "densenet121", 96, camelyon17.CLASSES),
    (62, 1024): ("fmow", "densenet121", 224, fmow.CLASSES),
}
"""The file names neither its dataset nor its network, but the shape of its head tells WILDS's three apart."""
_HEAD = re.compile(r"model\.(?:fc|classifier|1)\.(.+)")
_FEATURIZER = re.compile(r"model\.(?!domain_classifier\.|embeddings\.)(?:featurizer\.|0\.)?(.+)")
"""ERM's `model` is torchvision's, CORAL's is a pair, and DANN's and CDAN's have further, named parts."""


def load_checkpoint(path: Path, data: Path | None) -> tuple[Settings, list[str], Classifier]:
    """Its settings, classes and model. Without `data`, iWildCam's classes have their numbers for names."""
    weights = {}
    try:
        for key, tensor in torch.load(path, "cpu", weights_only=True)["algorithm"].items():
            if match := _HEAD.fullmatch(key) or _FEATURIZER.fullmatch(key):
                weights[f"{'head' if match.re is _HEAD else 'featurizer'}.{match[1]}"] = tensor
        count, _ = shape = weights["head.weight"].shape
        dataset, network, side, classes = _TRAINED_ON[shape]
        model = Classifier(network, False, (side, side), count)
        model.load_state_dict(weights)
    except Exception:  # torch raises whatever its unpickler meets, with advice to load the file unsafely.
        raise InputError(
            f"{path} is not a whole checkpoint of WILDS's scripts that holds only weights: of ResNet-50 on "
            "iWildCam, or of DenseNet-121 on Camelyon17 or FMoW. For a model of tdlib's, give its folder."
        ) from None
    if not classes:
        classes = iwildcam.read(data, images=False).classes if data else tuple(map(str, range(count)))
    if len(classes) != count:
        raise InputError(f"{path} has {count} classes, and the categories.csv of {data} has {len(classes)}.")
    given = {"dataset": dataset, "method": "erm", "model": network, "size": side, "precision": "float32"}
    return make_settings(given), list(classes), model
