"""Which method to use, in plain words. Validation chooses it, and test says how much it gains."""

from typing import NamedTuple

import numpy as np

from tdlib.analyse.intervals import LEAST_DOMAINS, Interval
from tdlib.analyse.scores import Row, Scores
from tdlib.methods import METHODS
from tdlib.metrics import TITLES, score


class Advice(NamedTuple):
    row: Row
    run: str
    """The row's run with the best validation score."""
    step: int
    sentences: list[str]


def advise(scores: Scores) -> Advice:
    erm, places = scores.main("erm"), scores.traits.places
    if len(scores.rows) == 1:
        chosen, why = scores.rows[0], "It is the only method that was run."
    elif "val" in scores.splits:
        chosen = scores.best(scores.rows) or scores.rows[0]
        why = f"{chosen.title} scored best on the {places} held out for validation."
    else:
        chosen = scores.targeted or scores.rows[0]
        why = f"Too few {places} are left for validation, so {chosen.title} is the default choice."

    sentences = [why]
    if erm:
        compared = dict.fromkeys(row for row in (chosen, scores.targeted) if row and row != erm)
        sentences += [_gain(scores, row, erm) for row in compared]
    verdict = scores.difference(chosen, erm).verdict() if erm and chosen != erm else None
    if erm and (chosen == erm or verdict == "contradicted"):
        chosen, opening = erm, "Use plain training (ERM)."
    else:
        opening = f"Use {chosen.title}" + (
            ", though its gain is not certain." if verdict == "inconclusive" else "."
        )

    if scores.by_seed(chosen).mean() <= (guess := _guessing(scores, chosen)):
        opening += (
            f" But do not trust its labels yet: at new {places} it does no better than guessing, which "
            f"scores {100 * guess:.1f}% {TITLES[scores.metric]}."
        )
    domains = scores.confusion.domain[scores.confusion.split == "test"].nunique()
    if domains < LEAST_DOMAINS:
        sentences.append(
            f"With fewer than ten unseen {places} ({domains} here), an interval covers only the luck of "
            "training. Your next one may differ by more."
        )
    if METHODS[chosen.method].at_evaluation:
        sentences.append(
            f"{chosen.title} needs boxes for new images too, as good as those it was tested with."
        )

    picks = scores.picks(chosen)
    at = scores.results.merge(picks[["run", "selected_by"]])
    validation = at[
        (at.metric == scores.metric) & (at.split == ("val" if "val" in scores.splits else "id_val"))
    ]
    best = validation.loc[validation.value.idxmax()] if len(validation) else picks.iloc[0]
    if scores.own_images:
        census, fold = scores.census, picks.fold[picks.run == best.run].iloc[0]
        seen = census[(census.fold == fold) & (census.split == "train")]
        sentences.append(
            f"The run to predict with was trained on {seen.n.sum():,} of your "
            f"{census.n[census.fold == fold].sum():,} images, from {seen.domain.nunique()} of "
            f"{census.domain.nunique()} {places}. The rest were held out to measure it."
        )
    return Advice(chosen, best.run, int(best.step), [opening, *sentences])


def _guessing(scores: Scores, row: Row) -> float:
    """The better of always naming the commonest test label, and of naming each as often as it occurs."""
    counts = next(iter(scores.counts(row, "test").values()))
    sizes = counts.groupby("label").n.sum()
    constant = score(scores.metric, counts.assign(prediction=sizes.idxmax()))
    return max(constant, 1 / len(sizes)) if len(sizes) > 1 else 0.0


def _gain(scores: Scores, row: Row, erm: Row) -> str:
    gain = scores.difference(row, erm)
    change = "gain" if gain.estimate >= 0 else "loss"
    ours, plain = (100 * scores.by_seed(each).mean() for each in (row, erm))
    return (
        f"On {scores.traits.places} that training never saw, {row.title} has {ours:.1f}% "
        f"{TITLES[scores.metric]} and plain training {plain:.1f}%: a {change} of "
        f"{100 * abs(gain.estimate):.1f} points. {_certainty(gain)}"
    )


def _certainty(gain: Interval) -> str:
    if np.isnan(gain.low):
        return "How sure that is cannot be said: it takes three seeds or more, whose results differ."
    meaning = {
        "supported": "so the gain is unlikely to be chance",
        "contradicted": "so it very likely does harm",
        "inconclusive": "so it may be chance",
    }
    low, high = (f"{100 * value:+.1f}".replace("-", "−") for value in gain[1:])
    return f"The 95% interval runs from {low} to {high}, {meaning[gain.verdict()]}."
