"""Everything that can be set for one run, and the run's identity."""

import re
from collections.abc import Callable, Mapping
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from tdlib.backbones import arguments_text, located, names_weights
from tdlib.data.sources import SOURCES, dataset_names, source
from tdlib.definition import Definition, method_named
from tdlib.errors import InputError, bad_value, match_name
from tdlib.methods import HPARAMS, METHODS, PRETRAINING, REFERENCE, Method
from tdlib.selection import RULES


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Count = Annotated[int, BeforeValidator(_not_a_switch)]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
_UNNAMED = "outside the identity"
"""Marks a setting that does not shape what is trained, and so is left out of a run's name."""


class Settings(BaseModel):
    """One run's settings. A default never changes, since a run's identity leaves the defaults out."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    dataset: str
    """A dataset's name."""
    method: str
    """A method's name."""
    definition: Definition | None = None
    """What a method of your own is made of. A study fills it in."""
    seed: Count = Field(0, ge=0, lt=2**32)
    """Decides the initial weights, the order of the data and the augmentations."""
    size: str | None = None
    """`96` or `160x112`: the width and height that images are squashed to. Unset, the dataset's own."""
    folds: Count | None = Field(None, ge=1)
    """Let the domains take turns at being tested, in this many folds, in place of the given splits."""
    fold: Count = Field(0, ge=0)
    """Which fold this run trains. A study runs them all."""
    split_seed: Count | None = Field(None, ge=0)
    """Draw new splits with this seed, in place of the dataset's own."""
    all_images: bool = False
    """Train on every labelled image, and score none. A study sets it for its final model."""
    pretraining: bool = False
    """Whether this run is the first stage of SwAV. Training sets it."""

    model: str = "small_cnn"
    """`small_cnn`, a network of four convolutions, or any model that the library timm knows."""
    pretrained: bool = False
    """Start from the weights of `model`. Unless it is set, a `model` that names its weights turns it on."""
    model_args: Annotated[str | None, BeforeValidator(arguments_text)] = None
    """Keyword arguments for timm, such as `{init_values: 1e-5, act_layer: torch.nn.SiLU}`."""
    pooling: Literal["class", "mean", "class_and_mean"] | None = None
    """A transformer's features: its `class` token, its patches' `mean`, or both. Unset, the model's own."""
    frozen: Number = Field(0.0, ge=0, le=1)
    """With `pretrained`, the share of the backbone's weight tensors, from the input on, left untrained."""
    probe: bool = False
    """Freeze the whole backbone, compute each image's features once, and train only a head on them."""
    views: Count = Field(2, ge=1)
    """With `probe`, how many augmented copies of each training image have their features computed."""
    steps: Count = Field(400, ge=1)
    """How many batches to train on."""
    epochs: Count | None = Field(None, ge=1)
    """How many passes over the training images to make, in place of `steps`."""
    batch_size: Count = Field(32, ge=2)
    """Images in a batch. An epoch's last batch is filled up from its first images."""
    batches_at_once: Count = Field(1, ge=1, le=1024)
    """Load and augment this many steps' images in one go, which on a GPU is faster if they are small."""
    optimizer: Literal["adam", "adamw", "amsgrad", "sgd", "larc"] = "adam"
    """The optimiser. `amsgrad` is Fish's on iWildCam, and `larc` that of SwAV's pretraining."""
    lr: Number = Field(1e-3, gt=0)
    """The learning rate. For DANN and CDAN it is the backbone's, and the head's is ten times that."""
    weight_decay: Number = Field(0.0, ge=0)
    """The optimiser's weight decay."""
    momentum: Number = Field(0.9, ge=0, lt=1)
    """The momentum of `sgd` and `larc`."""
    schedule: Literal["constant", "cosine", "one_cycle"] = "cosine"
    """How the rate changes over the run. `one_cycle` rises for the first 30%."""
    lr_decay: Number = Field(1.0, gt=0, le=1)
    """The rate is multiplied by this after each epoch, or as `decay_at` says."""
    decay_at: Literal["epoch", "validation"] = "epoch"
    """`validation` applies `lr_decay` after every evaluation, as Irie et al.'s code does."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` computes in 16 bits where the device is fast at that. The papers use `float32`."""

    evaluations: Count = Field(5, ge=1)
    """Score the model at least this many times during the run, at even intervals."""
    each_epoch: bool = False
    """Evaluate at the end of each epoch."""
    validate_every: Count | None = Field(None, ge=1)
    """Evaluate every so many steps from each epoch's start, and at its end."""
    within_epoch: Literal["all", "validation", "val"] = "all"
    """What is scored within an epoch: `all`, both `validation` splits, or `val` alone."""

    p: Number | None = Field(None, ge=0, le=1)
    """The probability that the augmentation is applied."""
    sigma: Number | None = Field(None, ge=0, le=1)
    """The strength of stain jitter or haze."""
    stains_from: Literal["image", "group"] | None = None
    """What stain normalisation measures: each `image` by itself, or its `group`, which is its whole slide."""
    strength: Number | None = Field(None, ge=0, le=1)
    """Colour jitter's strength."""
    k: Count | None = Field(None, ge=1)
    """RandAugment's operations for each image."""
    box_aware: bool | None = None
    """Whether Cutout spares the animals' boxes."""
    alpha: Number | None = Field(None, gt=0)
    """MixUp, CutMix and LISA draw their proportion from Beta(α, α). A larger α mixes more evenly."""
    mix: Literal["mixup", "cutmix"] | None = None
    """Whether LISA mixes two images by `mixup` or by `cutmix`."""
    domains_per_batch: Count | None = Field(None, ge=2)
    """How many domains a batch is drawn from, if there are as many."""
    penalty: Number | None = Field(None, ge=0)
    """λ, the weight of the penalty in DANN, CDAN, CORAL and IRM."""
    discriminator_lr: Number | None = Field(None, gt=0)
    """The learning rate of the discriminator in DANN and CDAN."""
    warmup_steps: Count | None = Field(None, ge=0)
    """Steps before IRM or Fish begins, or SwAV's prototypes move, and at most half the run."""
    group_lr: Number | None = Field(None, ge=0)
    """The step size for Group DRO's weights."""
    inner_steps: Count | None = Field(None, ge=1)
    """How many steps Fish takes, each on one domain, before it goes part of the way back."""
    meta_lr: Number | None = Field(None, gt=0)
    """Fish keeps the share `meta_lr` / `inner_steps` of the weights' change over those steps."""
    teacher: Literal["erm", "randaugment"] | None = None
    """The method that trains Noisy Student's first teacher."""
    rounds: Count | None = Field(None, ge=1, le=20)
    """How many students Noisy Student trains. Each is the next one's teacher."""
    crops: Count | None = Field(None, ge=2)
    """How many crops SwAV takes of each image, at the image's own size."""
    small_crops: Count | None = Field(None, ge=0)
    """How many small crops SwAV takes besides. Under `probe` it takes none."""
    prototypes: Count | None = Field(None, ge=2)
    """How many clusters SwAV sorts images into. Unset, ten for each class."""
    pretrain_epochs: Count | None = Field(None, ge=1)
    """SwAV's passes over the unlabelled images, in place of `pretrain_steps`."""
    pretrain_steps: Count | None = Field(None, ge=1)
    """The steps of SwAV's pretraining. Unset, as many as it then fine-tunes."""
    pretrain_batch_size: Count | None = Field(None, ge=2)
    """Images in a batch of SwAV's pretraining. Unset, `batch_size`."""
    pretrain_lr: Number | None = Field(None, gt=0)
    """The learning rate of SwAV's pretraining, for LARC."""

    metric: Annotated[Literal["accuracy", "macro_f1", "worst_region_accuracy"] | None, _UNNAMED] = None
    """The main metric, which chooses checkpoints, trials and methods. Unset, the dataset's own."""
    select: Annotated[str | None, _UNNAMED] = None
    """The rule that picks the checkpoint. Unset, the best on `val`; else on `id_val`; else the last."""
    device: Annotated[str, _UNNAMED] = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:1` or `mps`."""
    workers: Annotated[Count, _UNNAMED] = Field(4, ge=0)
    """Threads that read image files during training, if the images were not decoded beforehand."""
    store: Annotated[Literal["auto", "always", "never"], _UNNAMED] = "auto"
    """Whether a study decodes its images once, into `store/`. `auto` does if the disk has room."""
    compile: Annotated[bool, _UNNAMED] = False
    """Train through `torch.compile`."""

    @field_validator("size", mode="before")
    @classmethod
    def _width_by_height(cls, size: Any) -> str | None:
        if size is None:
            return None
        sides = re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", str(size).strip())
        if not sides or not all(16 <= int(side) <= 4096 for side in sides.groups(sides[1])):
            raise ValueError("it must be like 96 or 160x112, from 16 to 4096")
        return "x".join(str(int(side)) for side in sides.groups(sides[1]))

    @field_validator("device")
    @classmethod
    def _a_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError("it must be auto, cpu, cuda, cuda:N or mps")
        return device

    @property
    def spec(self) -> Method:
        """The method's entry in the table of methods."""
        return PRETRAINING if self.pretraining else method_named(self.method, self.definition)

    @property
    def width_and_height(self) -> tuple[int, int] | None:
        return (int(self.size.split("x")[0]), int(self.size.split("x")[1])) if self.size else None

    @property
    def built(self) -> dict[str, str]:
        """`model_args` and `pooling`, where they are set."""
        return {name: value for name in ("model_args", "pooling") if (value := getattr(self, name))}

    def hparam(self, name: str) -> Any:
        """One of the method's own settings, which `make_settings` has filled in."""
        if (value := getattr(self, name)) is None:
            raise InputError(f"{self.method} has no setting '{name}'.")
        return value

    @property
    def built_in(self) -> list[str]:
        """The built-in methods that its method is made of."""
        if not self.definition:
            return [self.method]
        parts = [part.target for part in self.definition.parts if part.role == "built-in"]
        return [REFERENCE, *parts, *filter(None, [self.definition.sampler])]

    def count_steps(self, training_images: int) -> int:
        return self.epochs * ceil(training_images / self.batch_size) if self.epochs else self.steps


_NAMING = ("dataset", "method", "definition", "pretraining")
NOT_IDENTITY = {name for name, field in Settings.model_fields.items() if _UNNAMED in field.metadata}
OF_THE_SPLITS = {"folds", "fold", "split_seed", "all_images"}
_ONLY_WITH: dict[str, tuple[str, Callable[[Settings], bool]]] = {
    "frozen": ("pretrained=true and probe=false", lambda each: each.pretrained and not each.probe),
    "model_args": ("a model from timm", lambda each: each.model != "small_cnn"),
    "views": ("probe=true", lambda each: each.probe),
    "momentum": ("optimizer=sgd or larc", lambda each: each.optimizer in ("sgd", "larc")),
    "compile": ("probe=false", lambda each: not each.probe),
    "pretrain_steps": ("pretrain_epochs unset", lambda each: not each.pretrain_epochs),
}
"""Settings that would have no effect without another."""
_CHOICES: dict[str, Any] = {"method": METHODS, "select": RULES} | {
    name: get_args(option)
    for name, field in Settings.model_fields.items()
    for option in (field.annotation, *get_args(field.annotation))
    if get_origin(option) is Literal
}


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise bad_value(error) from None


def make_settings(given: Mapping[str, Any]) -> Settings:
    """Check values as a person typed them, and fill in the method's defaults for this kind of dataset."""
    values: dict[str, Any] = {}
    choices = _CHOICES | {"dataset": dataset_names()}
    if given.get("definition"):
        choices["method"] = [str(given.get("method"))]
    for key, value in given.items():
        name = match_name("setting", key, Settings.model_fields)
        if value is not None and str(value).strip().lower() not in ("none", "null", "~"):
            values[name] = match_name(name, value, choices[name]) if name in choices else value
    if absent := [name for name in ("dataset", "method") if name not in values]:
        raise InputError(f"A run needs the setting '{absent[0]}'.")
    if "epochs" in values:
        values.pop("steps", None)
    if "model" in values:
        values["model"] = located(values["model"], Path())
        values.setdefault("pretrained", names_weights(str(values["model"])))
    named = _validated({key: values[key] for key in _NAMING if key in values})
    method, kind = named.spec, source(named.dataset).kind
    if not method.suits(kind):
        suited = [name for name, each in SOURCES.items() if method.suits(each.kind)]
        raise InputError(
            f"{values['method']} does not suit {values['dataset']}. It suits {', '.join(suited)}."
        )
    if foreign := sorted(HPARAMS.intersection(values).difference(method.parameters)):
        raise InputError(f"{values['method']} has no setting '{foreign[0]}'.")
    settings = _validated(method.defaults(kind) | values)
    for name, (other, holds) in _ONLY_WITH.items():
        if getattr(settings, name) != (usual := Settings.model_fields[name].default) and not holds(settings):
            raise InputError(f"The setting {name} needs {other}. Set that, or {name}={str(usual).lower()}.")
    if not (method.stochastic or method.pretrain_stage):  # Runs that cannot differ have one name.
        settings = settings.model_copy(update={"views": Settings.model_fields["views"].default})
    if settings.domains_per_batch and settings.batch_size < 2 * settings.domains_per_batch:
        raise InputError(
            f"{settings.method} needs two images from each of {settings.domains_per_batch} domains: raise "
            f"batch_size to {2 * settings.domains_per_batch}, or lower domains_per_batch."
        )
    return settings
