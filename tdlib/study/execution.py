"""Getting tasks done: the checks before training, the store and the progress bar.

Jupyter takes seconds to import, so it is imported only where notebooks run.
"""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import joblib
from tqdm import tqdm

from tdlib.data import store
from tdlib.data.dataset import Dataset
from tdlib.devices import choose_device
from tdlib.errors import WriteError
from tdlib.run import prepare
from tdlib.study.jobs import Job, Outcome, Queue, slots_for
from tdlib.study.params import packaged
from tdlib.study.plan import Plan, Task
from tdlib.train import train
from tdlib.train.loop import Trainer
from tdlib.train.models import Backbone


def say(message: str) -> None:
    tqdm.write(message, sys.stderr)


def check_machine(tasks: Sequence[Task], here: bool, weights: bool = True) -> None:
    """See that the device exists, build each model, and take a step with each custom method.

    `here` says that the runs will train on this machine. With `weights`, models are built with theirs.
    """
    waiting = [task for task in tasks if task.role != "stage" and task.asked_for and not task.run.finished]
    for name in {task.settings.device for task in waiting if here}:
        choose_device(name)
    for backbone in {
        (each.model, each.pretrained and weights, task.prepared.dataset.size, each.model_args, each.pooling)
        for task in waiting
        for each in [task.settings]
    }:
        Backbone(*backbone)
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
    from tdlib.study.kernels import imports_of
    from tdlib.study.warm_kernel import Launcher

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
    distinct = {task.name: task for task in tasks if task.role != "stage"}
    left = {name: task for name, task in distinct.items() if not task.done}
    say(f"{label}: {len(distinct) - len(left)} of {len(distinct)} runs finished already.")
    if not left:
        return []
    failed, total, layout = [], len(left), "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with (
        closing(outcomes(Queue(list(left.values())), plan, jobs, on_slurm)) as endings,
        tqdm(total=total, bar_format=layout, smoothing=0, disable=None) as bar,
    ):
        for ended in endings:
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


def outcomes(
    queue: Queue, plan: Plan, jobs: int | None, on_slurm: bool = False
) -> Generator[list[Outcome], None, None]:
    """Again and again, the runs that have just ended. Meanwhile the caller may change what waits."""
    if not plan.notebooks:
        while queue.waiting:
            task = queue.waiting.pop(0)
            yield [(task.name, _train_inline(task, plan))]
        return
    from tdlib.study.kernels import Kernels
    from tdlib.study.slurm import Cluster

    logs, tasks = plan.folder.path.absolute() / "slurm", queue.waiting
    executor = Cluster(plan.study.file.slurm, logs, jobs) if on_slurm else Kernels(slots_for(tasks, jobs))
    with closing(executor):
        while queue.waiting or queue.running:
            if ready := queue.take_ready():
                executor.submit([_job(task, plan) for task in ready])
            ended = executor.ended()
            queue.running.difference_update(name for name, _ in ended)
            yield ended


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
