"""A notebook's run beside its controls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tdlib import metrics
from tdlib.augment.build import draw
from tdlib.course.edits import trial_batches
from tdlib.course.parameters import Job
from tdlib.course.plots import show_table
from tdlib.data.dataset import SPLIT_TITLES, Dataset
from tdlib.methods import METHODS, REFERENCE
from tdlib.record import Run
from tdlib.run import with_method
from tdlib.settings import Settings
from tdlib.table import Table
from tdlib.train import train


def compare(run: Run, dataset: Dataset, job: Job, *controls: str) -> None:
    """Show the run's scores. If the job asks for controls, train them with the run's own settings.

    An edited method has the library's as one more control.
    """
    job.check_plan(run.metadata["name"])
    settings = Settings(**run.metadata["settings"])
    title = settings.spec.title if settings.method == job.method else "Your edit"
    if settings.method != job.method and job.method in METHODS:
        controls = (job.method, *controls)
    if not dataset.scored_splits:
        print("It trained on all of its images, so none is left to score.")
    else:
        _show({title: run} | _trained(controls if job.controls else (), settings, dataset, job), dataset)
    if not job.planned:
        print(f"The runs are kept in {job.out.as_posix()}.")
        if controls and not job.controls:
            print("With the parameter controls = True, its controls are trained too.")


def try_augmentation(augmentation: Callable[..., Any], run: Run, dataset: Dataset, job: Job) -> None:
    """Train with the reader's augmentation alone, and score it beside the run and the baselines."""
    if job.planned or not dataset.scored_splits:
        return
    batches = enumerate(trial_batches(dataset))
    if all(torch.equal(draw(augmentation, dataset, rows, n), images) for n, (images, _, rows) in batches):
        print("It leaves the images as they are, so there is nothing to train yet.")
        return
    settings = Settings(**run.metadata["settings"])
    plain = with_method(settings, REFERENCE, dataset)
    runs = {
        "Yours": train(plain, dataset, job.out, augmentation=augmentation, progress=job.progress("Yours"))
    }
    runs[settings.spec.title] = run
    _show(runs | _trained(("randaugment", REFERENCE), settings, dataset, job), dataset)


def _trained(methods: tuple[str, ...], settings: Settings, dataset: Dataset, job: Job) -> dict[str, Run]:
    return {
        METHODS[name].title: train(
            with_method(settings, name, dataset), dataset, job.out, progress=job.progress(name)
        )
        for name in methods
    }


def _show(runs: dict[str, Run], dataset: Dataset) -> None:
    """The first run beside the rest. All are scored on its images, of which some methods have fewer."""
    (ours, first), *others = runs.items()
    rule, splits = first.rule(), dataset.scored_splits
    tables = {title: run.predictions(run.selected_steps[rule]).assign(n=1) for title, run in runs.items()}
    cells, notes = [], []
    for title, table in tables.items():
        shared = table[table.image.isin(tables[ours].image)]
        scores = [metrics.score(dataset.metric, shared[shared.split == split]) for split in splits]
        cells.append([title, *(f"{score:.1%}" for score in scores)])
        if len(shared) < len(table):
            notes.append(f"{title} is scored on only those images that {ours} did not train on.")
        seen = shared[shared.split == splits[0]]
        if np.mean(seen.label == seen.prediction) < 1.1 * seen.label.value_counts(normalize=True).max():
            notes.append(f"{title} does hardly better than guessing the commonest label. Try more steps.")
    for title, run in others:
        if run.log.equals(first.log):
            notes.append(f"{ours} changed nothing: its run is that of {title}, step for step.")
    caption = (
        f"The scores are {metrics.TITLES[dataset.metric]} on {dataset.name} ({dataset.evidence}), "
        f"from one seed. The rule {rule} picks the checkpoint."
    )
    show_table(Table("", caption, ["Method", *(SPLIT_TITLES[split] for split in splits)], cells))
    for note in notes:
        print(note)
