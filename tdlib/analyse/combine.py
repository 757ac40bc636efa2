"""One comparison of several studies."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tdlib.analyse.scores import Scores


def combine(studies: Sequence[tuple[str, Scores]]) -> list[Scores]:
    """Join the studies' scores on one dataset where they can stand in one table, and else keep them apart.

    They can if they have the same splits, and any method that both have is the very same runs.
    """
    joined: list[tuple[list[str], Scores]] = []
    for study, scores in studies:
        for place, (names, other) in enumerate(joined):
            if _agree(scores, other):
                joined[place] = [*names, study], _join(other, scores)
                break
        else:
            joined.append(([study], scores))
    datasets = [scores.name for _, scores in joined]
    return [
        replace(
            scores,
            name=f"{scores.name}.{names[0]}" if datasets.count(scores.name) > 1 else scores.name,
            about=f"{scores.about} The runs are from {' and '.join(names)}"
            + (", whose settings and budgets may differ." if len(names) > 1 else "."),
        )
        for names, scores in joined
    ]


def _agree(one: Scores, other: Scores) -> bool:
    def data(scores: Scores) -> tuple:
        scored = scores.census[scores.census.split != "train"]
        return scores.name, scores.classes, scores.metric, sorted(scored.values.tolist())

    pairs = one.runs.merge(other.runs, on=["method", "variant"])
    same = pairs.run_x == pairs.run_y
    clash = (pairs.seed_x == pairs.seed_y) & (pairs.fold_x == pairs.fold_y) & ~same
    shared = same.groupby([pairs.method, pairs.variant]).any()
    return data(one) == data(other) and shared.all() and not clash.any()


def _join(first: Scores, second: Scores) -> Scores:
    def table(name: str) -> pd.DataFrame:
        more = getattr(second, name)
        return pd.concat([getattr(first, name), more[~more.run.isin(first.runs.run)]])

    tables: dict = {name: table(name) for name in ("runs", "results", "curves", "confusion")}
    tables["trials"] = pd.concat([first.trials, second.trials]).drop_duplicates()
    return replace(first, custom_methods=first.custom_methods | second.custom_methods, **tables)
