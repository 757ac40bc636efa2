"""Handing tasks to an executor: which may start, what each is given, and what it may use."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import torch

from tdlib.devices import choose_device, usable_gpus
from tdlib.record import Run
from tdlib.study.plan import Task

MOST_CPU_JOBS = 4
Outcome = tuple[str, str | None]
"""The name of a run that has ended, and the reason if it failed."""


class Job(NamedTuple):
    notebook: Path
    parameters: dict[str, Any]
    run: Run

    @property
    def name(self) -> str:
        return self.run.folder.name


class Slot(NamedTuple):
    """What one kernel may use."""

    threads: int
    gpu: str | None = None


class Queue:
    """Holds a task back while another trains a stage that it needs, so that no job idles behind a lock.

    The first task to need a stage trains it. Tasks that others wait for go first.
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._trains = {task.name: {each.name for each in [*task.stages, task]} for task in tasks}
        users = Counter(name for names in self._trains.values() for name in names)
        self._shared = {each.name: each.run for task in tasks for each in task.stages if users[each.name] > 1}
        self.waiting = sorted(
            tasks,
            key=lambda task: (-max(map(users.__getitem__, self._trains[task.name])), len(task.stages)),
        )
        self.running: set[str] = set()

    def take_ready(self) -> list[Task]:
        self._shared = {name: run for name, run in self._shared.items() if not run.finished}
        busy, ready = {name for each in self.running for name in self._trains[each]}, []
        for task in self.waiting:
            if busy.isdisjoint(self._trains[task.name] & self._shared.keys()):
                busy |= self._trains[task.name]
                ready.append(task)
        self.running |= {task.name for task in ready}
        self.waiting = [task for task in self.waiting if task.name not in self.running]
        return ready


def share(jobs: int, cores: int, gpus: Sequence[str]) -> list[Slot]:
    """Each job gets an equal share of the cores, and one of the GPUs by turns."""
    return [Slot(max(cores // jobs, 1), gpus[job % len(gpus)] if gpus else None) for job in range(jobs)]


def slots_for(tasks: Sequence[Task], jobs: int | None) -> list[Slot]:
    devices, cores, gpus = {task.settings.device for task in tasks}, joblib.cpu_count(), []
    if devices <= {"auto", "cuda"} and (count := usable_gpus()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    on_cpu = all(choose_device(name).type == "cpu" for name in devices)
    usual = min(cores, MOST_CPU_JOBS) if on_cpu else max(len(gpus), 1)
    count = min(jobs or usual, len(tasks))
    if os.environ.get("OMP_NUM_THREADS"):  # The user's limit holds for each job.
        cores = min(cores, count * torch.get_num_threads())
    return share(count, cores, gpus)
