"""The report's opening: each dataset's answer, in words that claim no more than its scope allows."""

import numpy as np

from tdlib.analyse.domains import NEW_DOMAINS
from tdlib.analyse.intervals import Interval, points
from tdlib.analyse.scores import Scores, Variant
from tdlib.metrics import TITLES
from tdlib.report.tables import seeds

_EVIDENCE = {"simulated": "simulated images", "real-sample": "a real sample", "wilds": "WILDS"}
_LIMITS = {
    "simulated": "A simulator shows the mechanism that was built into it, and is no evidence for the papers.",
    "real-sample": "The images are not the papers', so it neither confirms nor refutes their figures.",
}


def where(scores: Scores) -> str:
    """Only an interval that resamples domains speaks of new ones."""
    count, places = len(scores.domains("test").sizes), scores.traits.domain_noun
    if scores.scope() == NEW_DOMAINS:
        return f"At new {places}"
    return f"At the {count} {places} held out" if count > 1 else f"At the one {scores.noun} held out"


def change(gap: Interval) -> str:
    """A difference in words, with its interval."""
    size = f"{100 * abs(gap.estimate):.1f}"
    words = "no change" if size == "0.0" else f"a {'gain' if gap.estimate > 0 else 'loss'} of {size} points"
    return words if np.isnan(gap.low) else f"{words} (95% interval {points(gap.low)} to {points(gap.high)})"


def chance(gap: Interval) -> str:
    if np.isnan(gap.low):
        return "but how sure that is cannot be said without three seeds whose results differ"
    return "which may be chance" if gap.verdict() == "inconclusive" else "which is unlikely to be chance"


def headline(scores: Scores, ours: Variant) -> str:
    """Whether it helps, in a few words. Empty if there is nothing to compare it with."""
    if not (reference := scores.reference) or reference not in scores.rivals(ours):
        return ""
    return {
        "supported": f"{ours.title} beats {reference.title}",
        "contradicted": f"{ours.title} does worse than {reference.title}",
        "inconclusive": f"We cannot tell whether {ours.title} beats {reference.title}",
    }[
        scores.difference(ours, reference).verdict()
    ] + f" a{where(scores)[1:]}{', in simulation' * (scores.evidence == 'simulated')}."


def answer(scores: Scores, ours: Variant) -> list[str]:
    """A method beside the reference, and then beside its rivals."""
    opening = (
        f"{where(scores)} ({scores.name}, {_EVIDENCE[scores.evidence]}), "
        f"{ours.title} scores {scores.by_seed(ours).mean():.1%} {TITLES[scores.metric]}"
    )
    if not (reference := scores.reference) or reference not in scores.rivals(ours):
        return [f"{opening}."]
    gain = scores.difference(ours, reference)
    theirs = f"{reference.title} {scores.by_seed(reference).mean():.1%}"
    said = [f"{opening} and {theirs}: {change(gain)}, {chance(gain)}."]
    if gain.beside():
        said.append(f"Across {scores.traits.domain_noun}, the difference is {gain.beside()}.")

    if (control := scores.control(ours)) and scores.shared_seeds(ours, control):
        gap = scores.difference(ours, control)
        said.append(f"Against its control ({control.title}) it is {change(gap)}, {chance(gap)}.")
    rivals = [each for each in scores.baselines if each != ours]
    unproven = [each.title for each in rivals if scores.difference(ours, each).verdict() != "supported"]
    if len(rivals) > 1:
        leads = f"no lead is shown over {'; '.join(unproven)}" if unproven else "it leads every one"
        said.append(f"Of the {len(rivals)} baselines that were run, {leads}.")
    return said


def scope(scores: Scores, papers: bool) -> str:
    """What the answer rests on, and what it does not speak of."""
    sizes, places = scores.domains("test").sizes, scores.traits.domain_noun
    tested = f"{len(sizes)} {places if len(sizes) > 1 else scores.noun}"
    said = f"This rests on {sizes.sum():,.0f} test images from {tested}, and {seeds(scores)}."
    if scores.scope() != NEW_DOMAINS:
        said += f" With fewer than ten {places}, it says nothing of others."
    return f"{said} {_LIMITS.get(scores.evidence, '') if papers else ''}".strip()
