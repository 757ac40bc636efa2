"""The report's opening: each dataset's answer, in two sentences."""

from tdlib.analyse.claims import baselines
from tdlib.analyse.scores import Row, Scores
from tdlib.metrics import TITLES
from tdlib.own.advice import chance, change

_EVIDENCE = {"simulated": "simulated images", "real-sample": "a real sample", "wilds": "WILDS"}


def answer(scores: Scores) -> list[str]:
    """The targeted augmentation, or else validation's choice, beside the reference and beside its rivals."""
    reference = scores.reference
    others = [row for row in scores.rows if row != reference]
    ours = scores.targeted if scores.targeted in others else scores.best(others) or next(iter(others), None)
    where = f"At new {scores.traits.domain_noun} ({scores.name}, {_EVIDENCE[scores.evidence]})"
    shown = ours or scores.rows[0]
    opening = f"{where}, {shown.title} scores {_percent(scores, shown)} {TITLES[scores.metric]}"
    if not (ours and reference):
        return (
            [f"{opening}.", "The study has nothing to compare that with."]
            if not others[1:]
            else [f"{opening}."]
        )
    gain = scores.difference(ours, reference)
    first = f"{opening} and {reference.title} {_percent(scores, reference)}: {change(gain)}, {chance(gain)}."

    rivals: dict[str, Row | None] = {"its control": scores.control(ours)}
    if len(run := [row for name in baselines(scores) if (row := scores.main(name)) and row != ours]) > 1:
        rivals["the best baseline"] = scores.best(run)
    clauses = [
        f"against {role} ({row.title}) it is {change(gap)}, {chance(gap)}"
        for role, row in reversed(rivals.items())
        if row and (gap := scores.difference(ours, row))
    ]
    second = "; ".join(clauses) or "no other baseline and no control can be set beside it here"
    return [first, f"{second[0].upper()}{second[1:]}."]


def _percent(scores: Scores, row: Row) -> str:
    return f"{100 * scores.by_seed(row).mean():.1f}%"
