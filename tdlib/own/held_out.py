"""What a study's folds predicted at unseen domains, which is all that is known of its final model."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from tdlib.analyse.scores import Row, Scores
from tdlib.folder import StudyFolder
from tdlib.metrics import score
from tdlib.own.calibration import fit_temperature, pool


def calibrate(folder: StudyFolder, scores: Scores, row: Row) -> tuple[dict[str, Any], pd.DataFrame]:
    """The row's temperatures and whether to pool groups; and its calibrated predictions on `test`.

    Pooling helps where a group has one label, as a burst has, and harms where it has many.
    Validation decides.
    """
    table, logits = _outputs(folder, scores, row)
    ways = {"alone": logits}
    if (groups := table.group.where(table.group == "", table.run + table.domain + "/" + table.group)).any():
        ways["pooled"] = pool(logits, groups)
    test, choosing = (table.split == "test").to_numpy(), (table.split == "val").to_numpy()
    temperatures, merits, parts = {}, {}, []
    for way, each in ways.items():
        temperatures[way] = fit_temperature(each[test], table.label[test].to_numpy())
        confidence = softmax(each / temperatures[way], axis=1).max(axis=1).round(4)
        found = table.assign(prediction=each.argmax(axis=1), confidence=confidence, way=way, n=1)
        merits[way] = score(scores.metric, found[choosing]) if choosing.any() else 0
        parts.append(found[test].assign(dataset=scores.name, method=row.method))
    columns = ["dataset", "method", "way", "seed", "domain", "region", "label", "prediction", "confidence"]
    about = {"temperatures": temperatures, "pools": max(merits, key=merits.__getitem__) == "pooled"}
    return about, pd.concat(parts)[columns]


def of_model(held_out: pd.DataFrame, method: str, pooled: bool) -> pd.DataFrame:
    own = held_out[(held_out.method == method) & (held_out.way == ("pooled" if pooled else "alone"))]
    return own.assign(right=own.label == own.prediction).reset_index(drop=True)


def _outputs(folder: StudyFolder, scores: Scores, row: Row) -> tuple[pd.DataFrame, NDArray]:
    tables, logits = [], []
    for pick in scores.picks(row).itertuples():
        run = folder.run(pick.run)
        table = run.predictions(pick.step).assign(run=pick.run, seed=pick.seed)
        tables.append(table if "group" in table else table.assign(group=""))
        logits.append(run.logits(pick.step))
    return pd.concat(tables, ignore_index=True), np.concatenate(logits).astype(float)
