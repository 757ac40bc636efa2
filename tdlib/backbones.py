"""What is known of a model from its name alone. timm takes seconds to import, so only those who ask do."""

from functools import cache
from typing import NamedTuple


class Scale(NamedTuple):
    """The mean and the deviation of red, green and blue, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


IMAGENET = Scale((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@cache
def input_scale(model: str, pretrained: bool) -> Scale:
    """How a model's inputs are normalised: as its weights expect, or from scratch as ImageNet's are."""
    if not pretrained or model == "small_cnn":
        return IMAGENET
    import timm

    try:
        about = timm.get_pretrained_cfg(model)
    except RuntimeError:  # An unknown tag, which building the model refuses with the nearest name.
        about = None
    return Scale(tuple(about.mean), tuple(about.std)) if about else IMAGENET
