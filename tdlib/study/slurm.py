"""Executing runs as Slurm job arrays. The queue is the only record of what is under way."""

import getpass
import os
import subprocess
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit

from tdlib.errors import InputError
from tdlib.files import write_text
from tdlib.study.jobs import Job, Outcome, Slot
from tdlib.study.kernels import execute
from tdlib.study.sections import Slurm

LARGEST_ARRAY = 1000
PAUSES = (1, 2, 5, 10, 20, 30)
"""Seconds between two looks at the queue, which grow while nothing ends. A busy Slurm gets as many tries."""


class _Requeued(submitit.helpers.Checkpointable):
    """Requeued when it is pre-empted or timed out. The run then resumes from its last evaluation."""

    def __call__(self, job: Job, cpus: int) -> None:
        if not _succeeded(job) and (failure := execute(job, Slot(cpus))):
            raise RuntimeError(failure)


def _succeeded(job: Job) -> bool:
    return job.run.notebook_path.exists() and not job.run.failed_path.exists() and job.run.finished


class Cluster:
    """Submits the jobs that are not in the queue, and watches them leave it."""

    def __init__(self, slurm: Slurm, folder: Path, at_once: int | None) -> None:
        self._slurm, self._folder, self._at_once = slurm, folder, at_once
        self._waiting: list[Job] = []
        self._quiet = 0

    def submit(self, jobs: Sequence[Job]) -> None:
        queued = self._queued()
        new = [job for job in jobs if job.name not in queued and not _succeeded(job)]
        for start in range(0, len(new), LARGEST_ARRAY):
            self._submit_array(new[start : start + LARGEST_ARRAY])
        self._waiting += jobs

    def ended(self) -> list[Outcome]:
        time.sleep(PAUSES[min(self._quiet, len(PAUSES) - 1)])
        queued = self._queued()
        ended = [job for job in self._waiting if job.name not in queued]
        self._waiting = [job for job in self._waiting if job.name in queued]
        self._quiet = 0 if ended else self._quiet + 1
        return [(job.name, None if _succeeded(job) else self._failure(job)) for job in ended]

    def close(self) -> None:
        """The jobs go on."""

    def _submit_array(self, jobs: Sequence[Job]) -> None:
        # The array's runs are written down under its name first, so a kill leaves no job unaccounted for.
        array = self._folder / f"tdlib-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        write_text(array / "runs.txt", "\n".join(job.name for job in jobs))
        executor = submitit.SlurmExecutor(array, max_num_timeout=100)
        at_once = self._at_once or len(jobs)
        executor.update_parameters(job_name=array.name, array_parallelism=at_once, **_parameters(self._slurm))
        users = {key: value for key, value in os.environ.items() if key.startswith(("SBATCH_", "SLURM_CONF"))}
        try:
            with submitit.helpers.clean_env():  # The variables of an allocation would override the jobs' own.
                os.environ.update(users)
                executor.map_array(_Requeued(), jobs, [self._slurm.cpus] * len(jobs))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None

    def _queued(self) -> set[str]:
        command = [
            "squeue",
            "--noheader",
            "--array",
            "--all",
            "--user",
            getpass.getuser(),
            "--format",
            "%K %j",
        ]
        for pause in PAUSES:
            if not (answer := subprocess.run(command, capture_output=True, text=True)).returncode:
                break
            time.sleep(pause)
        else:
            raise InputError(
                f"squeue failed: {answer.stderr.strip()} The same command takes the jobs up again."
            )
        arrays, jobs = self._arrays(), (line.partition(" ") for line in answer.stdout.splitlines())
        return {
            arrays[name][int(index) if index.isdigit() else 0] for index, _, name in jobs if name in arrays
        }

    def _arrays(self) -> dict[str, list[str]]:
        return {
            path.parent.name: path.read_text().split() for path in sorted(self._folder.glob("*/runs.txt"))
        }

    def _failure(self, job: Job) -> str:
        array, runs = [(array, runs) for array, runs in self._arrays().items() if job.name in runs][-1]
        pattern = f"*_{runs.index(job.name)}_0_log.out" if len(runs) > 1 else "*_log.out"
        log = next((self._folder / array).glob(pattern), None)
        return f"its job failed or was cancelled.\n  See {log}" if log else "its job ended before it started."


def _parameters(slurm: Slurm) -> dict[str, Any]:
    """What submitit is told of each job. Slurm refuses two ways of asking for memory, or for GPUs."""
    switches = {"true": True, "false": False}
    further = {"requeue": True} | {
        name.replace("-", "_"): switches.get(str(value).lower(), value)
        for name, value in slurm.options.items()
    }
    own_memory, own_gpus = (any(name.startswith(start) for name in further) for start in ("mem_per", "gpus"))
    gres = ":".join(filter(None, ["gpu", slurm.gpu_type, str(slurm.gpus)]))
    return {
        **slurm.model_dump(include={"partition", "account", "qos", "constraint"}),
        "time": slurm.minutes,
        "mem": None if own_memory else f"{slurm.memory_gb}G",
        "cpus_per_task": slurm.cpus,
        "srun_args": [f"--cpus-per-task={slurm.cpus}"],  # Some versions of srun do not inherit it.
        "gres": gres if slurm.gpus and not own_gpus else None,
        "wckey": None,  # Some clusters refuse submitit's own.
        "signal_delay_s": min(90, 15 * slurm.minutes),
        "stderr_to_stdout": True,
        "additional_parameters": {name: value for name, value in further.items() if value is not False},
    }
