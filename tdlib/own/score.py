"""Scoring any tool's predictions against a user's labels, with intervals over domains."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from tdlib import metrics
from tdlib.analyse import intervals
from tdlib.analyse.intervals import Interval
from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError, match_name, some
from tdlib.own import speciesnet
from tdlib.own.check import printable
from tdlib.own.compressed import inner_suffix
from tdlib.own.formats import read_listing
from tdlib.own.manifest import read_manifest
from tdlib.table import Table

_UNMATCHED = {
    "unmatched_paths": "predictions match no labelled image, and are left out",
    "unpredicted": "labelled images have no prediction, and are left out",
    "unmatched_labels": "predicted labels are not among yours, and count as wrong",
}


@dataclass(frozen=True)
class Scored:
    entries: list[dict[str, Any]]

    def as_json(self) -> list[dict[str, Any]]:
        return self.entries

    def text(self) -> str:
        names, title = [printable(e["file"]) for e in self.entries], metrics.TITLES[self.entries[0]["metric"]]
        overall = [
            [
                name,
                f"{e['images']:,}",
                str(len(e["by_domain"])),
                _shown(e, ".1f"),
                f"{100 * e['accuracy']:.1f}",
            ]
            for name, e in zip(names, self.entries, strict=True)
        ]
        tables = [
            Table(
                "", "", ["Predictions", "Images", "Domains", f"{title} [95% interval]", "Accuracy"], overall
            )
        ]
        gaps = [
            [f"{name} minus {printable(gap['minus'])}", f"{gap['images']:,}", _shown(gap, "+.1f")]
            for place, (name, e) in enumerate(zip(names, self.entries, strict=True))
            for gap in e["differences"]
            if gap["minus"] in [each["file"] for each in self.entries[:place]]
        ]
        tables += [Table("", "", ["Difference", "Shared images", "Points [95% interval]"], gaps)] * bool(gaps)
        own = [e["by_domain"] for e in self.entries]
        cells = [
            [
                printable(d),
                *(f"{100 * by[d]['value']:.1f} of {by[d]['images']:,}" if d in by else "" for by in own),
            ]
            for d in sorted({domain for by in own for domain in by})
        ]
        tables.append(Table("", "", ["Domain", *names], cells))
        notes = [
            f"{name}: {len(e[key]):,} {words}: {printable(some(list(e[key])))}."
            for name, e in zip(names, self.entries, strict=True)
            for key, words in _UNMATCHED.items()
            if e[key]
        ]
        about = (
            f"Scores are in percent; a domain's is its {title}, of so many images. An interval resamples "
            "domains, so it needs two, and with under ten it is rough."
        )
        return "\n\n".join([*(table.text() for table in tables), "\n".join([about, *notes])])


def score_files(files: Sequence[Path], data: Path, metric: str = "macro_f1") -> Scored:
    metric = match_name("metric", metric, ["macro_f1", "accuracy"])
    listing = read_listing(data)
    usable = [entry for entry in listing.entries if not entry.unusable]
    gaps = [f"{entry} has no label or no domain." for entry in usable if not (entry.label and entry.domain)]
    if faults := [*listing.faults, *gaps]:
        raise InputError(f"{data} has faults, which `tdlib check` lists: {printable(some(faults, 3))}")
    truth = pd.DataFrame([(e.path, e.label, e.domain) for e in usable], columns=["path", "label", "domain"])
    if len(twice := truth.path[truth.path.duplicated()]):
        raise InputError(f"{data} lists {some(twice.tolist())} twice.")
    matched = {str(file): _match(file, truth.set_index("path")) for file in files}

    entries = []
    for name, (table, unmatched) in matched.items():
        by_domain = {
            domain: {"images": len(rows), "value": metrics.score(metric, rows)}
            for domain, rows in table.groupby("domain")
        }
        differences = [
            {
                "minus": other,
                "images": len(shared),
                **_estimate(metric, table.loc[shared], theirs.loc[shared]),
            }
            for other, (theirs, _) in matched.items()
            if other != name and len(shared := table.index.intersection(theirs.index))
        ]
        about = {"file": name, "metric": metric, **_estimate(metric, table), "images": len(table)}
        more = {
            "accuracy": metrics.score("accuracy", table),
            "by_domain": by_domain,
            "differences": differences,
        }
        entries.append(about | more | unmatched)
    return Scored(entries)


def _estimate(metric: str, table: pd.DataFrame, minus: pd.DataFrame | None = None) -> dict[str, float | None]:
    draws = intervals.bootstrap_draws(table.domain)
    draws.loc[len(draws)] = 1  # The last row is the sample itself.
    values = metrics.resampled(metric, table, draws)
    values -= 0 if minus is None else metrics.resampled(metric, minus, draws)
    found = Interval(values[-1])
    if draws.shape[1] > 1:
        found = intervals.t_interval(values[-1], [intervals.bootstrap_spread(values[:-1], draws.shape[1])])
    bounds = np.clip(found.bounds, 0 if minus is None else -1, 1)
    return {
        key: None if np.isnan(x) else float(x)
        for key, x in zip(("value", "low", "high"), bounds, strict=True)
    }


def _shown(found: dict[str, Any], pattern: str) -> str:
    return Interval(*(np.nan if found[key] is None else found[key] for key in ("value", "low", "high"))).text(
        pattern
    )


def _read(file: Path) -> list[tuple[str, str]]:
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if inner_suffix(file) == ".json":
        return [(each.path, each.label) for each in speciesnet.read_predictions(file)]
    rows = read_manifest(file, ["path", "label"]).itertuples(index=False)
    return [(path.removeprefix("'"), label.removeprefix("'")) for path, label in rows]


def _plain(label: str) -> str:
    words = " ".join(normalize("NFKC", label).casefold().replace("_", " ").split())
    return EMPTY if words == "blank" else words


def _parts(path: str) -> tuple[str, ...]:
    return tuple(posixpath.normpath(normalize("NFC", path).replace("\\", "/")).split("/"))


def _match(file: Path, truth: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A tool may have run in another folder, so two paths match if one ends with the whole of the other."""
    whole, endings = {_parts(path): path for path in truth.index}, defaultdict(list)
    for parts, path in whole.items():
        for start in range(1, len(parts)):
            endings[parts[start:]].append(path)
    said: dict[str, str] = {}
    unmatched = []
    for given, label in _read(file):
        parts = _parts(given)
        longest = [whole[parts[start:]] for start in range(len(parts)) if parts[start:] in whole][:1]
        if len(found := longest or endings.get(parts, [])) != 1:
            unmatched.append(given)
        elif said.setdefault(found[0], label) != label:
            raise InputError(f"{file} gives {found[0]} two labels, {said[found[0]]!r} and {label!r}.")
    if not said:
        raise InputError(
            f"No path of {file}, such as {some(unmatched, 1)}, matches just one of yours, such as "
            f"{some(list(truth.index[:1]))}."
        )
    labels = set(truth.label)
    ours = {_plain(label): label for label in sorted(labels)}
    table = truth.loc[list(said)].assign(n=1)
    table["prediction"] = [each if each in labels else ours.get(_plain(each), each) for each in said.values()]
    strange = table.prediction[~table.prediction.isin(labels)].replace("", "(blank)").value_counts()
    return table, {
        "unmatched_paths": unmatched,
        "unpredicted": truth.index.difference(table.index).tolist(),
        "unmatched_labels": strange.to_dict(),
    }
