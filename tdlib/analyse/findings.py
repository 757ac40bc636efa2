"""How each claim is estimated from a study's scores. `claims.py` is the table of the claims."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tdlib.analyse import colours, robustness
from tdlib.analyse.intervals import Interval, over_seeds, points
from tdlib.analyse.scores import Scores, Variant
from tdlib.methods import METHODS, ON_THE_LINE, REFERENCE, baselines
from tdlib.selection import AT_EPOCHS


class Finding(NamedTuple):
    interval: Interval
    note: str = ""
    verdict: str | None = None
    """Where the interval alone does not decide."""


class NotRun(Exception):
    """The study lacks what a claim needs. The message says what."""


def _need(scores: Scores, *methods: str) -> list[Variant]:
    if absent := [METHODS[method].title for method in dict.fromkeys(methods) if not scores.main(method)]:
        raise NotRun(f"Needs {', '.join(absent)}.")
    return list(filter(None, map(scores.main, methods)))


def _id_split(scores: Scores) -> str:
    if not scores.id_split:
        raise NotRun("Needs an in-distribution split.")
    return scores.id_split


def _better(scores: Scores, rivals: list[Variant]) -> Variant:
    if not (best := scores.best(rivals)):
        raise NotRun("Needs a validation split.")
    return best


# Gao et al.


def minus(rival: str, scores: Scores) -> Finding:
    ours, other = _need(scores, scores.traits.targeted, rival)
    return Finding(scores.difference(ours, other))


def in_distribution(scores: Scores) -> Finding:
    ours, erm = _need(scores, scores.traits.targeted, REFERENCE)
    return Finding(scores.difference(ours, erm, _id_split(scores)))


def beats_baselines(scores: Scores, and_control: bool = False) -> Finding:
    """Supported only against every rival, and contradicted only by the one that validation chooses."""
    (ours,) = _need(scores, scores.traits.targeted)
    shown = filter(None, dict.fromkeys([scores.main(REFERENCE), scores.control(ours)]))
    beside = "".join(f" Against {each.title}: {scores.difference(ours, each).in_full()}." for each in shown)
    control = [name] if and_control and (name := scores.method(ours).control) else []
    try:
        rivals = _need(scores, *baselines(scores.kind), *control)
    except NotRun as reason:
        raise NotRun(f"{reason}{beside}") from None
    leads = {rival: scores.difference(ours, rival) for rival in rivals}
    nearest = min(leads, key=lambda rival: leads[rival].estimate)
    note, verdict = f"The smallest lead is over {nearest.title}.", "supported"
    if unproven := [rival.title for rival in leads if leads[rival].verdict() != "supported"]:
        note, verdict = f"{note} No lead is shown over {', '.join(unproven)}.", "inconclusive"
    if best := scores.best(rivals):
        lead = scores.difference(ours, best)
        note += f" Against validation's choice, {best.title}: {lead.in_full()}."
        verdict = "contradicted" if lead.verdict() == "contradicted" else verdict
    return Finding(leads[nearest], note + beside, verdict)


def above_the_line(scores: Scores) -> Finding:
    ours, *_ = _need(scores, scores.traits.targeted, *(() if scores.line else ON_THE_LINE))
    if not (line := robustness.fit_line(scores)):
        raise NotRun("Needs in-distribution scores that differ, to fit a line to.")
    source = "fitted to ERM and the standard augmentations" if line.fitted_to else "that of the params file"
    return Finding(robustness.height(scores, line, ours), f"The line is {source}.")


def beats_invariance(scores: Scores) -> Finding:
    """Both intervals must lie above 0, so the one that decides is shown."""
    ours, *rivals = _need(scores, scores.traits.targeted, scores.traits.adversary, "lisa")
    rival, splits = _better(scores, rivals), {"ID": _id_split(scores), "OOD": "test"}

    def both(other: Variant) -> str:
        return ", ".join(f"{at} {scores.difference(ours, other, splits[at]).in_full()}" for at in splits)

    gaps = {name: scores.difference(ours, rival, split) for name, split in splits.items()}
    weaker = min(gaps, key=lambda name: (not gaps[name].high < 0, np.nan_to_num(gaps[name].low, nan=-np.inf)))
    note = f"The claim needs a gain both ID and OOD, and the weaker is shown: {weaker}. "
    note += f"The better rival on validation is {rival.title}: {both(rival)}."
    if erm := scores.main(REFERENCE):
        note += f" Against ERM: {both(erm)}."
    return Finding(replace(gaps[weaker], scope=scores.scope()), note)


def beats_unlabelled(scores: Scores) -> Finding:
    """A lead over rivals that were not made to work is no evidence."""
    ours, *rivals = _need(scores, scores.traits.targeted, "noisy_student", "swav")
    controls = _need(scores, *(scores.method(rival).control or REFERENCE for rival in rivals))
    best = _better(scores, rivals)
    note, works = f"The margin of 1 point is ours. The better on validation is {best.title}.", False
    for rival, control in zip(rivals, controls, strict=True):
        lead = (scores.validation(rival) - scores.validation(control)).mean()
        cost = scores.compute(rival).images / scores.compute(ours).images
        note += (
            f" Against {rival.title}, which trains on {cost:.1f} times as many images and is {points(lead)} "
            f"from {control.title} on validation: {scores.difference(ours, rival).in_full()}."
        )
        works |= lead > 0
    if not works:
        note = (
            f"Neither rival beats its own control on validation, so a lead over them is no evidence. {note}"
        )
    return Finding(scores.difference(ours, best), note, None if works else "inconclusive")


def colour_flips(scores: Scores) -> Finding:
    if len(scores.classes) != 2:
        raise NotRun("Needs two classes.")
    if scores.colours.empty:
        raise NotRun("Needs the images' colours, which a study records.")
    slides = scores.colours.group[scores.colours.split == "test"].nunique()
    note = f"Brightness runs from 0 for black to 100 for white. Slides in the test split: {slides}."
    return Finding(colours.flip(scores.colours), note)


# Irie et al., whose claims are about a fixed benchmark: their intervals are over seeds alone.


def _against_selection(scores: Scores, other: str) -> Finding:
    """ERM where the main metric selects among all evaluations, minus where another rule does."""
    (erm,) = _need(scores, REFERENCE)
    ours, theirs = erm.by(f"val:{scores.metric}"), erm.by(other)
    if not scores.shared_seeds(ours, theirs):
        raise NotRun("Needs OOD validation" + (", at the ends of epochs too." if AT_EPOCHS in other else "."))
    if scores.log(erm).groupby("run").step.nunique().max() == 1:
        raise NotRun("Needs several checkpoints to select among: raise evaluations.")
    gap = (scores.by_seed(ours, "val") - scores.by_seed(theirs, "val")).mean()
    note = f"The gap on validation, {points(gap)}, is no evidence: the choice was made there."
    return Finding(scores.difference(ours, theirs, seeds_alone=True), note)


def select_per_metric(scores: Scores) -> Finding:
    if scores.metric == "accuracy":
        raise NotRun("Needs a main metric other than accuracy.")
    return _against_selection(scores, "val:accuracy")


def validate_often(scores: Scores) -> Finding:
    finding = _against_selection(scores, f"val:{scores.metric}{AT_EPOCHS}")
    if scores.log(*_need(scores, REFERENCE)).epoch_end.all():
        raise NotRun("Needs validation within epochs: set validate_every.")
    return finding


def late_correlation(log: pd.DataFrame, metric: str) -> float:
    """Pearson's r of `val` against `test` over a run's second half, each less its straight trend."""
    late = log[(log.metric == metric) & (log.step > log.step.max() / 2)]
    paired = late.pivot(index=["step", "epoch_end"], columns="split", values="value")
    paired = paired.reindex(columns=["val", "test"])
    if paired.test.isna().any():  # Within epochs, test was scored at new bests alone, which would bias r.
        paired = paired[paired.index.get_level_values("epoch_end")].dropna()
    if len(paired.dropna()) < 10:
        raise NotRun("Needs val and test scores at ten checkpoints in the second half of ERM's runs.")
    steps = np.vander(paired.index.get_level_values("step").to_numpy(float), 2)
    left = paired - steps @ np.linalg.lstsq(steps, paired)[0]
    return left.round(12).corr().iat[0, 1]


def weak_correlation(scores: Scores) -> Finding:
    picks = scores.picks(*_need(scores, REFERENCE))
    r = picks.run.map(lambda run: late_correlation(scores.curves[scores.curves.run == run], scores.metric))
    z = over_seeds(np.arctanh(r.clip(-0.9999, 0.9999)).groupby(picks.seed).mean().dropna())
    estimate, low, high = np.tanh(z.bounds)
    note = "Pearson's r, once each score's trend over the steps is removed. The threshold of 0.5 is ours."
    return Finding(Interval(estimate, low, high, z.from_seeds), note)


def small_batch(scores: Scores) -> Finding:
    names = "+ higher lr", "batch 64", "batch 64, equal steps"
    small, large, equal = (Variant(REFERENCE, name) for name in names)
    if not {small, large} <= set(scores.variants):
        raise NotRun(f"Needs ERM's variants '{small.name}' and '{large.name}'.")

    def work(variant: Variant) -> str:
        return "{steps:,.0f} steps on {images:,.0f} images".format(**scores.compute(variant))

    def gap(one: Variant, other: Variant) -> str:
        return scores.difference(one, other, seeds_alone=True).in_full()

    notes = [f"The variant '{each.name}' takes {work(each)}." for each in (small, large)]
    if equal in scores.variants:
        notes.append(f"Against batch 64 with as many steps ({work(equal)}): {gap(small, equal)}.")
    if fish := scores.main("fish"):
        notes.append(f"Fish minus batch 64: {gap(fish, large)}.")
    return Finding(scores.difference(small, large, seeds_alone=True), " ".join(notes))


def few_labels(scores: Scores) -> Finding:
    if len(scores.classes) < 20:
        raise NotRun("Needs twenty classes.")
    if (seen := scores.labels_seen).empty:
        raise NotRun("Needs the training images' labels, which a study records.")
    median = float(seen.median())
    return Finding(Interval(median, median, median), f"The median over {len(seen)} cameras.")
