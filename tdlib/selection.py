"""Choosing a checkpoint from a run's log. No rule can name a test split."""

from collections.abc import Collection

import pandas as pd

from tdlib.metrics import TITLES

VALIDATION = ("val", "id_val")
AT_EPOCHS = "@epoch"
RULES = ["last"] + [
    f"{split}:{metric}{when}" for split in VALIDATION for metric in TITLES for when in ("", AT_EPOCHS)
]
"""`val:macro_f1` is the best of all evaluations; `val:macro_f1@epoch` the best of those that end an epoch."""


def select(log: pd.DataFrame) -> dict[str, int]:
    """The step that each rule picks, for the rules that this log allows. The earliest wins a tie."""
    steps = {"last": int(log.step.max())}
    validation = log[log.split.isin(VALIDATION)].dropna(subset="value").sort_values("step", kind="stable")
    for (split, metric), scores in validation.groupby(["split", "metric"]):
        for when, candidates in {"": scores, AT_EPOCHS: scores[scores.epoch_end]}.items():
            if len(candidates):
                steps[f"{split}:{metric}{when}"] = int(candidates.step.iloc[candidates.value.argmax()])
    return {rule: steps[rule] for rule in RULES if rule in steps}


def selecting_split(splits: Collection[str]) -> str | None:
    """The split that chooses among checkpoints, trials and methods: OOD validation, or else ID validation."""
    return next((split for split in VALIDATION if split in splits), None)


def usual_rule(metric: str, splits: Collection[str]) -> str:
    return f"{split}:{metric}" if (split := selecting_split(splits)) else "last"
