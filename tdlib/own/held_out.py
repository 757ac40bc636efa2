"""What a study's folds predicted at unseen domains, which is all that is known of its final model.

The table has rows for each `way` of labelling: each image `alone`, its group `pooled`, or as validation has
`chosen`. The final model's own method sets its threshold. But all folds together chose that method, so what
is checked and scored is each fold's own choice.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from tdlib.analyse.scores import Scores, Variant
from tdlib.folder import StudyFolder
from tdlib.metrics import score
from tdlib.own.advice import Choice
from tdlib.own.calibration import cross_check, fit_temperature, pool
from tdlib.selection import selecting_split

_COLUMNS = ["way", "seed", "domain", "region", "label", "prediction", "confidence", "final", "cleared"]


def calibrate(folder: StudyFolder, scores: Scores, choice: Choice) -> tuple[dict[str, Any], pd.DataFrame]:
    """The final model's temperatures and whether it pools groups; and the table.

    Pooling helps where a group has one label, as a burst has, and harms where it has many.
    """
    chosen, heats, parts = dict(choice.by_fold.by_fold), {}, []
    for variant in dict.fromkeys([choice.final, *chosen.values()]):
        table, ways = _outputs(folder, scores, variant)
        choosing, test = table[table.split == selecting_split(scores.splits)], table[table.split == "test"]
        way_of = {fold: _better_way(scores.metric, rows, ways) for fold, rows in choosing.groupby("fold")}
        labels, checks = test.label.to_numpy(), [chosen.get(fold, variant) == variant for fold in test.fold]
        if final := variant == choice.final:
            best = _better_way(scores.metric, choosing, ways)
            heats = {way: fit_temperature(logits[test.index], labels) for way, logits in ways.items()}
            heats |= {"chosen": heats[best]} if len(ways) > 1 else {}
        for way, logits in ways.items():
            confidences = partial(_confidences, logits[test.index], labels)
            rows = test.assign(way=way, final=final, prediction=logits[test.index].argmax(axis=1))
            cleared = cross_check(rows.assign(right=labels == rows.prediction), confidences).round(6)
            rows["cleared"] = np.where(checks, cleared, np.nan)
            rows["confidence"] = confidences(np.ones(len(rows), bool))
            parts.append(rows)
            if len(ways) > 1:
                cleared = rows.cleared.where(rows.fold.map(way_of).fillna("alone") == way)
                parts.append(rows.assign(way="chosen", final=final and way == best, cleared=cleared))
    table = pd.concat(parts)[_COLUMNS].assign(dataset=scores.dataset, method=choice.final.method)
    return {"temperatures": heats, "pools": best == "pooled"}, table[table.final | table.cleared.notna()]


def of_model(held_out: pd.DataFrame, dataset: str, method: str, way: str) -> pd.DataFrame:
    rows = held_out.query("dataset == @dataset and method == @method and way == @way").reset_index(drop=True)
    rows["right"] = rows.label == rows.prediction
    if not rows.filter(["cleared"]).notna().any(axis=None):  # Confidences alone are checked as they are.
        rows = rows.assign(final=True, cleared=cross_check(rows, lambda _: rows.confidence))
    return rows


def _confidences(logits: NDArray, labels: NDArray, fitted_on: NDArray) -> NDArray:
    temperature = fit_temperature(logits[fitted_on], labels[fitted_on])
    return softmax(logits / temperature, axis=1).max(axis=1).round(4)


def _better_way(metric: str, rows: pd.DataFrame, ways: dict[str, NDArray]) -> str:
    def merit(way: str) -> float:
        return score(metric, rows.assign(prediction=ways[way][rows.index].argmax(axis=1), n=1))

    return max(ways, key=merit) if len(rows) else "alone"


def _outputs(folder: StudyFolder, scores: Scores, variant: Variant) -> tuple[pd.DataFrame, dict]:
    """Its runs' predictions, and their logits in each way."""
    runs = [(folder.run(pick.run), pick) for pick in scores.picks(variant).itertuples()]
    tables = [run.predictions(p.step).assign(run=p.run, seed=p.seed, fold=p.fold) for run, p in runs]
    table = pd.concat(tables, ignore_index=True).assign(fold=lambda rows: rows.fold % scores.folds)
    ways = {"alone": np.concatenate([run.logits(pick.step) for run, pick in runs]).astype(float)}
    if "group" in table and (table.group != "").any():
        groups = table.run + table.split + table.domain + "/" + table.group
        ways["pooled"] = pool(ways["alone"], groups.where(table.group != "", ""))
    return table, ways
