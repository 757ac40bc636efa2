"""`--estimate`: what the rest of a study will cost on this machine. It writes nothing."""

import io
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from math import prod
from typing import Any, NamedTuple

import joblib
import psutil

from tdlib.augment.build import make_augmentation
from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.data.pixels import CHANNELS
from tdlib.needs import seen_by
from tdlib.record import Run
from tdlib.report.style import figure
from tdlib.settings import Settings
from tdlib.study import stopwatch
from tdlib.study.execution import decoded_for, slots_for
from tdlib.study.plan import Task
from tdlib.study.replicate import Replication
from tdlib.train import devices
from tdlib.train.schedule import Schedule
from tdlib.train.stages import all_stages

# What surrounds training is mostly Python, so it is counted in the time that one small plot takes to draw.
_PLOTS_A_NOTEBOOK, _PLOTS_AN_EVALUATION, _PLOTS_A_DATASET, _PLOTS_A_RUN = 10, 1, 55, 2
_ROW_BYTES, _NOTEBOOK_BYTES = 100, 150_000
_DECIDE_THE_PACE = {
    *("dataset", "method", "definition", "pretraining", "size", "model", "frozen", "probe", "batch_size"),
    *("precision", "device", "crops", "small_crops"),
}


class Estimate(NamedTuple):
    runs: int
    jobs: int
    device: str
    seconds: dict[str, float]
    """By the clock, for each part of the work."""
    disk_gb: float
    memory_gb: float
    device_memory_gb: float

    def as_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in self._asdict().items() if name != "seconds"}
        parts = {part: each / 3600 for part, each in self.seconds.items()}
        return {"hours": sum(parts.values()), **facts, "hours_by_part": parts}

    def text(self) -> str:
        parts = ", ".join(f"{part} {_duration(each)}" for part, each in self.seconds.items() if each >= 0.5)
        on_device = f", and {self.device_memory_gb:.1f} GB on each GPU" * (self.device_memory_gb > 0)
        return (
            f"{self.runs:,} runs are left, with trials and stages: {self.jobs} at a time on {self.device}.\n"
            f"Time:   about {_duration(sum(self.seconds.values()))} ({parts})\n"
            f"Disk:   up to {self.disk_gb:.2f} GB more\n"
            f"Memory: up to {self.memory_gb:.1f} GB{on_device}"
        )


def _duration(seconds: float) -> str:
    size, unit = next(
        each
        for each in ((3600, "hours"), (60, "minutes"), (1, "seconds"))
        if seconds >= 2 * each[0] or each[0] == 1
    )
    return f"{seconds / size:,.{int(size > 1)}f} {unit}"


def estimate_study(work: Replication, tuning: bool) -> Estimate:
    """A few steps and one scoring batch are timed for each kind of run, and multiplied out."""
    started = time.time() - psutil.Process().create_time()  # The study will start as slowly as this did.
    planner, tasks = work.planner, [task for task in _tasks(work, tuning) if not task.done]
    stages = {
        run: (settings, dataset)
        for task in tasks
        for settings, dataset in all_stages(task.settings, planner.dataset(task.settings))
        if not (run := Run(task.run.folder.with_name(_name(settings, dataset)))).finished
    }
    slots = slots_for(tasks or work.searches[0].first_tasks, work.jobs)
    plot, paces = stopwatch.seconds(_draw_a_plot, 3), dict[str, stopwatch.Pace]()
    decoding = cache(lambda dataset, layer: stopwatch.decoding(dataset, layer, joblib.cpu_count()))
    each, disk = defaultdict[str, float](float), 0.0
    with stopwatch.as_busy_as(slots):
        for run, (settings, dataset) in stages.items():
            if (kind := settings.model_dump_json(include=_DECIDE_THE_PACE)) not in paces:
                paces[kind] = stopwatch.pace(settings, dataset)
            pace, seen = paces[kind], seen_by(settings, dataset)
            schedule, left = Schedule(settings, len(seen.rows("train"))), 1 - run.progress
            streams = settings.store == "never" and not seen.pixels.keeps and not settings.probe
            reading = sum(decoding(dataset, layer) for layer in settings.spec.layers) if streams else 0
            scored = [
                sum(len(seen.rows(s)) for s in schedule.scored_at(step, seen.scored_splits))
                for step in schedule.evaluations
            ]
            labelled = (
                len(seen.unlabelled.table)
                if seen.unlabelled and settings.spec.pretrain_stage == "teacher"
                else 0
            )
            each["training"] += pace.start + left * schedule.steps * max(
                pace.step, reading * settings.batch_size
            )
            each["scoring"] += left * (sum(scored) + labelled) * max(pace.scored_image, reading)
            each["scoring"] += left * len(scored) * _PLOTS_AN_EVALUATION * plot
            kept = min(
                len(scored), 1 + len(seen.metrics) * sum(s.endswith("val") for s in seen.scored_splits)
            )
            disk += kept * (pace.weights + max(scored) * (_ROW_BYTES + 4 * len(seen.classes)))
        each["embedding"], features = _embedding(list(stages.values()), work)
    each["starting"] = len(tasks) * _PLOTS_A_NOTEBOOK * plot

    seconds = {part: total / len(slots) for part, total in each.items()}
    seconds["starting"] += started * (2 if tasks else 1)  # The kernels' server imports as much again.
    unstored = _unstored(list(stages.values()), work)
    seconds["decoding"] = sum(len(dataset.table) * decoding(dataset, layer) for dataset, layer in unstored)
    reported = _PLOTS_A_DATASET * len({search.arm.dataset for search in work.searches}) + _PLOTS_A_RUN * len(
        tasks
    )
    seconds["reporting"] = 0 if tuning else reported * plot
    disk += sum(len(dataset.table) * CHANNELS[layer] * prod(dataset.size) for dataset, layer in unstored)
    disk += features + len(tasks) * _NOTEBOOK_BYTES
    most = {
        part: max((getattr(pace, part) for pace in paces.values()), default=0)
        for part in stopwatch.Pace._fields
    }
    disk += 3 * len(slots) * most["weights"]  # What a run that is under way keeps, to resume from.
    memory = psutil.Process().memory_info().rss + len(slots) * most["memory"]
    device = devices.describe(devices.choose_device(work.searches[0].arm.settings().device))
    return Estimate(
        len(stages), len(slots), device, seconds, disk / 1e9, memory / 1e9, most["device_memory"] / 1e9
    )


def _name(settings: Settings, dataset: Dataset) -> str:
    return settings.run_name(seen_by(settings, dataset).fingerprint)


def _tasks(work: Replication, tuning: bool) -> Iterator[Task]:
    """Until a search has a winner, its first trial stands in for it."""
    for search in work.searches:
        tuned = bool(search.tasks and (tuning or search.arm.tune))
        yield from search.waiting if tuned else ()
        values = search.winner() or (search.values[0] if tuned else {})
        for seed in range(0 if tuning else search.arm.seeds)[tuned:]:  # The winning trial is the first seed.
            yield work.planner.task(search.arm.settings(seed=seed, fold=search.fold, **values))
        if not tuning and search is work.searches[0] and work.study.refits(search.arm.dataset):
            yield work.planner.task(search.arm.settings(**values, all_images=True, select="last"), "final")


def _unstored(stages: list[tuple[Settings, Dataset]], work: Replication) -> list[tuple[Dataset, str]]:
    """Each layer of pixels that is still to be decoded into the store."""
    wanted = {
        (part.fingerprint_without_splits, part.size, layer): (part, layer)
        for settings, dataset in stages
        if settings.store != "never"
        for layer in settings.spec.layers
        for part in decoded_for(settings, dataset, layer)
    }
    return [
        each
        for each in wanted.values()
        if each[1] not in store.attach(each[0], work.folder.path / "store").stored
    ]


def _embedding(stages: list[tuple[Settings, Dataset]], work: Replication) -> tuple[float, float]:
    """The probe's seconds and bytes. Runs share an image's features unless their augmentation differs."""
    images: dict[tuple, tuple[int, Settings, Dataset]] = {}
    for settings, dataset in (each for each in stages if each[0].probe):
        method, backbone = settings.spec, (settings.dataset, settings.size, settings.model)
        looks = {str(method.augmentation) if method.at_evaluation else "": len(dataset.table)}
        if method.stochastic:  # What is drawn from the training rows differs from fold to fold.
            own = settings.model_dump_json(include={"method", "definition", *method.parameters} - {"p"})
            made = make_augmentation(settings, dataset)
            fold = settings.fold if made.mixes or method.needs else None
            count = len(dataset.table) if fold is None and dataset.folds > 1 else len(dataset.rows("train"))
            looks |= {f"{own} {fold} {view}": count for view in range(settings.views)}
        images |= {(backbone, look): (count, settings, dataset) for look, count in looks.items()}
    rates = {}
    for (backbone, _), (_, settings, dataset) in images.items():
        if backbone not in rates:
            rates[backbone] = stopwatch.embedding(settings, dataset)
    costs = [
        (count * rates[key[0]][0], count * (128 + 4 * rates[key[0]][1]))
        for key, (count, *_) in images.items()
    ]
    seconds, size = sum(each[0] for each in costs), sum(each[1] for each in costs)
    done = sum(path.stat().st_size for path in work.folder.path.glob("store/features-*/*.npy"))
    left = max(1 - done / size, 0) if size else 0
    return left * seconds, left * size


def _draw_a_plot() -> None:
    plot = figure()
    plot.subplots().plot([0, 1])
    plot.savefig(io.BytesIO())
