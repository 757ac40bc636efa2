"""Executing runs' notebooks through papermill, several at a time, each in a kernel of its own."""

import logging
import tempfile
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from queue import SimpleQueue

import nbformat
import papermill

from tdlib.methods import ANY_METHOD
from tdlib.study.params import packaged
from tdlib.study.plan import Task
from tdlib.study.warm_kernel import Slot, manager

Outcomes = Generator[list[tuple[Task, str | None]], None, None]
"""Again and again, the tasks that have just ended, each with the reason if it failed."""


def share(jobs: int, cores: int, gpus: Sequence[str]) -> list[Slot]:
    """Each job gets an equal share of the cores, and one of the GPUs by turns."""
    return [Slot(max(cores // jobs, 1), gpus[job % len(gpus)] if gpus else None) for job in range(jobs)]


def run_here(tasks: Sequence[Task], slots: Sequence[Slot]) -> Outcomes:
    """Yields about once a second. Closing it kills the kernels, and leaves their runs to be resumed."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    free: SimpleQueue[Slot] = SimpleQueue()
    for slot in slots:
        free.put(slot)
    kernels: dict[str, BaseProcess] = {}

    def execute(task: Task) -> tuple[Task, str | None]:
        slot = free.get()
        try:
            return task, _execute(task, slot, lambda kernel: kernels.update({task.name: kernel}))
        finally:
            kernels.pop(task.name, None)
            free.put(slot)

    with ThreadPoolExecutor(len(slots)) as pool:
        waiting = {pool.submit(execute, task) for task in tasks}
        try:
            while waiting:
                ended, waiting = wait(waiting, timeout=1, return_when="FIRST_COMPLETED")
                yield [future.result() for future in ended]
        finally:
            waiting = {future for future in waiting if not future.cancel()}
            while waiting:
                for kernel in list(kernels.values()):
                    kernel.kill()
                waiting = wait(waiting, timeout=0.2).not_done


def without_lesson(path: Path) -> nbformat.NotebookNode:
    """The cells that make the run. Those tagged `lesson` teach the method, and would train its controls."""
    notebook = nbformat.read(path, 4)
    notebook.cells = [cell for cell in notebook.cells if "lesson" not in cell.metadata.get("tags", [])]
    return notebook


def _execute(task: Task, slot: Slot, started: Callable[[BaseProcess], None]) -> str | None:
    name = ANY_METHOD if task.settings.all_images else task.settings.spec.notebook
    run, source = task.run, packaged("notebooks") / f"{name}.ipynb"
    run.folder.mkdir(parents=True, exist_ok=True)
    run.failed_path.unlink(missing_ok=True)
    running, log = run.folder.absolute() / "running.ipynb", run.folder.absolute() / "kernel.log"
    with tempfile.TemporaryDirectory() as sockets:
        try:
            papermill.execute_notebook(
                without_lesson(source),
                str(running).replace("{", "{{").replace("}", "}}"),  # papermill fills braces from parameters.
                parameters=task.parameters,
                kernel_name="python3",
                kernel_manager_class=manager(slot, Path(sockets), log, started),
                shutdown_kernel="immediate",
                start_timeout=300,
                progress_bar=False,
                request_save_on_cell_execute=False,
                store_widget_state=False,
            )
        except Exception as error:  # A cell raised, or the kernel died. The other runs go on.
            if running.exists():
                running.replace(run.failed_path)
            kind, reason = getattr(error, "ename", type(error).__name__), getattr(error, "evalue", error)
            return f"{kind}: {reason}\n  See {run.failed_path}"
    running.replace(run.notebook_path)
    return None
