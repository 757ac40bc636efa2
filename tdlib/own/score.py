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
_USUAL_SYNONYMS = {"blank": EMPTY, "person": "human"}


@dataclass(frozen=True)
class Scored:
    entries: list[dict[str, Any]]

    def as_json(self) -> list[dict[str, Any]]:
        return self.entries

    def text(self) -> str:
        first, title = self.entries[0], metrics.TITLES[self.entries[0]["metric"]]
        part = first["images"] < first["labelled_images"]
        images = f"{first['images']:,}" + f" of {first['labelled_images']:,}" * part
        header = ["Predictions", "Images", f"{title} [95% interval]", "Accuracy", "On all, gaps as wrong"]
        overall, gaps = [], []
        by_domain = [[printable(name), f"{at['images']:,}"] for name, at in first["by_domain"].items()]
        for place, each in enumerate(self.entries):
            name, more = printable(each["file"]), [each["accuracy"], *[each["value_on_all"]] * part]
            overall.append([name, images, _shown(each, ".1f"), *(f"{100 * x:.1f}" for x in more)])
            for gap in each["differences"][:place]:
                gaps.append([f"{name} minus {printable(gap['minus'])}", _shown(gap, "+.1f")])
            for cells, at in zip(by_domain, each["by_domain"].values(), strict=True):
                cells.append(f"{100 * at['value']:.1f}")
        tables = [Table("", "", header[: 4 + part], overall)]
        tables += [Table("", "", ["Difference", "Points [95% interval]"], gaps)] * bool(gaps)
        tables += [Table("", "", ["Domain", "Images", *(cells[0] for cells in overall)], by_domain)]
        notes = [
            f"Scores are {title} in percent. An interval resamples domains, and is wide if they are few."
        ]
        notes += dict.fromkeys(line for each in self.entries for line in each["columns"] + each["warnings"])
        return "\n\n".join([*(table.text() for table in tables), "\n".join(notes)])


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
    count, domains = int(shared.sum()), Domains(metric, truth[shared])
    part = f"The scores are for only {count:,} of your {len(truth):,} images: those that every file labels."
    tables = [truth.assign(prediction=each.fillna("")) for each in said]
    scores = [(str(file), domains.resample([each[shared]])) for file, each in zip(files, tables, strict=True)]

    entries = []
    for (name, found), table, note in zip(scores, tables, notes, strict=True):
        entry = {"file": name, "metric": metric, **_estimate(domains, found, 0), "images": count, **note}
        entry["warnings"] = [part] * (count < len(truth)) + note["warnings"]
        entry |= {"labelled_images": len(truth), "value_on_all": metrics.score(metric, table)}
        entry["accuracy"] = metrics.score("accuracy", table[shared])
        alone = zip(domains.sizes.items(), found.alone[0].tolist(), strict=True)
        entry["by_domain"] = {domain: {"images": size, "value": value} for (domain, size), value in alone}
        gaps = [(other, _estimate(domains, found - each, -1)) for other, each in scores if each is not found]
        entry["differences"] = [{"minus": other, "images": count, **gap} for other, gap in gaps]
        entries.append(entry)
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
