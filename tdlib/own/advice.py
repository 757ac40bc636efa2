"""Which method to use, in plain words. Validation chooses it, and test says how much it gains."""

from typing import NamedTuple

import numpy as np

from tdlib.analyse.intervals import LEAST_DOMAINS, Interval
from tdlib.analyse.scores import Row, Scores
from tdlib.metrics import TITLES, score


class Advice(NamedTuple):
    row: Row
    run: str
    """The row's run with the best validation score."""
    step: int
    sentences: list[str]


def advise(scores: Scores) -> Advice:
    erm, places = scores.main("erm"), scores.traits.domain_noun
    if len(scores.rows) == 1:
        picked, why = scores.rows[0], "It is the only method that was run."
    elif "val" in scores.splits:
        picked = scores.best(scores.rows) or scores.rows[0]
        why = f"{picked.title} scored best on the {places} held out for validation."
    else:
        picked = scores.targeted or scores.rows[0]
        why = f"Too few {places} are left for validation, so {picked.title} is the default choice."
    chosen = picked
    if winners := [row for _, row in picked.by_fold]:
        # Only the folds' own choices have a test score that their choosing did not see.
        chosen = max(winners, key=lambda row: (winners.count(row), scores.by_seed(row, "val").mean()))
        why = (
            f"On the {places} held out for validation, the folds chose in turn "
            f"{' / '.join(row.title for row in winners)}. The score that follows is of those choices."
        )

    sentences = [why]
    if erm:
        compared = dict.fromkeys(row for row in (picked, scores.targeted) if row and row != erm)
        sentences += [_gain(scores, row, erm) for row in compared]
    gain = scores.difference(picked, erm) if erm and chosen != erm else None
    if erm and (gain is None or gain.verdict() == "contradicted"):
        chosen, opening = erm, "Use plain training (ERM)."
    elif gain is None or gain.verdict() == "supported":
        opening = f"Use {chosen.title}."
    elif round(gain.estimate, 3) > 0:
        opening = f"Use {chosen.title}, though its gain is not certain."
    else:
        opening = f"Use {chosen.title} or plain training (ERM): test did not bear out its lead on validation."

    if scores.by_seed(chosen).mean() <= (guess := _guessing(scores, chosen)):
        opening += (
            f" But do not trust its labels yet: at new {places} it does no better than guessing, which "
            f"scores {100 * guess:.1f}% {TITLES[scores.metric]}."
        )
    domains = scores.confusion.domain[scores.confusion.split == "test"].nunique()
    if domains < LEAST_DOMAINS and scores.resampled_by == "domain":
        sentences.append(
            f"With fewer than ten unseen {places} ({domains} here), an interval covers only the luck of "
            "training. Your next one may differ by more."
        )
    if scores.method(chosen).looks_at_boxes:
        sentences.append(
            f"{chosen.title} needs boxes for new images too, as good as those it was tested with."
        )

    picks = scores.picks(chosen)
    at = scores.results.merge(picks[["run", "selected_by"]])
    validation = at[
        (at.metric == scores.metric) & (at.split == ("val" if "val" in scores.splits else "id_val"))
    ]
    best = validation.loc[validation.value.idxmax()] if len(validation) else picks.iloc[0]
    if scores.own_images and not scores.final:
        census, fold = scores.census, picks.fold[picks.run == best.run].iloc[0]
        seen = census[(census.fold == fold) & (census.split == "train")]
        sentences.append(
            f"The run to predict with was trained on {seen.n.sum():,} of your "
            f"{census.n[census.fold == fold].sum():,} images, from {seen.domain.nunique()} of "
            f"{census.domain.nunique()} {places}. The rest were held out to measure it."
        )
    return Advice(chosen, best.run, int(best.step), [opening, *sentences])


def _guessing(scores: Scores, row: Row) -> float:
    """The better of always naming training's commonest label, and naming each as often as training has it."""
    seen = scores.census[scores.census.split == "train"] if len(scores.census) else scores.census
    counts = next(iter(scores.counts(row, "test").values()))
    shares = (seen if len(seen) else counts).groupby("label").n.sum()
    truth = counts.groupby(["region", "label"], as_index=False).n.sum()
    guesses = truth.merge(
        (shares / shares.sum()).rename("share").rename_axis("prediction").reset_index(), "cross"
    )
    both = guesses.assign(n=guesses.n * guesses.share), truth.assign(prediction=shares.idxmax())
    return max(score(scores.metric, each) for each in both) if len(shares) > 1 else 0.0


def _gain(scores: Scores, row: Row, erm: Row) -> str:
    gain = scores.difference(row, erm)
    ours, plain = (100 * scores.by_seed(each).mean() for each in (row, erm))
    name = "each fold’s choice" if row.by_fold else row.title
    return (
        f"On {scores.traits.domain_noun} that training never saw, {name} has {ours:.1f}% {TITLES[scores.metric]} "
        f"and plain training {plain:.1f}%: {change(gain)}, {chance(gain)}."
    )


def change(gap: Interval) -> str:
    """A difference in words, with its interval."""
    size = f"{100 * abs(gap.estimate):.1f}"
    words = "no change" if size == "0.0" else f"a {'gain' if gap.estimate > 0 else 'loss'} of {size} points"
    low, high = (Interval(each).text() for each in (gap.low, gap.high))
    return words if np.isnan(gap.low) else f"{words} (95% interval {low} to {high})"


def chance(gap: Interval) -> str:
    if np.isnan(gap.low):
        return "but how sure that is cannot be said without three seeds whose results differ"
    return "which may be chance" if gap.verdict() == "inconclusive" else "which is unlikely to be chance"
