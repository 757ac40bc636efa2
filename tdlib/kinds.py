"""The table of the kinds of dataset: what each can offer a method, and how the papers treat it."""

from typing import Literal, NamedTuple

Kind = Literal["cameras", "pathology", "land", "satellite", "images"]
Need = Literal["domains", "boxes", "foregrounds", "backgrounds", "stain", "air", "unlabelled"]
"""Two training domains or more; the animals' boxes; their boxes or masks; empty frames; stained tissue;
the ground as seen through the air; images without labels."""


class DatasetKind(NamedTuple):
    domain_noun: str
    """What its domains are called."""
    offers: frozenset[Need]
    figures: tuple[str, ...] = ()
    """Those of the papers' figures and tables that are about this kind alone."""
    targeted: str = ""
    """The targeted augmentation for it."""
    adversary: str = ""
    """The adversarial method that they compare that with."""


KINDS: dict[str, DatasetKind] = {
    "cameras": DatasetKind(
        "cameras",
        frozenset({"domains", "boxes", "foregrounds", "backgrounds", "unlabelled"}),
        ("above-the-line", "irie-figure-1", "irie-table-1"),
        targeted="copy_paste_same_y",
        adversary="cdan",
    ),
    "pathology": DatasetKind(
        "hospitals",
        frozenset({"domains", "boxes", "stain", "unlabelled"}),
        targeted="stain_jitter",
        adversary="dann",
    ),
    "land": DatasetKind("years", frozenset({"domains", "boxes", "air"}), ("irie-table-2",)),
    "satellite": DatasetKind(
        "countries", frozenset({"domains", "air"}), ("irie-table-2",), targeted="haze", adversary="cdan"
    ),
    "images": DatasetKind(
        "domains", frozenset({"domains", "boxes", "foregrounds", "backgrounds", "air", "unlabelled"})
    ),
}
