"""The last step: one answer for each image, from all the rows that speak of it."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from unicodedata import normalize

from tdlib.data.dataset import EMPTY, SCORED_SPLITS
from tdlib.errors import InputError, match_name
from tdlib.own.description import Description
from tdlib.own.listing import MISSING, UNLABELLED, ImageRow, Listing
from tdlib.own.names import alike

_SPLITS = ("train", *SCORED_SPLITS, UNLABELLED)
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_UNCHECKED = "whose labels are a model's, which no person has checked"
_FACTS = ("domain", "split", "group", "region", "mask")


@cache
def split_named(name: str) -> str:
    unlabelled = re.search("unlabell?ed", name.lower())
    return UNLABELLED if unlabelled else match_name("split", _SPELLINGS.get(name.lower(), name), _SPLITS)


def _tidy(text: str) -> str:
    return text if text.isascii() else normalize("NFC", text).replace("\xa0", " ")


def respell(listing: Listing, rename: dict[str, str]) -> None:
    """Give each name one spelling, and each label its new name. One renamed to nothing is missing."""
    rename = {_tidy(old): _tidy(new) or MISSING for old, new in rename.items()}
    rename |= {MISSING: rename[""]} if "" in rename else {}
    given = {label: _tidy(label) for label in {row.label for row in listing.rows}}
    labels = {label: rename.get(name, name) for label, name in given.items()}
    labels = {label: EMPTY if name.lower() == EMPTY else name for label, name in labels.items()}
    for row in listing.rows:
        row.label = labels[row.label]
        row.domain, row.group, row.region = _tidy(row.domain), _tidy(row.group), _tidy(row.region)
    listing.synonyms = {name: labels[label] for name, label in listing.synonyms.items() if label in labels}
    listing.warn("Labels under `rename` that no image has", rename.keys() - {*given.values(), "", MISSING})
    if "NA" in given and "NA" not in rename:
        listing.warnings.append(
            "NA is read as a label, since the file does not tell it from text, but it may be R's missing "
            'value. If so, leave those images out with `rename: {NA: ""}` in a description file.'
        )


def merge(listing: Listing, choose: Callable[[list[ImageRow]], ImageRow]) -> None:
    """Leave one row for each image: the one that `choose` gives, with the boxes of all."""
    by_image = defaultdict(list)
    for row in listing.rows:
        by_image[row.path or row.where].append(row)
    listing.rows = [choose(rows) for rows in by_image.values()]
    for answer, rows in zip(listing.rows, by_image.values(), strict=True):
        for other in (row for row in rows if row is not answer):
            answer.boxes, answer.box_fault = (
                [*answer.boxes, *other.boxes],
                answer.box_fault or other.box_fault,
            )
            for fact in _FACTS:
                ours, theirs = getattr(answer, fact), getattr(other, fact)
                setattr(answer, fact, ours or theirs)
                if ours and theirs and ours != theirs:
                    where = f"with the {fact} {theirs!r} and at {answer.where} with {ours!r}"
                    listing.faults.append(f"{other} is listed twice, {where}. Does its path lack a folder?")


def true_label(rows: list[ImageRow]) -> ImageRow:
    """People's labels outrank a model's, and then an image's own outrank its sequence's.

    A classifier gives an image one label, so it learns only from those that are left with one.
    """
    best = min(rows, key=lambda row: (row.by_model, row.by_sequence, not row.label))
    rank = best.by_model, best.by_sequence
    labels = {row.label for row in rows if row.label and (row.by_model, row.by_sequence) == rank}
    if len(labels) > 1 or MISSING in labels:
        best.label = ""
        best.unusable = best.unusable or ("with several labels" if len(labels) > 1 else "with no label")
    return best


def prediction(rows: list[ImageRow]) -> ImageRow:
    """The most confident. Labels that tie are joined, which is no one's label, and so counts as wrong."""
    best = max(rows, key=lambda row: row.confidence or 0)
    if rival := next((row for row in rows if row.label != best.label and row.confidence is None), None):
        raise InputError(
            f"{best} has two labels, {best.label!r} and {rival.label!r}, and {rival.where} has no number for "
            "its confidence. In a description file, `columns: {confidence: ITS_COLUMN}` says where that is."
        )
    best.label = " / ".join(sorted({row.label for row in rows if row.confidence == best.confidence}))
    return best


def settle(listing: Listing, description: Description) -> None:
    """Keep the images that a study can take, in the order of their paths, and name all others."""
    kept, left_out = [], defaultdict(list)
    for row in listing.rows:
        try:
            row.split = row.split and split_named(row.split)
        except InputError as error:
            listing.faults.append(f"{row}: {error}")
        if row.split == UNLABELLED:
            row.label, row.mask, row.boxes, row.by_model, row.by_sequence = "", "", (), False, False
            row.unusable = "" if row.unusable == "with no label" else row.unusable
        if re.search("[\ud800-\udfff]", row.path + row.label + row.domain + row.group):
            listing.faults.append(f"{row} has a name that is not valid Unicode. Rename it.")
        elif reason := row.unusable or _doubt(row, description):
            left_out[reason].append(row.path)
        else:
            kept.append(row)
    for reason, names in left_out.items():
        listing.warn(f"Images left out, {reason}", names)
    _note_gaps(listing, kept)
    listing.rows = sorted((row for row in kept if row.path), key=lambda row: row.path)
    listing.warn(f"Images {_UNCHECKED}", [row.path for row in kept if row.by_model])
    if doubtful := [row.path for row in kept if _may_be_empty(row)]:
        listing.warn(
            f"The labels are sequence-level, so {len(doubtful):,} frames with an animal's label have no box "
            "and may be empty; given boxes, `sequence_frames: boxed` in a description file leaves them out",
            doubtful,
        )
    for fact in ("label", "domain"):
        near = map(" / ".join, alike({getattr(row, fact) for row in kept} - {""}, slips=fact == "label"))
        listing.warn(f"{fact.title()}s that are spelled alike, and are counted apart", list(near))


def _may_be_empty(row: ImageRow) -> bool:
    """A whole sequence gets an animal's label even if the animal has left before its last frames."""
    return row.by_sequence and row.label != EMPTY and not row.boxes


def _doubt(row: ImageRow, description: Description) -> str:
    if row.by_model and description.model_labels == "skip":
        return f"{_UNCHECKED}; `model_labels: use` in a description file keeps them"
    boxed_only = description.sequence_frames == "boxed"
    return "with an animal's sequence-level label and no box" * (boxed_only and _may_be_empty(row))


def _note_gaps(listing: Listing, rows: list[ImageRow]) -> None:
    labelled = [row for row in rows if row.split != UNLABELLED]
    needed = ["path", "label", "domain"]
    needed += [fact for fact in ("split", "region") if any(getattr(row, fact) for row in labelled)]
    hint = " (COCO Camera Traps calls the domain `location`)" * ("COCO" in listing.format)
    for row in rows:
        required = ["path", "domain"] if row.split == UNLABELLED else needed
        if blank := [fact for fact in required if not getattr(row, fact)]:
            listing.faults.append(f"{row} has no {' and no '.join(blank)}{hint}.")
    if not all(row.label for row in labelled):
        listing.warnings.append(
            "An image that is meant to have no label needs the split `unlabelled`. In a description file, "
            '`rename: {"": ""}` leaves such images out, and `rename: {"": empty}` makes them empty frames.'
        )
