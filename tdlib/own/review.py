"""The report's opening: the advice, and how many of the final model's labels need review."""

from shlex import quote
from textwrap import fill

import numpy as np
import pandas as pd

from tdlib.analyse.scores import Scores, Variant
from tdlib.folder import StudyFolder
from tdlib.metrics import TITLES, score
from tdlib.own import calibration
from tdlib.own.advice import advise, choose
from tdlib.own.held_out import of_model
from tdlib.report.section import Plot, Section
from tdlib.report.style import NARROW, figure, look, short
from tdlib.table import Table

_TARGETS = (0.8, 0.9, 0.95, 0.99)
_WAYS = {"alone": "", "pooled": ", groups pooled", "chosen": ", pooled where validation says"}
_DASHES = {"alone": "-", "pooled": "--", "chosen": ":"}


def section(folder: StudyFolder, scores: Scores) -> Section:
    sentences, choice, domains = advise(scores), choose(scores, scores.variants), scores.traits.domain_noun
    items: list[Table | Plot] = []
    if models := folder.about.get("final", {}).get(scores.dataset):
        place, held_out, first = folder.path, folder.read_record("held_out"), models[0]
        titles = [Variant(each["method"], each["variant"]).title for each in models]
        ways = {
            title + _WAYS[way]: of_model(held_out, scores.dataset, each["method"], way)
            for title, each in zip(titles, models, strict=True)
            for way in each["temperatures"]
        }
        way = "chosen" if "chosen" in first["temperatures"] else "pooled" if first["pools"] else "alone"
        thresholds = _thresholds(domains, ways)._replace(leading=[titles[0] + _WAYS[way]])
        final = _scores(scores, ways, bool(choice.by_fold.by_fold))
        items = [final, thresholds, _accuracy_against_share(ways, models)]
        sentences.append(
            f"{titles[0]} was then trained again on all of your labelled images. That leaves none to test it "
            "on, so its scores here are estimates from the folds, whose models each saw only a part."
        )
        if choice.beats_guessing:
            sentences.append(calibration.policy(ways[titles[0] + _WAYS[way]]).text(domains))
        if "pooled" in first["temperatures"]:
            verdict = "better on validation, so predict does so" if first["pools"] else "no better"
            sentences.append(f"Giving all images of a group one label did {verdict}.")
        sentences += [f"New images with no boxes at all are labelled by {title}." for title in titles[1:]]
    else:
        place = folder.run(scores.best_run(choice.final)[0]).folder
        sentences.append("No model was trained on all of your images, so validation's best run stands in.")
    summary = fill(" ".join(sentences), 100)
    if not choice.beats_guessing:
        return Section(sentences, "", summary, items)
    command = f"tdlib predict {quote(str(place.resolve()))} NEW_IMAGES --out labels.csv"
    return Section(sentences, command, f"{summary}\n\nTo label new images: {command}", items)


def _scores(scores: Scores, ways: dict[str, pd.DataFrame], folds_differ: bool) -> Table:
    metrics, cells = list(dict.fromkeys([scores.metric, "accuracy"])), []
    for name, table in ways.items():
        seeds = [each.assign(n=1) for _, each in table.dropna(subset="cleared").groupby("seed")]
        cells.append([name, *(f"{100 * np.mean([score(m, each) for each in seeds]):.1f}" for m in metrics)])
    caption = (
        f"The OOD test score of each fold's own choice in percent, as the mean over seeds ({len(seeds)})."
    )
    if folds_differ:
        caption += (
            " A fold that chose another method counts with that, so this is not the named method's score."
        )
    if any(_WAYS["pooled"] in name for name in ways):
        caption += " Pooled, all images of a group get the label of their mean probabilities."
    return Table("final", caption, ["Model", *(TITLES[metric] for metric in metrics)], cells)


def _thresholds(domains: str, ways: dict[str, pd.DataFrame]) -> Table:
    cells = []
    for name, table in ways.items():
        for each in (calibration.policy(table, target) for target in _TARGETS):
            found = [f"{each.threshold:g}", f"{each.share:.0%}"] if each.met else ["none", "0%"]
            checked = "" if np.isnan(each.checked) else f"{each.checked:.1%} of {each.checked_share:.0%}"
            cells.append([name, f"{each.target:.0%}", *found, checked, "yes" if each.met else "no"])
    caption = (
        "For each target accuracy, the confidence that a label needs to go unreviewed, and the share with "
        f"it. The check sets a temperature and a threshold on some {domains}, and shows the accuracy that "
        "they reach at the others, and on what share of the images. A threshold that fails it is not used."
    )
    return Table("review", caption, ["Model", "Target", "Threshold", "Unreviewed", "Check", "Met"], cells)


def _accuracy_against_share(ways: dict[str, pd.DataFrame], models: list[dict]) -> Plot:
    result = figure(NARROW, 3.2 + 0.2 * len(ways))
    axes = result.subplots()
    looks = [(look(each["method"])[0], _DASHES[way]) for each in models for way in each["temperatures"]]
    for (name, table), (colour, dashes) in zip(ways.items(), looks, strict=True):
        curve = calibration.accuracy_by_share(table.dropna(subset="cleared"))
        axes.plot(100 * curve.index, 100 * curve, dashes, color=colour, label=short(name, 60))
    axes.set(xlabel="Share left unreviewed, surest first (%)", ylabel="Their accuracy (%)", xlim=(0, 100))
    result.legend(loc="outside lower center", fontsize=9)
    return Plot("review", "On OOD test, the accuracy of the labels that the model is surest of.", result)
