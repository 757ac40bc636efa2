"""Which method to use, in plain words. Validation alone chooses it, and test says how much it gains."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from tdlib.analyse.domains import NEW_DOMAINS
from tdlib.analyse.scores import Scores, Variant
from tdlib.methods import REFERENCE
from tdlib.metrics import TITLES, score
from tdlib.report.answer import chance, change, where
from tdlib.selection import selecting_split


class Choice(NamedTuple):
    final: Variant
    """What most folds chose. One fold's validation domains are another's test, so it has no test score."""
    by_fold: Variant
    """Each fold's own choice, which test may judge."""
    beats_guessing: bool


def choose(scores: Scores, variants: Sequence[Variant]) -> Choice:
    by_fold = scores.best(variants) or min(variants, key=lambda each: each != scores.reference)
    return Choice(
        scores.choice(variants), by_fold, bool(scores.by_seed(by_fold).mean() > _guessing(scores, by_fold))
    )


def advise(scores: Scores) -> list[str]:
    """The choice, then how good it is where it never trained, and then why it was made."""
    (final, by_fold, useful), domains = choose(scores, scores.variants), scores.traits.domain_noun
    opening = f"Use {final.title}."
    if not useful:
        opening = (
            f"No model is recommended. {final.title} was chosen, but on test the choice does no better than "
            f"guessing, which scores {_guessing(scores, by_fold):.1%} {TITLES[scores.metric]}."
        )
    split = f"On the {domains} held out for validation"
    if "val" not in scores.splits:
        split = f"With no {domains} left for validation, on images held out at the training {domains}"
    if len(scores.variants) == 1:
        why = "It is the only method that was run."
    elif not selecting_split(scores.splits):
        why = "Nothing is held out to choose on, so no other method can be shown to be better."
    elif by_fold.by_fold:
        why = f"{split}, the folds chose in turn {' / '.join(each.title for _, each in by_fold.by_fold)}."
    else:
        why = f"{split}, {final.title} scored best."
    if (
        (plain := scores.main(REFERENCE))
        and final != plain
        and scores.difference(by_fold, plain).estimate < 0
    ):
        why += " Test does not bear that out. It has no part in the choice, so that it stays a fair check."
    sentences = [opening, _how_good(scores, by_fold), why]
    sentences += [_how_good(scores, each) for each in scores.subjects if each != by_fold and not each.by_fold]
    if scores.scope() != NEW_DOMAINS:
        sentences.append(f"With fewer than ten {domains}, these scores say nothing sure of new ones.")
    if scores.method(final).looks_at_boxes:
        sentences.append(f"{final.title} needs boxes for new images too, as good as those in the study.")
    return sentences


def _guessing(scores: Scores, variant: Variant) -> float:
    """The better of always naming training's commonest label, and naming each as often as training has it."""
    seen = scores.census[scores.census.split == "train"] if len(scores.census) else scores.census
    counts = next(iter(scores.counts(variant, "test").values()))
    shares = (seen if len(seen) else counts).groupby("label").n.sum()
    truth = counts.groupby(["region", "label"], as_index=False).n.sum()
    guess = pd.DataFrame({"prediction": shares.index, "share": shares.to_numpy() / shares.sum()})
    guesses = truth.merge(guess, "cross")
    both = guesses.assign(n=guesses.n * guesses.share), truth.assign(prediction=shares.idxmax())
    return max(score(scores.metric, each) for each in both) + 1e-9 if len(shares) > 1 else 0.0


def _how_good(scores: Scores, variant: Variant) -> str:
    name, plain = "each fold’s choice" if variant.by_fold else variant.title, scores.main(REFERENCE)
    said = f"{where(scores)}, {name} has {scores.by_seed(variant).mean():.1%} {TITLES[scores.metric]}"
    if not plain or plain == variant or not scores.shared_seeds(variant, plain):
        return f"{said}."
    gain = scores.difference(variant, plain)
    said += f" and plain training {scores.by_seed(plain).mean():.1%}: {change(gain)}, {chance(gain)}."
    return said + f" The difference is {gain.beside()}." * bool(gain.beside())
