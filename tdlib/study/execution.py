"""Getting tasks done: the checks before training, the store, the devices and the progress bar."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

import joblib
import torch
from tqdm import tqdm

from tdlib.data import store
from tdlib.methods import METHODS
from tdlib.study.kernels import run_here, share
from tdlib.study.params import Slurm
from tdlib.study.plan import Planner, Task
from tdlib.study.warm_kernel import Slot
from tdlib.train.devices import choose_device
from tdlib.train.models import Classifier

MOST_CPU_JOBS = 4


def say(message: str) -> None:
    tqdm.write(message, sys.stderr)


def check_machine(tasks: Sequence[Task], planner: Planner, here: bool) -> None:
    """Build each model once, which also fetches its weights, and see that the device exists."""
    waiting = [task.settings for task in tasks if not task.run.finished]
    for device in {settings.device for settings in waiting} if here else ():
        choose_device(device)
    for model in {(each.model, each.pretrained, planner.dataset(each).size) for each in waiting}:
        Classifier(*model, classes=2)


def build_stores(tasks: Sequence[Task], planner: Planner) -> None:
    wanted = {}
    for task in tasks:
        if task.settings.store != "never" and not task.done:
            for layer in METHODS[task.settings.method].layers:
                wanted[task.settings.dataset, task.settings.size, layer] = task
    for (_, _, layer), task in wanted.items():
        try:
            store.build(planner.dataset(task.settings), task.store, layer, joblib.cpu_count())
        except store.NoRoom as error:
            if task.settings.store == "always":
                raise
            say(f"{error} Reading from the files instead, which is slower.")


def execute(tasks: Sequence[Task], jobs: int | None, slurm: Slurm | None, label: str) -> list[Task]:
    """Run the tasks that are not done, here or on Slurm, and return those that failed."""
    distinct = list({task.name: task for task in tasks}.values())
    waiting = [task for task in distinct if not task.done]
    say(f"{label}: {len(distinct) - len(waiting)} of {len(distinct)} runs finished already.")
    if not waiting:
        return []
    if slurm:
        from tdlib.study.slurm import run_on_slurm

        outcomes = run_on_slurm(waiting, slurm, waiting[0].store.with_name("slurm"), jobs)
    else:
        outcomes = run_here(waiting, _slots(waiting, jobs))

    failed, left = [], {task.name: task for task in waiting}
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with closing(outcomes), tqdm(total=len(waiting), bar_format=layout, smoothing=0, disable=None) as bar:
        for ended in outcomes:
            for task, failure in ended:
                del left[task.name]
                count = f"[{len(waiting) - len(left)}/{len(waiting)}]"
                say(f"{count} {task.name} FAILED: {failure}" if failure else f"{count} {task.name}")
                failed += [task] if failure else []
            if not bar.disable:
                bar.n = len(waiting) - len(left) + 0.95 * sum(task.run.progress for task in left.values())
                bar.refresh()
    return failed


def _slots(tasks: Sequence[Task], jobs: int | None) -> list[Slot]:
    devices, cores, gpus = {task.settings.device for task in tasks}, joblib.cpu_count(), []
    if devices <= {"auto", "cuda"} and (count := torch.cuda.device_count()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    on_cpu = all(choose_device(name).type == "cpu" for name in devices)
    usual = min(cores, MOST_CPU_JOBS) if on_cpu else max(len(gpus), 1)
    return share(min(jobs or usual, len(tasks)), cores, gpus)
