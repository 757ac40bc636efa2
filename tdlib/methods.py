"""The table of methods. The command line, the studies, the report and the tests all read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tdlib.kinds import KINDS, Need


class Uniform(NamedTuple):
    low: float
    high: float


class PowerOfTen(Uniform):
    """Ten to the power of a uniform draw."""


Space = Mapping[str, Uniform | list]
"""Settings to search, each with a range or a list of choices."""


@dataclass(frozen=True)
class Method:
    title: str
    notebook: str
    family: Literal[
        "baseline",
        "standard",
        "targeted",
        "ablation",
        "invariance",
        "domain",
        "unlabelled",
        "control",
        "beyond",
        "custom",
    ]
    augmentation: str | None = None
    """A class in `tdlib.augment`, as `module:Class`. It is given the settings that it names."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for the augmentation."""
    at_evaluation: bool = False
    """Whether the augmentation is applied when scoring too."""
    n_inputs: int = 1
    """How many images, stacked as channels, its augmentation makes of one. Their features are joined."""
    objective: str = "erm:Erm"
    """A class in `tdlib.train.objectives`."""
    sampler: str = "shuffled"
    """A function in `tdlib.train.samplers`."""
    collate: str = "labelled"
    """A function in `tdlib.train.collate`, which turns the sampler's rows into a batch."""
    pretrain_stage: Literal["teacher", "pretraining"] | None = None
    """The stage that is trained first, as a run of its own."""
    schedule: Literal["fixmatch"] | None = None
    """Its own schedule of rates. The setting `schedule` is then its teacher's."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Its own settings, with their defaults. A default may be a mapping from the kind of dataset."""
    search: Mapping[str, Space] = field(default_factory=dict)
    """What `tdlib tune` draws, for each kind of dataset: Tables 2 and 3 of Gao et al."""
    tuned_by: Mapping[str, str] = field(default_factory=dict)
    """For a kind of dataset, what that search minimises, where the paper does not go by validation."""
    needs: tuple[Need, ...] = ()
    """What a dataset must have."""
    layers: tuple[str, ...] = ("images",)
    """The pixels that it reads, and so what a study stores."""
    control: str | None = None
    """The method that has all of this one but its idea: the same flip, say, or the same sampler."""
    adapter: bool = False
    """Whether, under `probe`, it gets a small layer to train, as a method that shapes features must."""

    parts: tuple["Method", ...] = ()
    """What a user's own method is made of."""
    source: str = ""
    """If its augmentation or objective is a user's own code, a hash of that."""

    @property
    def each_part(self) -> tuple["Method", ...]:
        return self.parts or (self,)

    @property
    def custom_objective(self) -> "Method | None":
        """The part that is a user's own objective, if it has one."""
        return next((part for part in self.parts if part.source and not part.augmentation), None)

    @property
    def looks_at_boxes(self) -> bool:
        """Whether it needs them for new images too."""
        return self.at_evaluation and bool({"foregrounds", "boxes"}.intersection(self.needs))

    @property
    def stochastic(self) -> bool:
        """Whether it shows an image in another way each time."""
        return any(part.augmentation and not part.at_evaluation for part in self.each_part)

    def suits(self, kind: str) -> bool:
        return KINDS[kind].offers.issuperset(self.needs)

    def defaults(self, kind: str) -> dict[str, Any]:
        return {
            name: value[kind] if isinstance(value, dict) else value for name, value in self.parameters.items()
        }


def _by_kind(cameras: Any, pathology: Any, land: Any) -> dict[str, Any]:
    return {"cameras": cameras, "pathology": pathology, "land": land, "satellite": land, "images": pathology}


# The one published p on camera traps is Copy-Paste's. The other augmentations share it until they are tuned.
_P = {"p": _by_kind(0.5682688, 1.0, 1.0)}
_DOMAINS = {"domains_per_batch": _by_kind(2, 2, 8)}
_INNER_LOOP = {"inner_steps": _by_kind(10, 3, 5), "warmup_steps": _by_kind(24000, 10000, 24000)}
_CROPS = {"crops": _by_kind(2, 6, 2), "small_crops": _by_kind(2, 0, 2), "prototypes": None}
_RATE: Space = {"lr": PowerOfTen(-5, -2)}
_RATE_AND_P: Space = {**_RATE, "p": Uniform(0.5, 0.9)}
_DANN = Method(
    "DANN",
    "51_dann",
    "invariance",
    objective="adversarial:Dann",
    sampler="by_domain",
    parameters={
        **_DOMAINS,
        "penalty": _by_kind(0.5454949, 0.0126675, 0.5454949),
        "discriminator_lr": _by_kind(9.3644808e-5, 0.0019750, 9.3644808e-5),
    },
    search={
        # lr is the featurizer's rate, a tenth of the classifier's that Table 2 gives.
        "cameras": {
            "lr": PowerOfTen(-6.5, -5),
            "discriminator_lr": PowerOfTen(-5.5, -4),
            "penalty": PowerOfTen(-0.3, 1),
        },
        "pathology": {"discriminator_lr": PowerOfTen(-4, -2), "penalty": PowerOfTen(-1, 0)},
    },
    tuned_by={"pathology": "domain_probe"},
    needs=("domains",),
    control="erm_by_domain",
    adapter=True,
)

METHODS = {
    "erm": Method("ERM", "10_erm", "baseline", search={"cameras": _RATE}),
    "flip": Method(
        "Flip",
        "11_flip",
        "standard",
        augmentation="base:Flip",
        parameters=_P,
        search={"cameras": _RATE_AND_P},
    ),
    "copy_paste_same_y": Method(
        "Copy-Paste (Same Y)",
        "20_copy_paste_same_y",
        "targeted",
        augmentation="copy_paste:CopyPaste",
        arguments={"same_y": True},
        parameters=_P,
        search={"cameras": _RATE_AND_P},
        needs=("foregrounds", "backgrounds"),
        layers=("images", "foregrounds"),
        control="flip",
    ),
    "copy_paste_all": Method(
        "Copy-Paste (All Backgrounds)",
        "21_copy_paste_all",
        "ablation",
        augmentation="copy_paste:CopyPaste",
        arguments={"same_y": False},
        parameters=_P,
        search={"cameras": _RATE_AND_P},
        needs=("foregrounds", "backgrounds"),
        layers=("images", "foregrounds"),
        control="flip",
    ),
    "foreground_only": Method(
        "Foreground Only",
        "22_foreground_only",
        "ablation",
        augmentation="foreground_only:ForegroundOnly",
        at_evaluation=True,
        search={"cameras": _RATE},
        needs=("foregrounds",),
        layers=("images", "foregrounds"),
    ),
    "stain_jitter": Method(
        "Stain jitter",
        "30_stain_jitter",
        "targeted",
        augmentation="stain_jitter:StainJitter",
        parameters={**_P, "sigma": 0.1},
        search={"pathology": {"sigma": [0.05, 0.1]}},
        needs=("stain",),
        control="colour_jitter",
    ),
    "stain_norm": Method(
        "Stain normalisation",
        "32_stain_norm",
        "beyond",
        augmentation="stain_norm:StainNorm",
        at_evaluation=True,
        parameters={"stains_from": "image"},
        needs=("stain",),
    ),
    "colour_jitter": Method(
        "Colour jitter",
        "31_colour_jitter",
        "standard",
        augmentation="colour_jitter:ColourJitter",
        parameters={**_P, "strength": 0.4},
        search={"pathology": {"strength": [0.2, 0.4]}},
    ),
    "randaugment": Method(
        "RandAugment",
        "40_randaugment",
        "standard",
        augmentation="randaugment:RandAugment",
        parameters={**_P, "k": 2},
        search={"cameras": {**_RATE_AND_P, "k": [1, 2]}},
        control="flip",
    ),
    "cutout": Method(
        "Cutout",
        "41_cutout",
        "standard",
        augmentation="cutout:Cutout",
        parameters={**_P, "box_aware": _by_kind(True, False, False)},
        search={"cameras": {**_RATE_AND_P, "box_aware": [False, True]}},
        control="flip",
    ),
    "mixup": Method(
        "MixUp",
        "42_mixup",
        "standard",
        augmentation="mixing:MixUp",
        parameters={**_P, "alpha": 0.2},
        search={"cameras": {**_RATE_AND_P, "alpha": [0.2, 0.4]}},
    ),
    "cutmix": Method(
        "CutMix",
        "43_cutmix",
        "standard",
        augmentation="mixing:CutMix",
        parameters={**_P, "alpha": 0.5},
        search={"cameras": {**_RATE_AND_P, "alpha": [0.5, 1.0]}},
    ),
    "lisa": Method(
        "LISA",
        "50_lisa",
        "invariance",
        augmentation="lisa:Lisa",
        parameters={**_P, "alpha": 2.0, "mix": "cutmix"},
        search={"cameras": {**_RATE_AND_P, "mix": ["mixup", "cutmix"]}},
        needs=("domains",),
    ),
    "dann": _DANN,
    "cdan": replace(_DANN, title="CDAN", notebook="52_cdan", objective="adversarial:Cdan"),
    "coral": Method(
        "CORAL",
        "53_coral",
        "domain",
        objective="coral:Coral",
        sampler="by_domain",
        parameters={**_DOMAINS, "penalty": _by_kind(10.0, 0.1, 0.1)},
        needs=("domains",),
        control="erm_by_domain",
        adapter=True,
    ),
    "irm": Method(
        "IRM",
        "54_irm",
        "domain",
        objective="irm:Irm",
        sampler="by_domain",
        parameters={**_DOMAINS, "penalty": _by_kind(1.0, 10.0, 1.0), "warmup_steps": 500},
        needs=("domains",),
        control="erm_by_domain",
        adapter=True,
    ),
    "group_dro": Method(
        "Group DRO",
        "55_group_dro",
        "domain",
        objective="group_dro:GroupDro",
        sampler="balanced",
        parameters={"domains_per_batch": None, "group_lr": 0.01},
        needs=("domains",),
        control="erm_balanced",
    ),
    "fish": Method(
        "Fish",
        "56_fish",
        "domain",
        objective="fish:Fish",
        sampler="domain_by_domain",
        parameters={**_INNER_LOOP, "meta_lr": 0.01},
        needs=("domains",),
        control="erm_domain_by_domain",
    ),
    "noisy_student": Method(
        "Noisy Student",
        "58_noisy_student",
        "unlabelled",
        augmentation="student_noise:StudentNoise",
        schedule="fixmatch",
        objective="noisy_student:NoisyStudent",
        collate="pseudo_labelled",
        pretrain_stage="teacher",
        parameters={"p": 1.0, "k": 2, "teacher": "erm", "rounds": 1},
        search={"cameras": _RATE},
        needs=("unlabelled",),
        control="randaugment",
    ),
    "swav": Method(
        "SwAV",
        "59_swav",
        "unlabelled",
        pretrain_stage="pretraining",
        parameters={
            **_CROPS,
            **dict.fromkeys(["pretrain_epochs", "pretrain_steps", "pretrain_batch_size"]),
            "pretrain_lr": _by_kind(0.1125, 0.7875, 0.3375),
        },
        search={"cameras": _RATE},
        needs=("unlabelled",),
        adapter=True,
    ),
    "erm_by_domain": Method(
        "ERM, few domains a batch",
        "57_sampler_controls",
        "control",
        sampler="by_domain",
        parameters=_DOMAINS,
        needs=("domains",),
        adapter=True,
    ),
    "erm_balanced": Method(
        "ERM, domains balanced",
        "57_sampler_controls",
        "control",
        sampler="balanced",
        parameters={"domains_per_batch": None},
        needs=("domains",),
    ),
    "erm_domain_by_domain": Method(
        "ERM, one domain a batch",
        "57_sampler_controls",
        "control",
        sampler="domain_by_domain",
        parameters=_INNER_LOOP,
        needs=("domains",),
    ),
    "crop": Method(
        "Crop",
        "81_crop",
        "beyond",
        augmentation="crop:Crop",
        at_evaluation=True,
        search={"cameras": _RATE},
        needs=("foregrounds",),
        layers=("images", "crops"),
    ),
    "crop_and_frame": Method(
        "Crop and frame",
        "82_crop_and_frame",
        "beyond",
        augmentation="crop:CropAndFrame",
        at_evaluation=True,
        n_inputs=2,
        search={"cameras": _RATE},
        needs=("foregrounds",),
        layers=("images", "crops"),
        control="crop",
    ),
    "haze": Method(
        "Haze (ours)",
        "83_haze",
        "beyond",
        augmentation="haze:Haze",
        parameters={**_P, "sigma": 0.15},
        needs=("air",),
        control="colour_jitter",
    ),
}

PRETRAINING = Method(
    "SwAV's pretraining",
    "59_swav",
    "unlabelled",
    augmentation="random_view:RandomView",
    objective="swav:Swav",
    collate="crops",
    parameters={**_CROPS, "warmup_steps": 5005},
    needs=("unlabelled",),
    adapter=True,
)
"""The first stage of `swav`. Its dataset is the unlabelled images."""

REFERENCE = "erm"
"""What every method is compared with, and the control of one that names none."""
ON_THE_LINE = (REFERENCE, "randaugment", "cutout", "mixup", "cutmix")
"""The methods through which Gao et al. fit the line from ID to OOD scores."""

ANY_METHOD = "85_your_own_method"
"""The notebook that runs whichever method it is given."""

HPARAMS = {name for method in METHODS.values() for name in method.parameters}
"""The settings that only some methods have."""


def baselines(kind: str) -> list[str]:
    """What Gao et al. compare a targeted augmentation with, on this kind of dataset."""
    return [*ON_THE_LINE, "lisa", *filter(None, [KINDS[kind].adversary])]
