"""Several tools' scores on the same images, with intervals, paired differences, and scores by domain."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tdlib import metrics
from tdlib.analyse.domains import Domains, Resampled, bootstrap_spread
from tdlib.analyse.intervals import LEAST_DOMAINS, LEAST_SEEDS, Interval, points, seed_spread, t_interval
from tdlib.own.names import printable
from tdlib.table import Table

_BOUNDS = ("value", "low", "high")
_OVER_DOMAINS = "An interval resamples domains, and is wide if they are few."
_OVER_SEEDS = (
    f"With {LEAST_SEEDS} seeds or more an interval is over seeds, and with {LEAST_DOMAINS} domains or more "
    "over those too. With fewer seeds it only resamples domains."
)


@dataclass(frozen=True)
class Scored:
    entries: list[dict[str, Any]]

    def as_json(self) -> list[dict[str, Any]]:
        return self.entries

    def text(self) -> str:
        first, title = self.entries[0], metrics.TITLES[self.entries[0]["metric"]]
        part = first["images"] < first.get("labelled_images", 0)
        overall, gaps = [], []
        by_domain = [[printable(name), f"{at['images']:,}"] for name, at in first["by_domain"].items()]
        for place, each in enumerate(self.entries):
            row = {"Predictions": printable(each["file"]), "Seeds": f"{each['seeds']}" * ("split" in each)}
            row["Images"] = f"{first['images']:,}" + (f" of {first['labelled_images']:,}" if part else "")
            row[f"{title} [95% interval]"] = _shown(each, ".1f")
            more = {"Accuracy": each["accuracy"]}
            more |= {"On all, gaps as wrong": each["value_on_all"]} if part else {}
            more |= {f"On {name}": x for name, x in each.get("by_split", {}).items() if name != each["split"]}
            overall.append(row | {name: points(x, ".1f") for name, x in more.items()})
            for gap in each["differences"][:place]:
                gaps.append([f"{row['Predictions']} minus {printable(gap['minus'])}", _shown(gap, "+.1f")])
            for cells, at in zip(by_domain, each["by_domain"].values(), strict=True):
                cells.append("" if at["value"] is None else points(at["value"], ".1f"))
        tables = [Table.of("", "", overall)]
        tables += [Table("", "", ["Difference", "Points [95% interval]"], gaps)] * bool(gaps)
        tables += [Table("", "", ["Domain", "Images", *(row["Predictions"] for row in overall)], by_domain)]
        seeded = any(each["seeds"] >= LEAST_SEEDS for each in self.entries)
        notes = [f"Scores are {title} in percent. {_OVER_SEEDS if seeded else _OVER_DOMAINS}"]
        notes += dict.fromkeys(line for each in self.entries for line in each["columns"] + each["warnings"])
        return "\n\n".join([*(table.text() for table in tables), "\n".join(notes)])


def compare(metric: str, counts: dict[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """An entry for each tool, from its counts of `seed, domain, region, label, prediction, n`."""
    seeds = {name: dict(iter(table.groupby("seed"))) for name, table in counts.items()}
    domains = Domains(metric, next(table for each in seeds.values() for table in each.values()))
    found = {name: domains.resample(list(each.values())) for name, each in seeds.items()}

    def minus(name: str, other: str) -> Interval:
        """Seed by seed if they share enough. Otherwise between the means, each with its own seeds' luck."""
        shared = sorted(seeds[name].keys() & seeds[other].keys())
        if len(shared) >= LEAST_SEEDS:
            one, two = (domains.resample([seeds[each][seed] for seed in shared]) for each in (name, other))
            return domains.difference(one - two)
        sides = found[name], found[other]
        one, two = (Resampled(each.values.mean(0)[None], each.rests_on) for each in sides)
        if min(len(each.whole) for each in sides) < LEAST_SEEDS:
            return _interval(domains, one - two)
        luck = [seed_spread(each.whole) for each in sides]
        return t_interval((one - two).whole[0], [*luck, *domains.spreads(one - two)])

    entries = []
    for name, table in counts.items():
        images = {"images": int(domains.sizes.sum())}
        alone = zip(domains.sizes.items(), found[name].alone.mean(0), strict=True)
        gaps = {other: _bounds(minus(name, other), -1) for other in counts if other != name}
        entries.append(
            {"file": name, "metric": metric, **_bounds(_interval(domains, found[name]), 0), **images}
            | {"seeds": len(seeds[name]), "accuracy": metrics.score("accuracy", table)}
            | {"by_domain": {domain: {"images": size, "value": _number(x)} for (domain, size), x in alone}}
            | {"differences": [{"minus": at, **images, **gaps[at]} for at in gaps]}
        )
    return entries


def _interval(domains: Domains, found: Resampled) -> Interval:
    """With seeds enough, a report's interval. Without, even a few domains give one, which is then wide."""
    interval: Interval = domains.difference(found)
    if len(found.whole) < LEAST_SEEDS and len(domains.sizes) > 1:
        spreads = domains.spreads(found) or [bootstrap_spread(found.draws.mean(0), domains.sizes)]
        interval = t_interval(interval.estimate, spreads)
    return interval


def _bounds(interval: Interval, least: int) -> dict[str, float | None]:
    return dict(zip(_BOUNDS, map(_number, np.clip(interval.bounds, least, 1)), strict=True))


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _shown(found: dict[str, Any], pattern: str) -> str:
    return Interval(*(np.nan if found[key] is None else found[key] for key in _BOUNDS)).text(pattern)
