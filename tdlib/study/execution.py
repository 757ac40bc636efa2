"""Getting tasks done: the checks before training, the store, the devices and the progress bar."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

import joblib
import torch
from tqdm import tqdm

from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.errors import WriteError
from tdlib.needs import seen_by
from tdlib.settings import Settings
from tdlib.study.kernels import Outcomes, run_here, share
from tdlib.study.params import Slurm
from tdlib.study.plan import Planner, Task
from tdlib.study.warm_kernel import Slot, warm_up
from tdlib.train.devices import choose_device, usable_gpus
from tdlib.train.loop import Trainer, train
from tdlib.train.models import Backbone

MOST_CPU_JOBS = 4


def say(message: str) -> None:
    tqdm.write(message, sys.stderr)


def check_machine(tasks: Sequence[Task], planner: Planner, here: bool, weights: bool = True) -> None:
    """See that the device exists, build each model, and take a step with each method of the user's own.

    With `weights`, building a model fetches them.
    """
    waiting = [task.settings for task in tasks if not task.run.finished]
    for device in {settings.device for settings in waiting} if here else ():
        choose_device(device)
    for model in {(each.model, each.pretrained, planner.dataset(each).size) for each in waiting}:
        name, pretrained, size = model
        Backbone(name, pretrained and (weights or name == "small_cnn"), size)
    own = {(each.dataset, repr(each.definition)): each for each in waiting if each.definition}
    for settings in own.values():
        _rehearse(settings, planner.dataset(settings))


def _rehearse(settings: Settings, dataset: Dataset) -> None:
    """One step on a few images, so that a fault in the user's code shows before any long work."""
    few = {"batch_size": max(4, 2 * (settings.domains_per_batch or 0)), "p": settings.p and 1.0}
    plain = {"pretrained": False, "probe": False, "device": "cpu", "compile": False, "precision": "float32"}
    trainer = Trainer(settings.model_copy(update=few | plain), dataset)
    trainer.step(next(trainer.batches_for(range(1, 2))), 1)


def prepare_kernels(tasks: Sequence[Task]) -> None:
    """timm and torchvision take seconds to import, so the kernels get them only if a run needs them."""
    if waiting := [task.settings for task in tasks if task.notebook and not task.done]:
        parts = [part.augmentation or "" for each in waiting for part in each.spec.each_part]
        heavy = any(each.model != "small_cnn" for each in waiting)
        warm_up(["timm"] * heavy + ["torchvision.transforms.v2"] * ("randaugment:RandAugment" in parts))


def build_stores(tasks: Sequence[Task], planner: Planner) -> None:
    wanted = {}
    for task in tasks:
        for layer in task.settings.spec.layers if task.settings.store != "never" else ():
            if not task.done or store.is_damaged(planner.dataset(task.settings), task.store, layer):
                for dataset in decoded_for(task.settings, planner.dataset(task.settings), layer):
                    wanted[dataset.fingerprint_without_splits, dataset.size, layer] = task, dataset
    for (_, _, layer), (task, dataset) in wanted.items():
        try:
            store.build(dataset, task.store, layer, joblib.cpu_count())
        except (store.NoRoom, WriteError) as error:
            if task.settings.store == "always":
                raise
            say(f"{error} Reading from the files instead, which is slower.")


def decoded_for(settings: Settings, dataset: Dataset, layer: str) -> list[Dataset]:
    unlabelled = seen_by(settings, dataset).unlabelled
    return [dataset, unlabelled] if unlabelled and layer == "images" else [dataset]


def execute(
    tasks: Sequence[Task], planner: Planner, jobs: int | None, slurm: Slurm | None, label: str
) -> list[Task]:
    """Run the tasks that are not done, here or on Slurm, and return those that failed."""
    distinct = list({task.name: task for task in tasks}.values())
    waiting = [task for task in distinct if not task.done]
    say(f"{label}: {len(distinct) - len(waiting)} of {len(distinct)} runs finished already.")
    if not waiting:
        return []
    if slurm:
        from tdlib.study.slurm import run_on_slurm

        outcomes = run_on_slurm(waiting, slurm, waiting[0].store.with_name("slurm"), jobs)
    elif planner.notebooks:
        outcomes = run_here(waiting, slots_for(waiting, jobs))
    else:
        outcomes = _run_inline(waiting, planner)

    failed, left = [], {task.name: task for task in waiting}
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with closing(outcomes), tqdm(total=len(waiting), bar_format=layout, smoothing=0, disable=None) as bar:
        for ended in outcomes:
            for task, failure in ended:
                del left[task.name]
                if failure:
                    planner.refuse_changed_data()
                count = f"[{len(waiting) - len(left)}/{len(waiting)}]"
                say(f"{count} {task.name} FAILED: {failure}" if failure else f"{count} {task.name}")
                failed += [task] if failure else []
            if not bar.disable:
                bar.n = len(waiting) - len(left) + 0.95 * sum(task.run.progress for task in left.values())
                bar.refresh()
    planner.refuse_changed_data()
    return failed


def _run_inline(tasks: Sequence[Task], planner: Planner) -> Outcomes:
    for task in tasks:
        dataset, failure = planner.dataset(task.settings), None
        task.run.failed_path.unlink(missing_ok=True)
        try:
            stored = dataset if task.settings.store == "never" else store.attach(dataset, task.store)
            train(task.settings, stored, task.run.folder.parent)
        except Exception as error:  # The other runs go on.
            failure = f"{type(error).__name__}: {error}"
        yield [(task, failure)]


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
