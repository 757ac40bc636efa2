"""The papers' fourteen claims, each with the rule that judges it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tdlib.analyse import colours, intervals, robustness
from tdlib.analyse.intervals import Interval
from tdlib.analyse.scores import Row, Scores
from tdlib.methods import METHODS

COLUMNS = ["claim", "dataset", "evidence", "estimate", "low", "high", "verdict", "note"]
SAME_Y = "copy_paste_same_y"
Finding = tuple[Interval, str]
"""An estimate, and a note on what was compared."""


class NotRun(Exception):
    """The study lacks what a claim needs. The message says what."""


class Claim(NamedTuple):
    statement: str
    published: str
    """What the paper reports, quoted."""
    kinds: tuple[str, ...]
    estimate: Callable[[Scores], Finding]
    below: float | None = None
    """The claim is that the estimate is below this. Without it, that it is above `above`."""
    above: float = 0
    shown: tuple[str, float] = ("+.1f", 100)
    """A format and a factor. Scores are shown in points."""
    built_into_simulator: bool = False
    size: float | None = None
    """The size of the paper's effect, where it gives one."""
    headline: bool = False


def _need(scores: Scores, *methods: str) -> list[Row]:
    rows = {method: scores.main(method) for method in methods}
    if absent := [METHODS[method].title for method, row in rows.items() if not row]:
        raise NotRun(f"Needs {', '.join(absent)}.")
    return [row for row in rows.values() if row]


def _id_split(scores: Scores) -> str:
    if not scores.id_split:
        raise NotRun("Needs an in-distribution split.")
    return scores.id_split


def _best(scores: Scores, rows: list[Row]) -> Row:
    if not (best := scores.best(rows)):
        raise NotRun("Needs a validation split.")
    return best


def baselines(scores: Scores) -> list[str]:
    return [*robustness.ON_THE_LINE, "lisa", *filter(None, [scores.traits.adversary])]


def _beside(scores: Scores, ours: Row) -> str:
    others = {row: None for row in (scores.main("erm"), scores.control(ours)) if row}
    return "".join(f" Against {row.title}: {scores.difference(ours, row).text()}." for row in others)


def _beats_baselines(method: str, scores: Scores) -> Finding:
    (ours,) = _need(scores, method)
    try:
        best = _best(scores, _need(scores, *baselines(scores)))
    except NotRun as reason:
        raise NotRun(f"{reason}{_beside(scores, ours)}") from None
    note = f"The best baseline on validation is {best.title}.{_beside(scores, ours)}"
    return scores.difference(ours, best), note


def _same_y_minus(method: str, scores: Scores) -> Finding:
    ours, other = _need(scores, SAME_Y, method)
    return scores.difference(ours, other), ""


def _in_distribution(scores: Scores) -> Finding:
    ours, erm = _need(scores, SAME_Y, "erm")
    return scores.difference(ours, erm, _id_split(scores)), ""


def _above_the_line(scores: Scores) -> Finding:
    ours, *_ = _need(scores, SAME_Y, *(() if scores.line else robustness.ON_THE_LINE))
    if not (fit := robustness.fit_line(scores)):
        raise NotRun("Needs in-distribution scores that differ, to fit a line to.")
    source = "fitted to ERM and the standard augmentations" if fit.rows else "the one in the params file"
    return robustness.height(scores, fit, ours), f"The line is {source}."


def _invariance(scores: Scores) -> Finding:
    """Both intervals must lie above 0, so the one that decides is reported."""
    ours, *rivals = _need(scores, scores.traits.targeted, scores.traits.adversary, "lisa")
    rival, splits = _best(scores, rivals), (_id_split(scores), "test")
    both = [scores.difference(ours, rival, split) for split in splits]
    note = "The claim needs a gain both ID and OOD, and the weaker result is shown. "
    note += f"The better rival is {rival.title}: ID {both[0].text()}, OOD {both[1].text()}."
    if erm := scores.main("erm"):
        note += " Against ERM: ID {}, OOD {}.".format(
            *(scores.difference(ours, erm, s).text() for s in splits)
        )
    return min(both, key=lambda each: (not each.high < 0, np.nan_to_num(each.low, nan=-np.inf))), note


def _beats_unlabelled(scores: Scores) -> Finding:
    ours, *rivals = _need(scores, scores.traits.targeted, "noisy_student", "swav")
    rival = _best(scores, rivals)
    note = f"The margin of 1 point is ours. The better on validation is {rival.title}."
    for row in rivals:
        cost = scores.images_trained_on(row) / scores.images_trained_on(ours)
        gap = scores.difference(ours, row).text()
        note += f" Against {row.title}, which trains on {cost:.1f} times as many images: {gap}."
    return scores.difference(ours, rival), note


def _colour_flips(scores: Scores) -> Finding:
    if len(scores.classes) != 2:
        raise NotRun("Needs two classes.")
    if scores.colours.empty:
        raise NotRun("Needs the images' colours, which a study records.")
    slides = scores.colours.group[scores.colours.split == "test"].nunique()
    return colours.flip(
        scores.colours
    ), f"Brightness runs from 0 for black to 100 for white. Slides in the test hospital: {slides}."


def _between_rules(scores: Scores, other: str) -> tuple[Row, Row]:
    (erm,) = _need(scores, "erm")
    rows = erm.by(f"val:{scores.metric}"), erm.by(other)
    if not all(len(scores.picks(row)) for row in rows):
        raise NotRun("Needs OOD validation" + (", within epochs and at their ends." if "@" in other else "."))
    if scores.curves.step[scores.curves.run.isin(scores.picks(erm).run)].nunique() == 1:
        raise NotRun("Needs several checkpoints to select among: raise evaluations.")
    return rows


def _with_gap_on_validation(scores: Scores, rows: tuple[Row, Row]) -> Finding:
    gap = (scores.by_seed(rows[0], "val") - scores.by_seed(rows[1], "val")).mean()
    note = f"The gap on validation, {Interval(gap).text()}, is no evidence: the choice was made there."
    return scores.difference(*rows), note


def _select_per_metric(scores: Scores) -> Finding:
    return _with_gap_on_validation(scores, _between_rules(scores, "val:accuracy"))


def _validate_often(scores: Scores) -> Finding:
    rows = _between_rules(scores, f"val:{scores.metric}@epoch")
    if scores.curves.epoch_end[scores.curves.run.isin(scores.picks(rows[0]).run)].all():
        raise NotRun("Needs validation within epochs: set validate_every.")
    return _with_gap_on_validation(scores, rows)


def late_correlation(log: pd.DataFrame, metric: str) -> float:
    """Pearson's r of `val` against `test` over a run's second half, each less its straight trend."""
    late = log[(log.metric == metric) & (log.step > log.step.max() / 2)]
    paired = late.pivot(index=["step", "epoch_end"], columns="split", values="value").reindex(
        columns=["val", "test"]
    )
    if paired.test.isna().any():  # Within epochs, test was scored at new bests alone, which would bias r.
        paired = paired[paired.index.get_level_values("epoch_end")]
    if len(paired.dropna()) < 10:
        raise NotRun("Needs val and test scores at ten checkpoints in the second half of ERM's runs.")
    paired = paired.dropna()
    steps = np.vander(paired.index.get_level_values("step").to_numpy(float), 2)
    left = paired - steps @ np.linalg.lstsq(steps, paired)[0]
    return left.round(12).corr().iat[0, 1]


def _weak_correlation(scores: Scores) -> Finding:
    picks = scores.picks(*_need(scores, "erm"))
    r = picks.run.map(lambda run: late_correlation(scores.curves[scores.curves.run == run], scores.metric))
    z = np.arctanh(r.clip(-0.9999, 0.9999)).groupby(picks.seed).mean().dropna()
    found = intervals.over_seeds(z)
    note = "Pearson's r, once each score's trend over the steps is removed. The threshold of 0.5 is ours."
    return Interval(*np.tanh(found.bounds))._replace(from_seeds=found.from_seeds), note


def _small_batch(scores: Scores) -> Finding:
    rows = Row("erm", "+ higher lr"), Row("erm", "batch 64")
    if not set(rows) <= set(scores.rows):
        raise NotRun("Needs ERM's variants '+ higher lr' and 'batch 64'.")
    notes = [f"The variant '{row.variant}' takes {_work(scores, row)}." for row in rows]
    if (control := Row("erm", "batch 64, equal steps")) in scores.rows:
        gap = scores.difference(rows[0], control).text()
        notes.append(f"Against batch 64 with as many steps ({_work(scores, control)}): {gap}.")
    if fish := scores.main("fish"):
        notes.append(f"Fish minus batch 64: {scores.difference(fish, rows[1]).text()}.")
    return scores.difference(*rows), " ".join(notes)


def _work(scores: Scores, row: Row) -> str:
    run = scores.runs[scores.runs.run.isin(scores.picks(row).run)].reindex(columns=["steps", "images"]).mean()
    return " on ".join(f"{count:,.0f} {what}" for what, count in run.dropna().items()) or "unrecorded"


def _few_labels(scores: Scores) -> Finding:
    if len(scores.classes) < 20:
        raise NotRun("Needs twenty classes.")
    seen = scores.census.groupby("domain").label.nunique()
    return Interval(*[float(seen.median())] * 3), f"The median over {len(seen)} cameras."


_CAMERAS, _PATHOLOGY, _IRIE = ("cameras",), ("pathology",), ("cameras", "land")
CLAIMS = {
    "copy-paste-best": Claim(
        "Copy-Paste (Same Y) beats the best baseline at new cameras.",
        "36.5 against 33.3 macro-F1",
        _CAMERAS,
        partial(_beats_baselines, SAME_Y),
        size=0.032,
        headline=True,
    ),
    "copy-paste-id": Claim(
        "Same Y beats ERM at the training cameras too.",
        "50.2 macro-F1; the paper plots ERM's score but gives no number",
        _CAMERAS,
        _in_distribution,
    ),
    "stain-jitter-best": Claim(
        "Stain jitter beats the best baseline at a new hospital.",
        "92.1 against 77.7 accuracy",
        _PATHOLOGY,
        partial(_beats_baselines, "stain_jitter"),
        size=0.144,
        headline=True,
    ),
    "same-y-beats-all": Claim(
        "Backgrounds from cameras that saw the species beat all backgrounds.",
        "36.5 against 34.7 macro-F1",
        _CAMERAS,
        partial(_same_y_minus, "copy_paste_all"),
        size=0.018,
    ),
    "background-helps": Claim(
        "Same Y beats removing the background.",
        "36.5 against 32.9 macro-F1",
        _CAMERAS,
        partial(_same_y_minus, "foreground_only"),
        size=0.036,
    ),
    "effective-robustness": Claim(
        "Same Y lies above the line that relates ID and OOD scores.",
        "Above it in Figure 3",
        _CAMERAS,
        _above_the_line,
    ),
    "invariance-costs": Claim(
        "The targeted augmentation beats the better of (C)DANN and LISA, both ID and OOD.",
        "Above both in Figure 3",
        _CAMERAS + _PATHOLOGY,
        _invariance,
    ),
    "beats-unlabelled": Claim(
        "The targeted augmentation matches (to 1 point) or beats methods that also see unlabelled images.",
        "36.5 against Noisy Student's 32.1 macro-F1; 92.1 against SwAV's 91.4 accuracy",
        _CAMERAS + _PATHOLOGY,
        _beats_unlabelled,
        above=-0.01,
    ),
    "colour-flips": Claim(
        "The class that is darker in training is paler in the test hospital.",
        "Reversed in Figure 4",
        _PATHOLOGY,
        _colour_flips,
        below=0,
        built_into_simulator=True,
    ),
    "select-per-metric": Claim(
        "Selecting a checkpoint by the main metric beats selecting by accuracy.",
        "32.1 against 28.7 macro-F1 on iWildCam",
        _IRIE,
        _select_per_metric,
        size=0.034,
    ),
    "validate-often": Claim(
        "Validating often beats validating once an epoch.",
        "32.1 against 30.2 macro-F1 on iWildCam",
        _IRIE,
        _validate_often,
        size=0.019,
    ),
    "weak-val-test": Claim(
        "At new cameras, validation tracks test only weakly: r is below 0.5.",
        "Weak; no r is given",
        _CAMERAS,
        _weak_correlation,
        below=0.5,
        shown=(".2f", 1),
    ),
    "small-batch": Claim(
        "A smaller batch with a higher rate beats batch 64.",
        "34.8 against 31.4 worst-region accuracy; Fish 34.6",
        ("land",),
        _small_batch,
        size=0.034,
    ),
    "few-labels": Claim(
        "A camera sees few labels: the median is below 6.",
        "Half of 323 cameras see under 5",
        _CAMERAS,
        _few_labels,
        below=6,
        shown=("g", 1),
        built_into_simulator=True,
    ),
}


def _what_is_left_open(claim: Claim, interval: Interval, scores: Scores) -> str:
    """What an inconclusive interval rules out all the same, and what would narrow it."""
    low, high = (Interval(each).text(*claim.shown) for each in (interval.low, interval.high))
    if claim.size is None:
        limit = f"It rules out only values below {low} or above {high}."
    else:
        rules = "rules out" if interval.high < claim.size else "does not rule out"
        limit = f"It {rules} a gain of the paper's size, {100 * claim.size:.1f} points."
    if np.isnan(interval.from_seeds):
        return f"{limit} Only more slides would narrow it."
    if interval.from_seeds >= 0.5:
        return f"{limit} More seeds would narrow it."
    return f"{limit} More {scores.units} would narrow it; more seeds would do little."


def judge(scores: Scores) -> pd.DataFrame:
    """A row for each claim that is about this kind of dataset."""
    rows = []
    for name, claim in CLAIMS.items():
        if scores.kind not in claim.kinds:
            continue
        try:
            interval, note = claim.estimate(scores)
            built_in = claim.built_into_simulator and scores.evidence == "simulated"
            verdict = "by construction" if built_in else interval.verdict(claim.below, claim.above)
            if np.isnan(interval.low):
                note += " No interval: that takes three seeds or slides, and some variance."
            elif verdict == "inconclusive":
                note += f" {_what_is_left_open(claim, interval, scores)}"
        except NotRun as reason:
            interval, verdict, note = Interval(np.nan), "not run", str(reason)
        rows.append((name, scores.name, scores.evidence, *interval.bounds, verdict, note.strip()))
    return pd.DataFrame(rows, columns=COLUMNS).round(6)


def readable(claims: pd.DataFrame) -> pd.DataFrame:
    """The rows of `claims.csv`, with the statement, the paper's figure and ours as text."""
    about = [CLAIMS[name] for name in claims.claim]
    estimates = claims[["estimate", "low", "high"]].itertuples(index=False)
    return claims.assign(
        statement=[claim.statement for claim in about],
        shown=[
            each.headline or verdict != "not run" for each, verdict in zip(about, claims.verdict, strict=True)
        ],
        published=[claim.published for claim in about],
        ours=[Interval(*each).text(*claim.shown) for each, claim in zip(estimates, about, strict=True)],
    )
