"""The table of claims, the papers' fourteen and one of ours, and the verdict on each."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdlib.analyse import findings
from tdlib.analyse.domains import THESE_DOMAINS, Difference
from tdlib.analyse.findings import Finding, NotRun
from tdlib.analyse.intervals import Interval, points
from tdlib.analyse.scores import Scores

COLUMNS = [
    *("claim", "dataset", "evidence", "estimate", "low", "high", "verdict", "scope"),
    *("positive_at", "domains", "without_best_domain", "note"),
]


class Claim(NamedTuple):
    statement: str
    """It leaves open where it holds: the verdict's scope says that."""
    published: str
    """What the paper reports, quoted. A claim of ours has nothing here."""
    kinds: tuple[str, ...]
    find: Callable[[Scores], Finding]
    below: float | None = None
    """The claim is that the estimate is below this. Without it, that it is above `above`."""
    above: float = 0
    shown: tuple[str, float] = ("+.1f", 100)
    """A format and a factor. Scores are shown in points."""
    built_into_simulator: bool = False
    size: Mapping[str, float] = {}
    """The size of the paper's effect, for the kinds of dataset on which it gives one."""
    headline: bool = False
    proviso: str = ""
    """When its verdict does not follow from its interval."""


_CAMERAS, _PATHOLOGY, _LAND = ("cameras",), ("pathology",), ("land", "satellite")
CLAIMS = {
    "copy-paste-best": Claim(
        "Copy-Paste (Same Y) beats the best baseline on OOD test.",
        "36.5 against 33.3 macro-F1",
        _CAMERAS,
        findings.beats_baselines,
        size={"cameras": 0.032},
        headline=True,
    ),
    "copy-paste-id": Claim(
        "Same Y beats ERM in distribution too.",
        "50.2 macro-F1; the paper plots ERM's score but gives no number",
        _CAMERAS,
        findings.in_distribution,
    ),
    "stain-jitter-best": Claim(
        "Stain jitter beats the best baseline on OOD test.",
        "92.1 against 77.7 accuracy",
        _PATHOLOGY,
        findings.beats_baselines,
        size={"pathology": 0.144},
        headline=True,
    ),
    "haze-best": Claim(
        "Haze beats the best baseline, and colour jitter, on OOD test. This claim is ours.",
        "",
        ("satellite",),
        partial(findings.beats_baselines, and_control=True),
        headline=True,
    ),
    "same-y-beats-all": Claim(
        "Backgrounds from cameras that saw the species beat all backgrounds.",
        "36.5 against 34.7 macro-F1",
        _CAMERAS,
        partial(findings.minus, "copy_paste_all"),
        size={"cameras": 0.018},
    ),
    "background-helps": Claim(
        "Same Y beats removing the background.",
        "36.5 against 32.9 macro-F1",
        _CAMERAS,
        partial(findings.minus, "foreground_only"),
        size={"cameras": 0.036},
    ),
    "effective-robustness": Claim(
        "Same Y lies above the line that relates ID and OOD scores.",
        "Above it in Figure 3",
        _CAMERAS,
        findings.above_the_line,
    ),
    "invariance-costs": Claim(
        "The targeted augmentation beats the better of (C)DANN and LISA, both ID and OOD.",
        "Above both in Figure 3",
        _CAMERAS + _PATHOLOGY,
        findings.beats_invariance,
    ),
    "beats-unlabelled": Claim(
        "The targeted augmentation matches (to 1 point) or beats methods that also see unlabelled images.",
        "36.5 against Noisy Student's 32.1 macro-F1; 92.1 against SwAV's 91.4 accuracy",
        _CAMERAS + _PATHOLOGY,
        findings.beats_unlabelled,
        above=-0.01,
        proviso="A lead over the methods that see unlabelled images is inconclusive, whatever its interval, "
        "unless one of them beats its own control on validation.",
    ),
    "colour-flips": Claim(
        "The class that is darker in training is paler in the test hospital.",
        "Reversed in Figure 4",
        _PATHOLOGY,
        findings.colour_flips,
        below=0,
        built_into_simulator=True,
    ),
    "select-per-metric": Claim(
        "Selecting a checkpoint by the main metric beats selecting by accuracy.",
        "32.1 against 28.7 macro-F1 on iWildCam; 31.4 against 30.9 worst-region accuracy on FMoW",
        _CAMERAS + _LAND,
        findings.select_per_metric,
        size={"cameras": 0.034} | dict.fromkeys(_LAND, 0.005),
    ),
    "validate-often": Claim(
        "Validating often beats validating once an epoch.",
        "32.1 against 30.2 macro-F1 on iWildCam",
        _CAMERAS + _LAND,
        findings.validate_often,
        size={"cameras": 0.019},
    ),
    "weak-val-test": Claim(
        "OOD validation tracks OOD test only weakly: r is below 0.5.",
        "Weak; no r is given",
        _CAMERAS,
        findings.weak_correlation,
        below=0.5,
        shown=(".2f", 1),
    ),
    "small-batch": Claim(
        "A smaller batch with a higher rate beats batch 64.",
        "34.8 against 31.4 worst-region accuracy; Fish 34.6",
        _LAND,
        findings.small_batch,
        size=dict.fromkeys(_LAND, 0.034),
    ),
    "few-labels": Claim(
        "A camera sees few labels: the median is below 6.",
        "Half of 323 cameras see under 5",
        _CAMERAS,
        findings.few_labels,
        below=6,
        shown=("g", 1),
        built_into_simulator=True,
    ),
}


def judge(*every: Scores) -> pd.DataFrame:
    """The rows of `claims.csv`: for each dataset, the claims that are about its kind."""
    rows = [
        {"claim": name, "dataset": scores.name, "evidence": scores.evidence} | _judged(claim, scores)
        for scores in every
        for name, claim in CLAIMS.items()
        if scores.kind in claim.kinds
    ]
    return pd.DataFrame(rows, columns=COLUMNS).round(6)


def readable(claims: pd.DataFrame) -> pd.DataFrame:
    """The rows of `claims.csv`, with the statement, the paper's figure and ours as text."""
    pairs = [(CLAIMS[row.claim], row) for row in claims.itertuples()]
    return claims.assign(
        statement=[claim.statement for claim, _ in pairs],
        shown=[claim.headline or row.verdict != "not run" for claim, row in pairs],
        published=[claim.published for claim, _ in pairs],
        proviso=[claim.proviso for claim, _ in pairs],
        ours=[Interval(row.estimate, row.low, row.high).text(*claim.shown) for claim, row in pairs],
    )


def _judged(claim: Claim, scores: Scores) -> dict[str, Any]:
    try:
        interval, note, verdict = claim.find(scores)
    except NotRun as reason:
        return {"verdict": "not run", "scope": "", "note": str(reason)}
    row: dict[str, Any] = dict(zip(("estimate", "low", "high"), interval.bounds, strict=True))
    row |= {"verdict": verdict or interval.verdict(claim.below, claim.above), "scope": THESE_DOMAINS}
    if claim.built_into_simulator and scores.evidence == "simulated":
        row["verdict"] = "by construction"
    if isinstance(interval, Difference):
        row |= {"scope": interval.scope, "positive_at": interval.ahead, "domains": len(interval.by_domain)}
        if beside := interval.beside():
            row["without_best_domain"] = interval.without.min()
            note = f"Across {scores.traits.domain_noun}: {beside}. {note}"
    if np.isnan(interval.low):
        note += " No interval: that takes three seeds or slides, and some variance."
    elif row["verdict"] == "inconclusive" == interval.verdict(claim.below, claim.above):
        note += f" {_left_open(claim, interval, scores)}"
    return row | {"note": " ".join(note.split())}


def _left_open(claim: Claim, interval: Interval, scores: Scores) -> str:
    """What an inconclusive interval rules out all the same, and what would narrow it."""
    if (size := claim.size.get(scores.kind)) is None:
        low, high = (points(each, *claim.shown) for each in (interval.low, interval.high))
        limit = f"It rules out only values below {low} or above {high}."
    else:
        rules = "rules out" if interval.high < size else "does not rule out"
        limit = f"It {rules} a gain of the paper's size, {100 * size:.1f} points."
    if np.isnan(interval.from_seeds):
        return f"{limit} Only more slides would narrow it."
    if interval.from_seeds >= 0.5:
        return f"{limit} More seeds would narrow it."
    return f"{limit} More {scores.traits.domain_noun} would narrow it; more seeds would do little."
