"""Scoring any tool's predictions against a user's labels, with intervals over domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from tdlib import metrics
from tdlib.analyse.domains import Domains, Resampled, bootstrap_spread
from tdlib.analyse.intervals import Interval, t_interval
from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError, match_name, some
from tdlib.own.listing import MISSING, UNLABELLED, Listing
from tdlib.own.names import printable
from tdlib.own.reading import read_listing, read_predictions
from tdlib.table import Table

_BOUNDS = ("value", "low", "high")
_USUAL_SYNONYMS = {"blank": EMPTY, "person": "human", "human": "person"}


@dataclass(frozen=True)
class Scored:
    entries: list[dict[str, Any]]

    def as_json(self) -> list[dict[str, Any]]:
        return self.entries

    def text(self) -> str:
        entries, first = self.entries, self.entries[0]
        names, title = [printable(each["file"]) for each in entries], metrics.TITLES[first["metric"]]
        scored, labelled = first["images"], first["labelled_images"]
        part = scored < labelled
        header = [
            "Predictions",
            "Images",
            f"{title} [95% interval]",
            "Accuracy",
            *["On all, with gaps as wrong"] * part,
        ]
        overall, gaps = [], []
        for place, (name, each) in enumerate(zip(names, entries, strict=True)):
            images = f"{scored:,}" + f" of {labelled:,}" * part
            figures = [
                _shown(each, ".1f"),
                *(f"{100 * each[key]:.1f}" for key in ("accuracy", "value_on_all")),
            ]
            overall.append([name, images, *figures][: len(header)])
            gaps += [
                [f"{name} minus {printable(g['minus'])}", _shown(g, "+.1f")]
                for g in each["differences"][:place]
            ]
        by_domain = [
            [
                printable(name),
                f"{at['images']:,}",
                *(f"{100 * e['by_domain'][name]['value']:.1f}" for e in entries),
            ]
            for name, at in first["by_domain"].items()
        ]
        tables = [
            (header, overall),
            (["Difference", "Points [95% interval]"], gaps),
            (["Domain", "Images", *names], by_domain),
        ]
        notes = dict.fromkeys(
            line for key in ("columns", "warnings") for each in entries for line in each[key]
        )
        about = f"Scores are {title} in percent. An interval resamples domains, so it needs two, and with under ten it is rough."
        blocks = [Table("", "", header, cells).text() for header, cells in tables if cells]
        return "\n\n".join([*blocks, "\n".join([about, *notes])])


def score_files(files: Sequence[Path], data: Path, metric: str = "macro_f1") -> Scored:
    """Every file is scored on the same images: those that all of them label."""
    metric = match_name("metric", metric, ["macro_f1", "accuracy"])
    listing = read_listing(data)
    rows = [(row.path, row.label, row.domain) for row in listing.rows if row.split != UNLABELLED]
    if listing.faults or not rows:
        reasons = some(listing.faults, 3) or " ".join(["No image has a label.", *listing.warnings])
        raise InputError(f"{data} has faults, which `tdlib check` lists: {printable(reasons)}")
    truth = pd.DataFrame(rows, columns=["path", "label", "domain"]).set_index("path").assign(n=1, region="")
    said, notes = zip(*(_predicted(Path(file), listing, truth.label) for file in files), strict=True)
    shared = np.all([each.notna() for each in said], axis=0)
    if not shared.any():
        raise InputError("No image has a prediction in every file, so the files cannot be compared.")
    part = f"These scores are for only {shared.sum():,} of your {len(truth):,} labelled images: those that every file labels."
    domains = Domains(metric, truth[shared])
    tables = [truth.assign(prediction=each.fillna("")) for each in said]
    scores = [domains.resample([table[shared]]) for table in tables]

    entries = []
    for file, table, found, note in zip(files, tables, scores, notes, strict=True):
        alone = zip(domains.sizes.items(), found.alone[0].tolist(), strict=True)
        others = [
            (str(other), found - theirs)
            for other, theirs in zip(files, scores, strict=True)
            if theirs is not found
        ]
        note["warnings"] = [part] * (not shared.all()) + note["warnings"]
        entries.append(
            {"file": str(file), "metric": metric, **_estimate(domains, found, 0), "images": int(shared.sum())}
            | {"labelled_images": len(truth), "value_on_all": metrics.score(metric, table)}
            | {"accuracy": metrics.score("accuracy", table[shared]), **note}
            | {"by_domain": {name: {"images": size, "value": value} for (name, size), value in alone}}
            | {
                "differences": [
                    {"minus": name, "images": int(shared.sum()), **_estimate(domains, gap, -1)}
                    for name, gap in others
                ]
            }
        )
    return Scored(entries)


def _estimate(domains: Domains, found: Resampled, least: int) -> dict[str, float | None]:
    """A tool has no seeds to vary, so even a few domains give the interval, which is then wide."""
    interval = Interval(found.whole[0])
    if len(domains.sizes) > 1:
        spreads = domains.spreads(found) or [bootstrap_spread(found.draws[0], domains.sizes)]
        interval = t_interval(found.whole[0], spreads)
    bounds = np.clip(interval.bounds, least, 1)
    return {key: None if np.isnan(x) else float(x) for key, x in zip(_BOUNDS, bounds, strict=True)}


def _shown(found: dict[str, Any], pattern: str) -> str:
    return Interval(*(np.nan if found[key] is None else found[key] for key in _BOUNDS)).text(pattern)


def _predicted(file: Path, listing: Listing, labels: pd.Series) -> tuple[pd.Series, dict[str, Any]]:
    """The file's prediction for each labelled image, in the user's names; and what did not match."""
    tool = read_predictions(file, listing)
    if tool.files[0].samefile(listing.files[0] if listing.files else listing.folder) and all(
        labels.get(row.path, row.label) == row.label for row in tool.rows
    ):
        raise InputError(
            f"{file} holds the true labels, and would be compared with itself. {' '.join(tool.columns)}"
        )
    given = {row.path: row.label.replace(MISSING, "") for row in tool.rows}
    ours = _our_names(set(given.values()), tool.synonyms, set(labels), listing.synonyms)
    said = pd.Series({path: ours[label] for path, label in given.items()}, dtype=object).reindex(labels.index)
    if said.isna().all():
        raise InputError(
            f"No path of {file}, such as {some([*given], 1)}, matches one of yours, such as {labels.index[0]}."
        )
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


def _our_names(
    said: set[str], its_synonyms: dict[str, str], labels: set[str], synonyms: dict[str, str]
) -> dict[str, str]:
    """The user's label that each of a tool's means, by any spelling or either side's name for the species."""

    def plain(label: str) -> str:
        return " ".join(normalize("NFKC", label).casefold().replace("_", " ").split())

    ours = {plain(name): label for name, label in (_USUAL_SYNONYMS | synonyms).items() if label in labels}
    ours |= {plain(label): label for label in sorted(labels)}
    ours.setdefault(EMPTY, ours.get("blank", EMPTY))
    by_synonym = {label: ours[plain(name)] for name, label in its_synonyms.items() if plain(name) in ours}
    return {
        each: each if each in labels else ours.get(plain(each)) or by_synonym.get(each, each) for each in said
    }
