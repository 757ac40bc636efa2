"""Choosing a checkpoint from a run's log. No rule can name a test split."""

import pandas as pd

from tdlib.metrics import TITLES

AT_EPOCHS = "@epoch"
RULES = ["last"] + [
    f"{split}:{metric}{when}" for split in ("val", "id_val") for metric in TITLES for when in ("", AT_EPOCHS)
]
"""`val:macro_f1` is the best of all evaluations; `val:macro_f1@epoch` the best of those that end an epoch."""


def select(log: pd.DataFrame) -> dict[str, int]:
    """The step that each rule picks, for the rules that this log allows. The earliest wins a tie."""
    picks = {"last": int(log.step.max())}
    validation = (
        log[log.split.isin(["val", "id_val"])].dropna(subset="value").sort_values("step", kind="stable")
    )
    for (split, metric), scores in validation.groupby(["split", "metric"]):
        for when, candidates in {"": scores, AT_EPOCHS: scores[scores.epoch_end]}.items():
            if len(candidates):
                picks[f"{split}:{metric}{when}"] = int(candidates.step.iloc[candidates.value.argmax()])
    return {rule: picks[rule] for rule in RULES if rule in picks}


def usual_rule(metric: str, splits: list[str]) -> str:
    return f"val:{metric}" if "val" in splits else "last"
