"""`--estimate`: what the rest of a study will cost on this machine. It writes nothing."""

import time
from collections import Counter
from functools import cache
from math import prod
from typing import Any, NamedTuple

import joblib
import psutil
import torch

from tdlib import devices
from tdlib.augment.build import make_augmentation
from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.data.pixels import CHANNELS
from tdlib.errors import InputError
from tdlib.study import stopwatch
from tdlib.study.execution import check_machine, to_store
from tdlib.study.jobs import slots_for
from tdlib.study.plan import Plan, Task
from tdlib.train.schedule import Schedule

_NOTEBOOK_SECONDS, _REPORT_SECONDS = 2, 5
"""Allowances, and not timed: for what a notebook does besides training, and for a dataset's report."""
_ROW_BYTES, _NOTEBOOK_BYTES = 100, 300_000
_DECIDE_THE_THROUGHPUT = {
    *("dataset", "method", "definition", "pretraining", "size", "model", "frozen", "probe", "batch_size"),
    *("precision", "device", "crops", "small_crops", "model_args", "pooling"),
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


def estimate_study(plan: Plan, jobs: int | None, tuning: bool) -> Estimate:
    """A few steps and one scoring batch are timed for each kind of run, and multiplied out."""
    started = time.time() - psutil.Process().create_time()  # The study will start as slowly as this did.
    plan.require_data()
    if not (planned := plan.tasks(tuning)):
        raise InputError(f"{plan.study.name} has nothing to {'tune' if tuning else 'run'}.")
    check_machine(planned, here=True, weights=False)
    tasks = [task for task in planned if task.asked_for]
    left = {task.name: task for task in tasks if not task.run.finished and not task.done}
    # The winning trial will be the first seed's run.
    left = {name: t for name, t in left.items() if not t.provisional or t.role == "final" or t.settings.seed}
    slots, usual = slots_for(list(left.values()) or planned, jobs), torch.get_num_threads()
    torch.set_num_threads(slots[0].threads)
    try:
        work, disk, rates = _training(list(left.values()))
        work["embedding"], features = _embedding(list(left.values()), plan)
    finally:
        torch.set_num_threads(usual)

    notebooks = len({task.name for task in tasks if task.role != "stage" and not task.done})
    seconds = {part: total / len(slots) for part, total in work.items()}
    seconds["starting"] = started + notebooks * _NOTEBOOK_SECONDS / len(slots)
    seconds["decoding"] = 0
    for dataset, layer in to_store(tasks, plan):
        if layer not in store.attach(dataset, plan.folder.store_path).stored:
            seconds["decoding"] += len(dataset.table) * _decoding(dataset, layer)
            disk += len(dataset.table) * CHANNELS[layer] * prod(dataset.size)
    seconds["reporting"] = 0 if tuning else _REPORT_SECONDS * len(plan.datasets)
    most = stopwatch.Throughput(*map(max, zip(*rates, [0] * 5, strict=True)))
    disk += features + notebooks * _NOTEBOOK_BYTES
    disk += 3 * len(slots) * most.weights  # What a run that is under way keeps, to resume from.
    memory = psutil.Process().memory_info().rss + len(slots) * most.memory
    device = devices.describe(devices.choose_device(planned[0].settings.device))
    return Estimate(
        len(left), len(slots), device, seconds, disk / 1e9, memory / 1e9, most.device_memory / 1e9
    )


@cache
def _decoding(dataset: Dataset, layer: str) -> float:
    return stopwatch.decoding(dataset, layer, joblib.cpu_count())


def _training(tasks: list[Task]) -> tuple[dict[str, float], float, list[stopwatch.Throughput]]:
    """The seconds of training and of scoring, the bytes of the records, and what was timed."""
    seconds, disk, rates = {"training": 0.0, "scoring": 0.0}, 0.0, {}
    for task in tasks:
        settings, dataset, left = task.settings, task.prepared.dataset, 1 - task.run.progress
        if (kind := settings.model_dump_json(include=_DECIDE_THE_THROUGHPUT)) not in rates:
            rates[kind] = stopwatch.throughput(task.prepared)
        rate, schedule = rates[kind], Schedule(settings, len(dataset.rows("train")))
        streams = settings.store == "never" and not dataset.pixels.keeps and not settings.probe
        reading = sum(_decoding(dataset, layer) for layer in settings.spec.layers) if streams else 0
        sizes = dataset.table.split.value_counts()
        scored = [
            sizes[schedule.scored_at(step, dataset.scored_splits)].sum() for step in schedule.evaluations
        ]
        pseudo_labelled = len(dataset.unlabelled.table) if settings.teacher and dataset.unlabelled else 0
        seconds["training"] += left * schedule.steps * max(rate.step, reading * settings.batch_size)
        seconds["scoring"] += left * (sum(scored) + pseudo_labelled) * max(rate.scored_image, reading)
        rules = 1 + len(dataset.metrics) * len({"val", "id_val"}.intersection(dataset.scored_splits))
        disk += min(len(scored), rules) * (
            rate.weights + max(scored) * (_ROW_BYTES + 4 * len(dataset.classes))
        )
    return seconds, disk, list(rates.values())


def _embedding(tasks: list[Task], plan: Plan) -> tuple[float, float]:
    """The probe's seconds and bytes. Runs share an image's features unless their augmentation differs."""
    images, examples = Counter[tuple](), {}
    for task in (task for task in tasks if task.settings.probe):
        settings, method, dataset = task.settings, task.settings.spec, task.prepared.dataset
        examples[backbone := (settings.dataset, settings.size, settings.model, *settings.built.values())] = (
            task.prepared
        )
        images |= Counter({(backbone, method.at_evaluation and settings.method): len(dataset.table)})
        if method.stochastic:  # What is drawn from other training rows differs from fold to fold.
            hparams = settings.model_dump_json(include={"method", "definition", *method.parameters} - {"p"})
            by_fold = method.needs or make_augmentation(settings, dataset).mixes or dataset.folds == 1
            count = len(dataset.rows("train")) if by_fold else len(dataset.table)
            images |= Counter({(backbone, hparams, settings.fold * bool(by_fold)): count * settings.views})
    rates = {backbone: stopwatch.embedding(prepared) for backbone, prepared in examples.items()}
    seconds = sum(count * rates[key[0]][0] for key, count in images.items())
    size = sum(count * (128 + 4 * rates[key[0]][1]) for key, count in images.items())
    done = sum(path.stat().st_size for path in plan.folder.store_path.glob("features-*/*.npy"))
    left = max(1 - done / size, 0) if size else 0
    return left * seconds, left * size
