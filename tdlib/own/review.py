"""The report's part on the final model: how many of its labels can go unreviewed, and what pooling does."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tdlib.analyse.scores import Row, Scores
from tdlib.metrics import TITLES, score
from tdlib.own import calibration
from tdlib.own.held_out import of_model
from tdlib.report.style import figure, short
from tdlib.table import Table

_TARGETS = (0.8, 0.9, 0.95, 0.99)


def _ways(scores: Scores) -> list[tuple[str, pd.DataFrame]]:
    return [
        (
            Row(model["method"], model["variant"]).title + ", groups pooled" * (way == "pooled"),
            of_model(scores.held_out, model["method"], way == "pooled"),
        )
        for model in scores.final
        for way in model["temperatures"]
    ]


def sentences(scores: Scores) -> list[str]:
    first, *others = scores.final
    said = [
        f"{Row(first['method'], first['variant']).title} was then trained again on all of your labelled "
        "images. That leaves none to test it on, so its scores here are estimates from the folds, whose "
        "models each saw only a part of the images.",
        calibration.policy(of_model(scores.held_out, first["method"], first["pools"])).text(
            scores.traits.domain_noun
        ),
    ]
    if "pooled" in first["temperatures"]:
        verdict = "did better on validation, so predict does so"
        verdict = verdict if first["pools"] else "did no better on validation, so predict does not"
        said.append(f"Giving all images of a group one label {verdict}.")
    return said + [
        f"New images with no boxes at all are labelled by {Row(each['method'], each['variant']).title}."
        for each in others
    ]


def pooling_table(scores: Scores) -> Table:
    metrics = list(dict.fromkeys([scores.metric, "accuracy"]))
    cells = [
        [
            name,
            *(
                f"{100 * np.mean([score(m, each.assign(n=1)) for _, each in table.groupby('seed')]):.1f}"
                for m in metrics
            ),
        ]
        for name, table in _ways(scores)
    ]
    caption = (
        f"The final models' scores on OOD test in percent, as the mean over {scores.held_out.seed.nunique()} "
        "seeds. Where groups are pooled, all images of a burst or a slide get the label of their mean "
        "probabilities."
    )
    return Table("final", caption, ["Model", *(TITLES[metric] for metric in metrics)], cells)


def review_table(scores: Scores) -> Table:
    cells = []
    for name, table in _ways(scores):
        for each in (calibration.policy(table, target) for target in _TARGETS):
            found = (
                [f"{each.threshold:g}", f"{each.share:.0%}"]
                if np.isfinite(each.threshold)
                else ["none", "0%"]
            )
            checked = "" if np.isnan(each.checked) else f"{each.checked:.1%} of {each.checked_share:.0%}"
            cells.append([name, f"{each.target:.0%}", *found, checked, "yes" if each.met else "no"])
    caption = (
        "For each target accuracy, the confidence that a label needs to go unreviewed, and the share with "
        f"it. The check sets each threshold on some {scores.traits.domain_noun} and applies it to the others; it "
        "shows the accuracy reached there, and on what share of the images."
    )
    return Table("review", caption, ["Model", "Target", "Threshold", "Unreviewed", "Check", "Met"], cells)


def accuracy_against_share(scores: Scores) -> Figure:
    result = figure(6.5, 3.8)
    axes = result.subplots()
    for (name, table), dashes in zip(_ways(scores), ("-", "--", "-.", ":"), strict=False):
        curve = calibration.accuracy_by_share(table)
        axes.plot(100 * curve.index, 100 * curve, dashes, label=short(name, 50))
    axes.set(
        xlabel="Share labelled automatically, surest first (%)", ylabel="Their accuracy (%)", xlim=(0, 100)
    )
    result.legend(loc="outside lower center", ncols=2, fontsize=9)
    return result
