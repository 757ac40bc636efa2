"""Labelling new images with a finished run, or with a study's final model."""

import csv
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from tqdm import tqdm

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError
from tdlib.files import as_text, replacing
from tdlib.folder import StudyFolder
from tdlib.kinds import KINDS
from tdlib.own import calibration, thumbnails
from tdlib.own.held_out import of_model
from tdlib.own.labeller import Labeller
from tdlib.own.listing import ImageRow, Listing
from tdlib.own.names import printable
from tdlib.own.reading import read_listing
from tdlib.record import Run

_HEADER = ["path", "label", "confidence"]
_RUNNERS_UP = ("second", "third")
_ADDED = {"review", "reason", *(f"{place}_{what}" for place in _RUNNERS_UP for what in _HEADER[1:])}


def predict_files(
    folder: Path,
    images: Path,
    out: Path,
    device: str = "auto",
    target: float | None = None,
    pool: bool | None = None,
    page: Path | None = None,
) -> list[str]:
    """Write a row for each image, and return what could not be labelled."""
    study, out = StudyFolder(Path(folder)), Path(out)
    models = _final_models(study) if (study.path / "study.json").is_file() else []
    if not models and (target is not None or pool is not None):
        raise InputError("--target and --pool need a study's folder, which holds the calibration.")
    if target is not None and not 0 < target < 1:
        raise InputError(f"Bad value {target:g} for --target: give a fraction, such as 0.9 for 90%.")
    listing = read_listing(Path(images), labelled=False)
    boxed = listing.detected or any(entry.boxes or entry.mask for entry in listing.rows)
    model = models[0 if boxed else -1] if models else None
    labeller = Labeller(study.final_run(model["run"]) if model else Run(study.path), device)
    _check_out(out, [*listing.files, labeller.run.log_path])
    if page:
        thumbnails.check_place(page)
    if labeller.method.looks_at_boxes:
        _need_foregrounds(listing, labeller, boxed)
    if model and model is not models[0]:
        _say(f"These images have no boxes, so {labeller.method.title} labels them, which needs none.")
    pool = _pools(model, listing, pool) if model else False
    for note in [*listing.warnings, *listing.faults]:
        _say(note)

    entries, logits, unread = labeller.logits(listing, _say)
    if pool:
        logits = calibration.pool(logits, [each.group and f"{each.domain}/{each.group}" for each in entries])
    temperature = model["temperatures"]["pooled" if pool else "alone"] if model else 1
    table = _ranked(entries, softmax(logits / temperature, axis=1), labeller.data["classes"], bool(model))
    if model:
        held_out = of_model(study.read_record("held_out"), model["method"], pool)
        rule = calibration.policy(held_out, target or calibration.TARGET)
        bare = np.array([labeller.method.looks_at_boxes and not (e.boxes or e.mask) for e in entries], bool)
        doubts = [bare & (table.label != EMPTY), table.confidence < rule.threshold]
        reasons = np.select(doubts, ["no box", "low confidence"], "")
        table.insert(3, "review", reasons != "")
        table.insert(4, "reason", reasons)
        _say(
            f"{rule.text(KINDS[labeller.data['kind']].domain_noun)} Here {table.review.sum():,} need review."
        )

    with (
        replacing(out) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(table.columns)
        writer.writerows([as_text(x) if isinstance(x, str) else x for x in row] for row in table.values)
    if page:
        thumbnails.write_page(page, table, entries, listing.folder)
    _say(f"Labelled {len(entries):,} of {len(listing.rows):,} images: {out}")
    return [*listing.faults, *unread]


def _final_models(study: StudyFolder) -> list[dict[str, Any]]:
    final = study.about.get("final", {})
    if len(final) > 1:
        raise InputError(
            f"{study.path} has a model for each of {', '.join(final)}. Give one folder of final/."
        )
    if not final:
        raise InputError(
            f"The study in {study.path} has no final model. Run it again with --set refit=true, or give one "
            "of the folders in its runs/."
        )
    return next(iter(final.values()))


def _pools(model: dict[str, Any], listing: Listing, asked: bool | None) -> bool:
    grouped = any(entry.group for entry in listing.rows)
    if asked and not (grouped and "pooled" in model["temperatures"]):
        raise InputError("--pool needs a `group` column, both for the study's images and for these.")
    if asked is None and model["pools"] and not grouped:
        _say("Pooling each group's images helped in the study. For that, give a manifest with `group`.")
    return bool(grouped and model["pools"] if asked is None else asked)


def _ranked(entries: list[ImageRow], chances: np.ndarray, classes: list[str], runners_up: bool) -> pd.DataFrame:
    table, order = (
        pd.DataFrame({"path": [e.path for e in entries]}, dtype=object),
        np.argsort(-chances, 1, "stable"),
    )
    prefixes = ["", *(f"{place}_" for place in _RUNNERS_UP if runners_up)]
    for prefix, at in zip(prefixes, order.T, strict=False):
        table[f"{prefix}label"] = pd.Series(np.array(classes, object)[at], dtype=object)
        table[f"{prefix}confidence"] = chances[np.arange(len(at)), at].astype(float).round(4)
    return table


def _check_out(out: Path, inputs: list[Path]) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out names a file that ends in .csv, and {out} is not one.")
    if not out.exists():
        return
    if any(map(out.samefile, inputs)):
        raise InputError(f"{out} is one of the inputs. Give --out another name.")
    with out.open("rb") as file:
        header = file.readline(200).decode(errors="replace").strip().split(",")
    if header != [""] and (header[:3] != _HEADER or not _ADDED.issuperset(header[3:])):
        raise InputError(f"{out} exists, and is not a file of predictions. Give --out another name.")


def _need_foregrounds(listing: Listing, labeller: Labeller, boxed: bool) -> None:
    title = labeller.method.title
    if not boxed and labeller.method.n_inputs == 1:
        raise InputError(
            f"{title} needs to know where the animals are, and these images have no boxes or masks. "
            "Give a manifest that has them, or put MegaDetector's JSON in the images' folder."
        )
    bare = [entry.path for entry in listing.rows if not (entry.boxes or entry.mask)]
    listing.warn(f"Images with no box or mask, which {title} treats as frames with no detection", bare)


def _say(line: str) -> None:
    tqdm.write(printable(line), file=sys.stderr)
