"""Getting tasks done: the checks before training, the store, the devices and the progress bar."""

import os
import sys
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import joblib
import torch
from tqdm import tqdm

from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.devices import choose_device, usable_gpus
from tdlib.errors import WriteError
from tdlib.run import prepare
from tdlib.study.kernels import Job, Kernels, Outcome, imports_of, share
from tdlib.study.params import packaged
from tdlib.study.plan import Plan, Task
from tdlib.study.slurm import Cluster
from tdlib.study.warm_kernel import Launcher, Slot
from tdlib.train import train
from tdlib.train.loop import Trainer
from tdlib.train.models import Backbone

MOST_CPU_JOBS = 4


def say(message: str) -> None:
    tqdm.write(message, sys.stderr)


def check_machine(tasks: Sequence[Task], here: bool, weights: bool = True) -> None:
    """See that the device exists, build each model, and take a step with each custom method.

    `here` says that the runs will train on this machine. With `weights`, models are built with theirs.
    """
    waiting = [task for task in tasks if task.role != "stage" and task.asked_for and not task.run.finished]
    for device in {task.settings.device for task in waiting} if here else ():
        choose_device(device)
    for task in {(t.settings.model, t.settings.pretrained, t.settings.size): t for t in waiting}.values():
        Backbone(task.settings.model, task.settings.pretrained and weights, task.prepared.dataset.size)
    for task in {task.config: task for task in waiting if task.settings.definition}.values():
        _smoke_test(task, task.settings.device if here else "cpu")


def _smoke_test(task: Task, device: str) -> None:
    """One step on a few images, so that a fault in the user's code shows before any long work."""
    settings = task.settings
    few = {"batch_size": max(4, 2 * (settings.domains_per_batch or 0)), "p": settings.p and 1.0}
    plain = {"pretrained": False, "probe": False, "compile": False, "device": device}
    plain |= {} if device == settings.device else {"precision": "float32"}
    trainer = Trainer(replace(task.prepared, settings=settings.model_copy(update=few | plain)))
    trainer.step(next(trainer.batches_for(range(1, 2))), 1)


def warm_kernels(tasks: Sequence[Task]) -> None:
    """timm and torchvision take seconds to import, so the kernels get them only if a run needs them."""
    if waiting := [task for task in tasks if not task.done]:
        parts = {part.augmentation for task in waiting for part in task.settings.spec.each_part}
        augmentations = [f"tdlib.augment.{part.partition(':')[0]}" for part in parts if part]
        heavy = ["timm"] * any(task.settings.model != "small_cnn" for task in waiting)
        notebooks = {_notebook(task) for task in waiting if task.role != "stage"}
        Launcher.get().warm(["torch._dynamo", *heavy, *augmentations, *imports_of(notebooks)])


def to_store(tasks: Sequence[Task], plan: Plan) -> dict[tuple[Dataset, str], Task]:
    """Each layer of pixels that these tasks read from the store, with a task that does."""
    wanted = {}
    for task in (task for task in tasks if task.role != "stage" and task.settings.store != "never"):
        for layer in task.settings.spec.layers:
            unlabelled = task.prepared.dataset.unlabelled if layer == "images" else None
            for dataset in filter(None, [plan.fold(task.settings), unlabelled]):
                if not task.done or store.is_damaged(dataset, plan.folder.store_path, layer):
                    wanted[dataset.fingerprint_without_splits, dataset.size, layer] = (dataset, layer), task
    return dict(wanted.values())


def build_stores(tasks: Sequence[Task], plan: Plan) -> None:
    for (dataset, layer), task in to_store(tasks, plan).items():
        try:
            store.build(dataset, plan.folder.store_path, layer, joblib.cpu_count())
        except (store.NoRoom, WriteError) as error:
            if task.settings.store == "always":
                raise
            say(f"{error} Reading from the files instead, which is slower.")


def execute(tasks: Sequence[Task], plan: Plan, jobs: int | None, on_slurm: bool, label: str) -> list[Task]:
    """Run the tasks that are not done, and return those that failed."""
    build_stores(tasks, plan)
    distinct = {task.name: task for task in tasks if task.role != "stage"}
    left = {name: task for name, task in distinct.items() if not task.done}
    say(f"{label}: {len(distinct) - len(left)} of {len(distinct)} runs finished already.")
    if not left:
        return []
    failed, total, layout = [], len(left), "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with (
        closing(_outcomes(list(left.values()), plan, jobs, on_slurm)) as outcomes,
        tqdm(total=total, bar_format=layout, smoothing=0, disable=None) as bar,
    ):
        for ended in outcomes:
            for name, failure in ended:
                task = left.pop(name)
                if failure:
                    plan.refuse_changed_data()
                    failed.append(task)
                say(f"[{total - len(left)}/{total}] {name}" + (f" FAILED: {failure}" if failure else ""))
            if not bar.disable:
                bar.n = total - len(left) + 0.95 * sum(task.run.progress for task in left.values())
                bar.refresh()
    plan.refuse_changed_data()
    return failed


def _outcomes(
    tasks: list[Task], plan: Plan, jobs: int | None, on_slurm: bool
) -> Generator[list[Outcome], None, None]:
    """Again and again, the runs that have just ended."""
    if not plan.notebooks:
        yield from ([(task.name, _train_inline(task, plan))] for task in tasks)
        return
    logs = plan.folder.path.absolute() / "slurm"
    executor = Cluster(plan.study.file.slurm, logs, jobs) if on_slurm else Kernels(slots_for(tasks, jobs))
    with closing(executor):
        queue = Queue(tasks)
        while queue.waiting or queue.running:
            if ready := queue.take_ready():
                executor.submit([_job(task, plan) for task in ready])
            ended = executor.ended()
            queue.running.difference_update(name for name, _ in ended)
            yield ended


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


def _notebook(task: Task) -> Path:
    return packaged("notebooks") / f"{task.settings.spec.notebook}.ipynb"


def _job(task: Task, plan: Plan) -> Job:
    places = {"data": plan.data, "out": task.run.folder.parent, "store_folder": plan.folder.store_path}
    paths = {name: path and str(path.expanduser().absolute()) for name, path in places.items()}
    parameters = task.settings.model_dump(mode="json") | paths | {"planned": task.prepared.name}
    return Job(_notebook(task), parameters, replace(task.run, folder=task.run.folder.absolute()))


def _train_inline(task: Task, plan: Plan) -> str | None:
    task.run.failed_path.unlink(missing_ok=True)
    try:
        stored = prepare(task.settings, plan.dataset(task.config.dataset), store=plan.folder.store_path)
        train(task.settings, stored.dataset, task.run.folder.parent)
    except Exception as error:  # The other runs go on.
        return f"{type(error).__name__}: {error}"
    return None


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
