"""The report's opening: each dataset's answer, in words that claim no more than its scope allows."""

import numpy as np

from tdlib.analyse.domains import NEW_DOMAINS
from tdlib.analyse.intervals import Interval, points
from tdlib.analyse.scores import Scores, Variant
from tdlib.methods import baselines
from tdlib.metrics import TITLES

_EVIDENCE = {"simulated": "simulated images", "real-sample": "a real sample", "wilds": "WILDS"}


def where(scores: Scores) -> str:
    """Only an interval that resamples domains speaks of new ones."""
    count, places = len(scores.domains("test").sizes), scores.traits.domain_noun
    if scores.scope() == NEW_DOMAINS:
        return f"At new {places}"
    return f"At the {count} {places} held out" if count > 1 else "At the one domain held out"


def change(gap: Interval) -> str:
    """A difference in words, with its interval."""
    size = f"{100 * abs(gap.estimate):.1f}"
    words = "no change" if size == "0.0" else f"a {'gain' if gap.estimate > 0 else 'loss'} of {size} points"
    return words if np.isnan(gap.low) else f"{words} (95% interval {points(gap.low)} to {points(gap.high)})"


def chance(gap: Interval) -> str:
    if np.isnan(gap.low):
        return "but how sure that is cannot be said without three seeds whose results differ"
    return "which may be chance" if gap.verdict() == "inconclusive" else "which is unlikely to be chance"


def answer(scores: Scores) -> list[str]:
    """The featured method beside the reference, and then beside its rivals."""
    ours = scores.featured or scores.variants[0]
    opening = (
        f"{where(scores)} ({scores.name}, {_EVIDENCE[scores.evidence]}), "
        f"{ours.title} scores {_percent(scores, ours)} {TITLES[scores.metric]}"
    )
    if not scores.featured_pair:
        return [f"{opening}."]
    _, reference = scores.featured_pair
    gain = scores.difference(ours, reference)
    said = [f"{opening} and {reference.title} {_percent(scores, reference)}: {change(gain)}, {chance(gain)}."]
    if gain.beside():
        said.append(f"Across {scores.traits.domain_noun}, the difference is {gain.beside()}.")

    if (control := scores.control(ours)) and scores.shared_seeds(ours, control):
        gap = scores.difference(ours, control)
        said.append(f"Against its control ({control.title}) it is {change(gap)}, {chance(gap)}.")
    rivals = [each for each in map(scores.main, baselines(scores.kind)) if each and each != ours]
    unproven = [each.title for each in rivals if scores.difference(ours, each).verdict() != "supported"]
    if len(rivals) > 1:
        leads = f"no lead is shown over {', '.join(unproven)}" if unproven else "it leads every one"
        said.append(f"Of the {len(rivals)} baselines that were run, {leads}.")
    return said


def _percent(scores: Scores, variant: Variant) -> str:
    return f"{100 * scores.by_seed(variant).mean():.1f}%"
