"""A user's images as a dataset."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from tdlib.data.dataset import Dataset, Unlabelled
from tdlib.errors import InputError
from tdlib.own.check import Check, check
from tdlib.own.images import read_mask, read_upright
from tdlib.own.names import plural, printable

_FAULTS_SHOWN = 50
_TEMPLATES: dict[str, dict[str, Any]] = {
    "camera-traps": {"kind": "cameras", "metric": "macro_f1", "size": (224, 160)},
    "histology": {"kind": "pathology", "metric": "accuracy", "size": (96, 96)},
    "images": {"kind": "images", "metric": "macro_f1", "size": (64, 64)},
}


def read(path: Path, name: str, blind: bool = False) -> Dataset:
    """`blind` is for a look before any study: it leaves given test images out, and one domain will do."""
    found = check(path, blind)
    if faults := found.faults:
        rest = [f"`tdlib check` lists all {len(faults):,}."] * (len(faults) > _FAULTS_SHOWN)
        opening = f"{path} has {len(faults):,} fault{'s' * (len(faults) > 1)}:"
        raise InputError("\n  ".join([opening, *faults[:_FAULTS_SHOWN], *rest, found.obstacle]).rstrip())
    if found.obstacle and not blind:
        raise InputError(found.obstacle)
    _say_once(path, *_how_read(found))

    rows, folder = found.table.fillna({"split": "train"}), found.listing.folder
    word, *given = found.listing.noun if name == "images" else ["domain"]
    noun = word, given[0] if given else plural(word)
    classes = sorted(set(rows.label))
    texts = ["image", "domain", "split", *(column for column in ("group", "region") if rows[column].count())]
    texts += ["picture"] * bool(rows.picture.duplicated().any())
    table = pd.DataFrame({column: rows[column].tolist() for column in texts})
    table.insert(1, "label", pd.Index(classes).get_indexer(rows.label))
    if any(rows.boxes):
        table["boxes"] = rows.boxes
    masks = {image: mask for image, mask in zip(rows.image, rows["mask"], strict=True) if mask}
    bits = {row.path: row.bits for row in found.listing.rows if row.bits}

    def read_image(image: str) -> Image.Image:
        return read_upright(folder / image, bits.get(image))

    def mask_of(image: str) -> Image.Image | None:
        return read_mask(folder / masks[image]) if image in masks else None

    unlabelled = Unlabelled(found.unlabelled[["image", "domain"]], read_image, found.unlabelled_content)
    return Dataset(
        name=name,
        evidence="simulated" if found.listing.simulated else "real-sample",
        **_TEMPLATES[name],
        classes=tuple(classes),
        table=table,
        read_image=read_image,
        read_unlabelled=(lambda: unlabelled) if len(unlabelled.table) else None,
        read_mask=mask_of if masks else None,
        content=found.content,
        credit=_credit(found, noun[1]),
        noun=noun if name == "images" else None,
        has_eval_splits=not blind,
        folds=found.folds or 1,
    )


def _credit(found: Check, domains: str) -> str:
    table = found.table
    sentences = [f"Your own {len(table):,} images from {table.domain.nunique():,} {domains}."]
    if found.folds is None:
        sentences.append("The splits are those of your `split` column.")
    else:
        turns = f", taking turns in {found.folds} folds" * (found.folds > 1)
        sentences.append(f"Whole {domains} were held out at random for the OOD splits{turns}.")
    if found.folds and not table.split.isin(["id_val", "id_test"]).any():
        sentences.append("Training has too few groups to hold any out for the ID splits.")
    elif found.folds:
        held = "Whole groups" if table.group.count() else "With no groups given, single images"
        sentences.append(f"{held} were held out for the ID splits.")
    return " ".join([*sentences, *_how_read(found)])


def _how_read(found: Check) -> list[str]:
    return [*map(printable, found.listing.columns), *(f"Warning: {warning}" for warning in found.warnings)]


@cache
def _say_once(path: Path, *lines: str) -> None:
    """A study opens its dataset many times."""
    sys.stderr.writelines(f"{line}\n" for line in lines)
