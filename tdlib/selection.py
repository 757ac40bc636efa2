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
    validation = log[log.split.isin(VALIDATION) & log.value.notna()].sort_values("step", kind="stable")
    best: dict[str, tuple[float, int]] = {"last": (0, log.step.max())}
    for row in validation.itertuples():
        for when in ("", AT_EPOCHS) if row.epoch_end else ("",):
            if (rule := f"{row.split}:{row.metric}{when}") not in best or row.value > best[rule][0]:
                best[rule] = row.value, row.step
    return {rule: int(best[rule][1]) for rule in RULES if rule in best}


def selecting_split(splits: Collection[str]) -> str | None:
    """The split that chooses among checkpoints, trials and methods: OOD validation, or else ID validation."""
    return next((split for split in VALIDATION if split in splits), None)


def usual_rule(metric: str, splits: Collection[str]) -> str:
    return f"{split}:{metric}" if (split := selecting_split(splits)) else "last"
