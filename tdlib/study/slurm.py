"""Executing runs as a Slurm job array. The queue is the only record of what is under way."""

import getpass
import shutil
import subprocess
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit

from tdlib.errors import InputError
from tdlib.files import write_text
from tdlib.study.kernels import Outcomes, run_here, share
from tdlib.study.params import Slurm
from tdlib.study.plan import Task

_LARGEST_ARRAY = 1000
_POLL_SECONDS = 5


class _Job(submitit.helpers.Checkpointable):
    """Requeued when it is pre-empted or timed out. The run then resumes from its last evaluation."""

    def __call__(self, task: Task, cpus: int) -> None:
        for ended in run_here([] if task.done else [task], share(1, cpus, [])):
            for _, failure in ended:
                if failure:
                    raise RuntimeError(failure)


def check_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("--executor slurm needs Slurm, and this machine has no sbatch.")


def run_on_slurm(tasks: Sequence[Task], slurm: Slurm, folder: Path, jobs: int | None) -> Outcomes:
    """Submit the tasks that are not in the queue, and yield them as they leave it."""
    queued = _queued(folder)
    new = [task for task in tasks if task.name not in queued and not task.done]
    for start in range(0, len(new), _LARGEST_ARRAY):
        _submit(new[start : start + _LARGEST_ARRAY], slurm, folder, jobs)
    waiting = list(tasks)
    while waiting:
        time.sleep(_POLL_SECONDS)
        queued = _queued(folder)
        ended = [task for task in waiting if task.name not in queued]
        waiting = [task for task in waiting if task.name in queued]
        yield [(task, None if task.done else _failure(task, folder)) for task in ended]


def parameters(slurm: Slurm) -> dict[str, Any]:
    """What submitit is told of each job."""
    further = {
        name.replace("-", "_"): value.lower() == "true" or value for name, value in slurm.options.items()
    }
    return {
        **slurm.model_dump(include={"partition", "account", "qos", "constraint"}),
        "time": slurm.minutes,
        "mem": f"{slurm.memory_gb}G",
        "cpus_per_task": slurm.cpus,
        "srun_args": [f"--cpus-per-task={slurm.cpus}"],  # Some versions of srun do not inherit it.
        "gres": ":".join(filter(None, ["gpu", slurm.gpu_type, str(slurm.gpus)])) if slurm.gpus else None,
        "wckey": None,  # Some clusters refuse submitit's own.
        "signal_delay_s": min(90, 15 * slurm.minutes),
        "stderr_to_stdout": True,
        "additional_parameters": {"requeue": True} | further,
    }


def _submit(tasks: Sequence[Task], slurm: Slurm, folder: Path, jobs: int | None) -> None:
    # The array's runs are written down under its name first, so a kill cannot leave a job unaccounted for.
    array = folder / f"tdlib-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    write_text(array / "runs.txt", "\n".join(task.name for task in tasks))
    executor = submitit.SlurmExecutor(array, max_num_timeout=100)
    executor.update_parameters(job_name=array.name, array_parallelism=jobs or len(tasks), **parameters(slurm))
    try:
        executor.map_array(_Job(), tasks, [slurm.cpus] * len(tasks))
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None


def _queued(folder: Path) -> set[str]:
    command = ["squeue", "--noheader", "--array", "--all", "--user", getpass.getuser(), "--format", "%K %j"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise InputError(f"squeue failed: {answer.stderr.strip()} The same command takes the jobs up again.")
    arrays = _arrays(folder)
    jobs = (line.partition(" ") for line in answer.stdout.splitlines())
    return {arrays[name][int(index) if index.isdigit() else 0] for index, _, name in jobs if name in arrays}


def _arrays(folder: Path) -> dict[str, list[str]]:
    return {path.parent.name: path.read_text().split() for path in sorted(folder.glob("*/runs.txt"))}


def _failure(task: Task, folder: Path) -> str:
    array, runs = [(array, runs) for array, runs in _arrays(folder).items() if task.name in runs][-1]
    pattern = f"*_{runs.index(task.name)}_0_log.out" if len(runs) > 1 else "*_log.out"
    log = next((folder / array).glob(pattern), None)
    return f"its job failed or was cancelled.\n  See {log}" if log else "its job ended before it started."
