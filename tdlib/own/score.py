"""Scoring any tool's predictions against a user's labels, with intervals over domains."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from tdlib import metrics
from tdlib.data.dataset import EMPTY
from tdlib.data.wilds.predictions import saved_in
from tdlib.errors import InputError, match_name, some
from tdlib.own.compare import Scored, compare
from tdlib.own.listing import MISSING, UNLABELLED, Listing
from tdlib.own.names import printable
from tdlib.own.reading import read_listing, read_predictions
from tdlib.own.score_wilds import score_saved

_USUAL_SYNONYMS = {"blank": EMPTY, "person": "human"}


def score_files(
    files: Sequence[Path], data: Path, metric: str | None = None, out: Path | None = None
) -> Scored:
    """Every file is scored on the same images: those that all of them label."""
    files = list(dict.fromkeys(map(Path, files)))
    if any((saved := {file: saved_in(file) for file in files}).values()):
        return score_saved(saved, Path(data), metric, out)
    if out:
        raise InputError("--out is for the files that WILDS's own scripts save, and these are not named so.")
    metric = match_name("metric", metric or "macro_f1", ["macro_f1", "accuracy"])
    listing = read_listing(data)
    rows = [(row.path, row.label, row.domain) for row in listing.rows if row.split != UNLABELLED]
    if listing.faults or not rows:
        reasons = some(listing.faults, 3) or " ".join(["No image has a label.", *listing.warnings])
        raise InputError(f"{data} has faults, which `tdlib check` lists: {printable(reasons)}")
    truth = (
        pd.DataFrame(rows, columns=["path", "label", "domain"])
        .set_index("path")
        .assign(n=1, region="", seed=0)
    )
    said, notes = zip(*(_predicted(file, listing, truth.label) for file in files), strict=True)
    shared = np.all([each.notna() for each in said], axis=0)
    if not shared.any():
        raise InputError("No image has a prediction in every file, so the files cannot be compared.")
    count = shared.sum()
    part = f"The scores are for only {count:,} of your {len(truth):,} images: those that every file labels."
    tables = {
        str(file): truth.assign(prediction=each.fillna("")) for file, each in zip(files, said, strict=True)
    }
    entries = compare(metric, {name: table[shared] for name, table in tables.items()})
    for entry, table, note in zip(entries, tables.values(), notes, strict=True):
        entry |= note | {"labelled_images": len(truth), "value_on_all": metrics.score(metric, table)}
        entry["warnings"] = [part] * (not shared.all()) + note["warnings"]
    return Scored(entries)


def _predicted(file: Path, listing: Listing, labels: pd.Series) -> tuple[pd.Series, dict[str, Any]]:
    """The file's prediction for each labelled image, in the user's names; and what did not match."""
    tool = read_predictions(file, listing)
    given = {row.path: row.label.replace(MISSING, "") for row in tool.rows}
    ours = _our_names(set(given.values()), set(labels), tool, listing)
    said = pd.Series({path: ours[label] for path, label in given.items()}, dtype=object).reindex(labels.index)
    if said.isna().all():
        raise InputError(f"No path of {file}, such as {min(given)}, fits one such as {labels.index[0]}.")
    if (said.isna() | (said == labels)).all():
        if any(map(tool.files[0].samefile, listing.files)):
            raise InputError(f"{file} holds the true labels, and would be compared with itself.")
        tool.warnings.append("Every prediction is right. Is the column that was read the true label?")
    unmatched = sorted(given.keys() - set(labels.index))
    unpredicted = said.index[said.isna()].tolist()
    strange = said[~said.isin(labels)].dropna().replace("", "(blank)").value_counts().to_dict()
    tool.warn("Predictions that match no labelled image", unmatched)
    tool.warn("Labelled images with no prediction", unpredicted)
    tool.warn("Predicted labels that are not among yours, and count as wrong", strange)
    return said, {
        "columns": [*map(printable, [*listing.columns, *(tool.columns or [f"{file}: {tool.format}."])])],
        "warnings": [*map(printable, [*listing.warnings, *(f"{file}: {line}" for line in tool.warnings)])],
        "unmatched_paths": unmatched,
        "unpredicted": unpredicted,
        "unmatched_labels": strange,
    }


def _our_names(said: set[str], labels: set[str], tool: Listing, truth: Listing) -> dict[str, str]:
    """The user's label that each of a tool's means, by any spelling or either side's name for the species."""

    def plain(label: str) -> str:
        return " ".join(normalize("NFKC", label).casefold().replace("_", " ").split())

    ours = {plain(label): label for label in sorted(labels)}
    for name, label in [*truth.synonyms.items(), *tool.synonyms.items(), *_USUAL_SYNONYMS.items()]:
        if plain(name) in ours:
            ours.setdefault(plain(label), ours[plain(name)])
        elif plain(label) in ours:
            ours[plain(name)] = ours[plain(label)]
    return {each: each if each in labels else ours.get(plain(each), each) for each in said}
