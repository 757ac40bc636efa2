"""How a lesson ends: one run beside its controls, and what the published studies found over many."""

from pathlib import Path

from IPython.display import Markdown, display

from tdlib.errors import InputError
from tdlib.files import read_json
from tdlib.folder import FORMAT
from tdlib.kinds import KINDS
from tdlib.methods import METHODS
from tdlib.metrics import TITLES
from tdlib.notebook import Experiment, course_cache, published, show_table
from tdlib.record import Run
from tdlib.settings import Settings
from tdlib.table import Table

_STUDIES = {
    "real-cells": "Real sample: 12 hospitals",
    "real-cameras-probe": "Real sample: 117 cameras, frozen backbone",
    "real-cameras": "Real sample: 117 cameras, fine-tuned",
    "simulated": "Simulated",
}


def compare(experiment: Experiment, run: Run, *controls: str | Run) -> None:
    """Train the controls with the run's own settings and seed, and set their scores beside it.

    A control may also be a run that is trained already.
    """
    dataset = experiment.dataset
    if not (experiment.controls and dataset.scored_splits):
        return
    ours, places = _title(run), KINDS[dataset.kind].domain_noun
    shared = {"p", "domains_per_batch", "inner_steps", "warmup_steps"}.intersection(
        experiment.settings.spec.parameters
    )
    runs = {ours: run}
    for name in controls:
        if isinstance(name, Run):
            runs[_title(name)] = name
            continue
        own = experiment.settings.model_dump(include=shared.intersection(METHODS[name].parameters))
        runs[METHODS[name].title] = experiment.train(course_cache() / "runs", method=name, **own)
    scores = {
        title: each.scores(experiment.settings.select).set_index(["metric", "split"]).value[dataset.metric]
        for title, each in runs.items()
    }
    inside = [split for split in ("id_test", "id_val") if split in dataset.scored_splits][:1]
    header = ["Method", *[f"At the training {places}"] * len(inside), f"At new {places}"]
    cells = [
        [title, *(f"{each[split]:.1%}" for split in [*inside, "test"])] for title, each in scores.items()
    ]
    show_table(
        Table(
            "",
            f"The scores are {TITLES[dataset.metric]} on {dataset.name} ({dataset.evidence}), from one seed.",
            header,
            cells,
        )
    )

    guessing = 1 / len(dataset.classes)
    for title, each in scores.items():
        gap = 100 * (scores[ours]["test"] - each["test"])
        if title != ours and runs[title].log.equals(run.log):
            print(f"{ours} changed nothing: its run is that of {title}, step for step.")
        elif title != ours:
            side = "ahead of" if gap > 0 else "behind"
            print(f"At new {places}, {ours} is {abs(gap):.1f} points {side} {title}.")
        if inside and each[inside[0]] < guessing + (1 - guessing) / 4:
            print(f"{title} has hardly learnt, even at the training {places}. Try more steps.")
    if dataset.transductive and "unlabelled" in experiment.settings.spec.needs:
        print(f"{ours} was scored on half of the test images. A study also runs the other half.")


def _title(run: Run) -> str:
    return Settings(**run.about["settings"]).spec.title


def evidence(*methods: str) -> None:
    """The methods' gains in the published studies, as their reports print them."""
    try:
        folders = {study: published(study) for study in _STUDIES}
    except InputError as error:
        display(Markdown(str(error)))
        return
    cells = []
    for study, folder in folders.items():
        for dataset in read_json(folder / "study.json", FORMAT)["datasets"]:
            scores, controls = (
                _rows(folder / "tables" / f"{dataset}-{name}.md") for name in ("scores", "controls")
            )
            where = _STUDIES[study] + f": {dataset}" * (study == "simulated")
            for title in (title for name in methods if (title := METHODS[name].title) in scores):
                control = f"{controls[title][-1]} against {controls[title][0]}" if title in controls else ""
                cells.append([title, where, scores[title][-1], control])
    kept = [place for place in range(4) if (len(methods) > 1 or place) and any(row[place] for row in cells)]
    header = ["Method", "Study", "Minus ERM", "Minus its control"]
    caption = (
        "Gains at new domains, in points, over three to five seeds. ERM is plain training. "
        "Brackets hold a 95% interval: if it spans 0, the gain may be chance."
    )
    show_table(
        Table(
            "", caption, [header[place] for place in kept], [[row[place] for place in kept] for row in cells]
        )
    )


def _rows(path: Path) -> dict[str, list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")]
    return {title: cells for title, *cells in rows}
