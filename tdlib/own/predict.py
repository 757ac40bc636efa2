"""Labelling new images with a finished run, or with a study's final model."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from tqdm import tqdm

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError
from tdlib.files import table_bytes
from tdlib.folder import StudyFolder
from tdlib.kinds import KINDS
from tdlib.ledger import Ledger
from tdlib.own import calibration, thumbnails
from tdlib.own.held_out import of_model
from tdlib.own.labeller import Labeller
from tdlib.own.listing import ImageRow, Listing
from tdlib.own.names import printable
from tdlib.own.reading import read_listing


def predict_files(
    folder: Path,
    images: Path,
    out: Path,
    device: str = "auto",
    target: float | None = None,
    pool: bool | None = None,
    page: Path | None = None,
    data: Path | None = None,
) -> list[str]:
    """Write a row for each image, and return what could not be labelled."""
    study, out = StudyFolder(Path(folder)), Path(out)
    dataset, models = _final_models(study) if (study.path / "study.json").is_file() else ("", [])
    if not models and (target is not None or pool is not None):
        raise InputError("--target and --pool need a study's folder, which holds the calibration.")
    if data and not study.path.is_file():
        raise InputError("--data names the classes of a checkpoint of WILDS's. A run holds its own.")
    if target is not None and not 0 < target < 1:
        raise InputError(f"Bad value {target:g} for --target: give a fraction, such as 0.9 for 90%.")
    listing = read_listing(Path(images), labelled=False)
    _check_place("--out", out, ".csv", listing)
    if page:
        _check_place("--page", page := Path(page), ".html", listing)
    boxed = listing.detected or any(row.boxes or row.mask for row in listing.rows)
    model = models[0 if boxed else -1] if models else None
    labeller = Labeller(study.final_run(model["run"]) if model else study.path, device, data)
    if labeller.method.looks_at_boxes:
        _need_foregrounds(listing, labeller, boxed)
    if model and model is not models[0]:
        _say(f"These images have no boxes, so {labeller.method.title} labels them, which needs none.")
    way, pooled = _way(model, listing, pool) if model else ("", False)
    for note in [*listing.columns, *listing.warnings, *listing.faults]:
        _say(note)
    if model:
        held_out = of_model(study.read_record("held_out"), dataset, model["method"], way)
        rule = calibration.policy(held_out, target or calibration.TARGET)

    rows, logits = labeller.label(listing, _say)
    if pooled:
        logits = calibration.pool(logits, [row.group and f"{row.domain}/{row.group}" for row in rows])
    chances = softmax(logits / (model["temperatures"][way] if model else 1), axis=1)
    table = _ranked(rows, chances, labeller.data["classes"], ["", "second_", "third_"] if model else [""])
    if model:
        guesses = np.full(len(rows), not model.get("beats_guessing", True))
        bare = np.array([not (row.boxes or row.mask) for row in rows], bool) & labeller.method.looks_at_boxes
        doubts = [guesses, bare & (table.label != EMPTY), table.confidence < rule.threshold]
        reasons = np.select(doubts, ["no better than guessing", "no box", "low confidence"], "")
        table.insert(3, "review", reasons != "")
        table.insert(4, "reason", reasons)
        why = rule.text(labeller.data.get("noun", [KINDS[labeller.data["kind"]].domain_noun])[-1])
        why = "On test this model did no better than guessing." if guesses.any() else why
        _say(f"{why} Here {table.review.sum():,} need review.")

    out = _ledger(out).write(out, table_bytes(table, text=["path", *table.filter(like="label")]), "beside")
    if page:
        _ledger(page).write(page, thumbnails.page(table, rows, listing.folder), "beside")
    _say(f"Labelled {len(rows):,} of {len(listing.rows):,} images: {out}")
    labelled = {row.path for row in rows}
    return [*listing.faults, *(row.path or row.where for row in listing.rows if row.path not in labelled)]


def _final_models(study: StudyFolder) -> tuple[str, list[dict[str, Any]]]:
    final = study.about.get("final", {})
    if len(final) > 1:
        raise InputError(f"{study.path} has a model for each of {', '.join(final)}. Give one of its final/.")
    if not final:
        raise InputError(
            f"The study in {study.path} has no final model. Run it again with --set refit=true, or give one "
            "of the folders in its runs/."
        )
    return next(iter(final.items()))


def _way(model: dict[str, Any], listing: Listing, asked: bool | None) -> tuple[str, bool]:
    """Which of the model's calibrations applies, and whether it pools each group's images."""
    grouped = any(row.group for row in listing.rows)
    if asked and not (grouped and "pooled" in model["temperatures"]):
        raise InputError("--pool needs a `group` column, both for the study's images and for these.")
    if asked is None and model["pools"] and not grouped:
        _say("Pooling each group's images helped in the study. For that, give a manifest with `group`.")
    pooled = bool(grouped and model["pools"] if asked is None else asked)
    as_chosen = asked is None and grouped and "chosen" in model["temperatures"]
    return "chosen" if as_chosen else "pooled" if pooled else "alone", pooled


def _ranked(rows: list[ImageRow], chances: NDArray, classes: list[str], prefixes: list[str]) -> pd.DataFrame:
    table = pd.DataFrame({"path": [row.path for row in rows]}, dtype=object)
    for prefix, at in zip(prefixes, np.argsort(-chances, 1, "stable").T, strict=False):
        table[f"{prefix}label"] = pd.Series(np.array(classes, object)[at], dtype=object)
        table[f"{prefix}confidence"] = chances[np.arange(len(at)), at].astype(float).round(4)
    return table


def _ledger(path: Path) -> Ledger:
    return Ledger(path.parent, name=".tdlib-ledger")


def _check_place(option: str, path: Path, suffix: str, listing: Listing) -> None:
    """Labels that someone has corrected cannot be made again, and they keep the header that we wrote."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise InputError(f"{option} names a file that ends in {suffix}, and {path} is not one.")
    if path.exists() and any(map(path.samefile, listing.files)):
        raise InputError(f"{path} is one of the inputs. Give {option} another name.")
    if path.exists() and not path.stat().st_size:
        path.unlink()
    _ledger(path).check([path])


def _need_foregrounds(listing: Listing, labeller: Labeller, boxed: bool) -> None:
    title = labeller.method.title
    if not boxed and labeller.method.n_inputs == 1:
        raise InputError(
            f"{title} needs to know where the animals are, and these images have no boxes or masks. "
            "Give a manifest that has them, or put MegaDetector's JSON in the images' folder."
        )
    bare = [row.path for row in listing.rows if not (row.boxes or row.mask)]
    listing.warn(f"Images with no box or mask, which {title} treats as frames with no detection", bare)


def _say(line: str) -> None:
    tqdm.write(printable(line), file=sys.stderr)
