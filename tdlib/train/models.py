"""A featurizer and a linear head, on uint8 images."""

from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tdlib.backbones import IMAGENET, SMALL_CNN, Scale, arguments, configuration, input_scale, weights_hash
from tdlib.errors import InputError
from tdlib.tensors import scaled

ADAPTER_WIDTH = 256


class Normalise(nn.Module):
    """From uint8 to the model's scale."""

    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Scale = IMAGENET) -> None:
        super().__init__()
        mean, deviation = torch.tensor(scale)[:, :, None, None]
        self.register_buffer("scale", 1 / (255 * deviation), persistent=False)
        self.register_buffer("shift", -mean / deviation, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return scaled(images, self.scale, self.shift)


class _Pooled(nn.Sequential):
    """A transformer's class token, the mean of its patches' tokens, or both. Registers are in neither."""

    def __init__(self, transformer: nn.Module, pooling: str) -> None:
        super().__init__(transformer)
        self.pooling = pooling

    def forward(self, images: Tensor) -> Tensor:
        transformer: Any = self[0]
        tokens = transformer.forward_features(images)
        if self.pooling == "class":
            return tokens[:, 0]
        mean = tokens[:, transformer.num_prefix_tokens :].mean(1)
        return mean if self.pooling == "mean" else torch.cat([tokens[:, 0], mean], 1)


class Backbone(nn.Module):
    """From uint8 images to features."""

    def __init__(
        self,
        name: str,
        pretrained: bool,
        size: tuple[int, int],
        model_args: str | None = None,
        pooling: str | None = None,
    ) -> None:
        super().__init__()
        self.normalise = Normalise(input_scale(name, pretrained))
        self.featurizer = (
            _small_cnn(pretrained) if name == SMALL_CNN else _from_timm(name, pretrained, size, model_args)
        )
        if pooling:
            if getattr(self.featurizer, "num_prefix_tokens", -1) < (pooling != "mean"):
                raise InputError(f"{name} lacks the tokens that pooling={pooling} needs. Leave it unset.")
            self.featurizer = _Pooled(self.featurizer, pooling)
        try:
            with torch.no_grad():
                features = self.featurizer.eval()(torch.zeros(1, 3, *size[::-1]))
        except (RuntimeError, AssertionError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{name} cannot take images of {size[0]}×{size[1]}; set size. ({reason})"
            ) from None
        if features.ndim == 3:  # Some published transformers leave their tokens unpooled.
            self.featurizer = _Pooled(self.featurizer, "class")
        self.width = features.shape[-1]
        self.train()

    def freeze(self, share: float) -> None:
        """Spare the backward pass the first layers."""
        weights = list(self.featurizer.parameters())
        for weight in weights[: round(share * len(weights))]:
            weight.requires_grad_(False)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        """A frozen batch norm keeps its statistics too."""
        super().train(mode)
        for layer in self.featurizer.modules():
            if [weight.requires_grad for weight in layer.parameters(recurse=False)].count(False):
                layer.training = False
        return self

    def features(self, images: Tensor) -> Tensor:
        """An image of six channels is two inputs from one scene. Their features are set side by side."""
        inputs = images.reshape(-1, 3, *images.shape[2:])
        return self.featurizer(self.normalise(inputs)).reshape(len(images), -1)

    def forward(self, images: Tensor) -> Tensor:
        return self.features(images)


class Classifier(Backbone):
    def __init__(
        self,
        name: str,
        pretrained: bool,
        size: tuple[int, int],
        classes: int,
        n_inputs: int = 1,
        **built: str | None,
    ) -> None:
        super().__init__(name, pretrained, size, **built)
        self.head = nn.Linear(n_inputs * self.width, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class ProbeHead(nn.Module):
    """A classifier of a frozen backbone's features. With `adapter`, one small layer comes before its head."""

    centre: Tensor
    spread: Tensor

    def __init__(self, training_features: Tensor, classes: int, adapter: bool) -> None:
        super().__init__()
        width, directions = training_features.shape[1], normalize(training_features)
        self.register_buffer("centre", directions.mean(dim=0))
        self.register_buffer("spread", (directions - self.centre).square().mean().sqrt().clamp(min=1e-6))
        self.featurizer = nn.Sequential(*[nn.Linear(width, ADAPTER_WIDTH), nn.ReLU()] if adapter else [])
        self.head = nn.Linear(ADAPTER_WIDTH if adapter else width, classes)

    def features(self, embedded: Tensor) -> Tensor:
        """Each vector is scaled to length 1. Then training's have a mean of 0 and a deviation of 1."""
        return self.featurizer((normalize(embedded) - self.centre) / self.spread)

    def forward(self, embedded: Tensor) -> Tensor:
        return self.head(self.features(embedded))


Model = Classifier | ProbeHead


def frozen_backbone(name: str, pretrained: bool, size: tuple[int, int], **built: str | None) -> Backbone:
    """The probe's backbone. Without pretrained weights it has random ones, the same for every seed."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return Backbone(name, pretrained, size, **built).requires_grad_(False).eval()


def _small_cnn(pretrained: bool) -> nn.Module:
    if pretrained:
        raise InputError(
            "small_cnn has no pretrained weights. Set pretrained=false, or model to a name in timm."
        )
    layers: list[nn.Module] = []
    for narrow, wide in pairwise((3, 32, 64, 128, 128)):
        layers += [nn.Conv2d(narrow, wide, 3, 2, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _from_timm(name: str, pretrained: bool, size: tuple[int, int], model_args: str | None) -> nn.Module:
    import timm  # Seconds to import, and small_cnn does without.

    sized = {"img_size": size[::-1]} if configuration(name).get("fixed_input_size") else {}
    weights_hash(name, pretrained)  # Fetches them, or says why it cannot.
    try:
        options: dict[str, Any] = arguments(name, model_args) | sized | {"num_classes": 0}
        return timm.create_model(name, pretrained, **options)
    except Exception as error:  # The hub's client, the decoder and each architecture raise their own.
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(
            f"timm cannot build {name}{' with its weights' * pretrained} ({reason:.300}). "
            "The setting model_args must hold the arguments that its publisher passes to timm."
        ) from None
