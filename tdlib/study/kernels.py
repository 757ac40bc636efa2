"""Executing runs' notebooks through papermill, several at a time, each in a kernel of its own."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from queue import SimpleQueue

import nbformat
import papermill

from tdlib.study.jobs import Job, Outcome, Slot
from tdlib.study.warm_kernel import manager


def imports_of(notebooks: Iterable[Path]) -> list[str]:
    """The modules that their cells import."""
    cells = [cell for path in notebooks for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    return re.findall(r"^(?:from|import) ([\w.]+)", "\n".join(cell.source for cell in cells), re.MULTILINE)


class Kernels:
    """Runs jobs on this machine, one for each slot."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._free: SimpleQueue[Slot] = SimpleQueue()
        for slot in slots:
            self._free.put(slot)
        self._pool, self._waiting = ThreadPoolExecutor(len(slots)), set[Future]()
        self._killers: dict[str, Callable[[], None]] = {}

    def submit(self, jobs: Sequence[Job]) -> None:
        self._waiting |= {self._pool.submit(self._in_a_slot, job) for job in jobs}

    def ended(self) -> list[Outcome]:
        """Waits for up to a second."""
        ended, self._waiting = wait(self._waiting, timeout=1, return_when="FIRST_COMPLETED")
        return [future.result() for future in ended]

    def close(self) -> None:
        """Kill the kernels, and leave their runs to be resumed."""
        waiting = {future for future in self._waiting if not future.cancel()}
        while waiting:
            for kill in list(self._killers.values()):
                kill()
            waiting = wait(waiting, timeout=0.2).not_done
        self._pool.shutdown()

    def _in_a_slot(self, job: Job) -> Outcome:
        slot = self._free.get()
        try:
            return job.name, execute(job, slot, lambda kill: self._killers.update({job.name: kill}))
        finally:
            self._killers.pop(job.name, None)
            self._free.put(slot)


def execute(
    job: Job, slot: Slot, started: Callable[[Callable[[], None]], None] = lambda _: None
) -> str | None:
    """Leave the executed notebook in the run's folder, and return the reason if it failed."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # It warns of settings that the cell lacks.
    run = job.run
    run.folder.mkdir(parents=True, exist_ok=True)
    run.failed_path.unlink(missing_ok=True)
    running, log = run.folder / "running.ipynb", run.folder / "kernel.log"
    with tempfile.TemporaryDirectory() as sockets:
        try:
            papermill.execute_notebook(
                nbformat.read(job.notebook, 4),
                str(running).replace("{", "{{").replace("}", "}}"),  # papermill fills braces from parameters.
                parameters=job.parameters,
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
