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
from tdlib.own.names import printable

_FAULTS_SHOWN = 50
_TEMPLATES: dict[str, dict[str, Any]] = {
    "camera-traps": {"kind": "cameras", "metric": "macro_f1", "size": (224, 160)},
    "histology": {"kind": "pathology", "metric": "accuracy", "size": (96, 96)},
}


def read(path: Path, name: str) -> Dataset:
    found = check(path)
    if faults := found.faults:
        rest = [f"`tdlib check` lists all {len(faults):,}."] * (len(faults) > _FAULTS_SHOWN)
        opening = f"{path} has {len(faults):,} fault{'s' * (len(faults) > 1)}:"
        raise InputError("\n  ".join([opening, *faults[:_FAULTS_SHOWN], *rest, found.obstacle]).rstrip())
    if found.obstacle:
        raise InputError(found.obstacle)
    _say_once(path, *_how_read(found))

    rows, folder = found.table, found.listing.folder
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
        credit=_credit(found),
        folds=found.folds or 1,
    )


def _credit(found: Check) -> str:
    table = found.table
    sentences = [f"Your own {len(table):,} images from {table.domain.nunique():,} domains."]
    if found.folds is None:
        sentences.append("The splits are those of your `split` column.")
    else:
        turns = f", taking turns in {found.folds} folds" * (found.folds > 1)
        sentences.append(f"Whole domains were held out at random for the OOD splits{turns}.")
    if found.folds and not table.split.isin(["id_val", "id_test"]).any():
        sentences.append("Training has too few groups to hold any out for the ID splits.")
    elif found.folds:
        held = "Whole groups" if table.group.count() else "With no bursts or slides given, single images"
        sentences.append(f"{held} were held out for the ID splits.")
    return " ".join([*sentences, *_how_read(found)])


def _how_read(found: Check) -> list[str]:
    return [*map(printable, found.listing.columns), *(f"Warning: {warning}" for warning in found.warnings)]


@cache
def _say_once(path: Path, *lines: str) -> None:
    """A study opens its dataset many times."""
    sys.stderr.writelines(f"{line}\n" for line in lines)
