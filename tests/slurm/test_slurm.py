"""Run by `make test-slurm`, against the Slurm that it starts."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "datasets: [sim-hospitals]\nmethods: [stain_jitter]\nsize: 24\nsteps: 20\nseeds: 1\n"
        "slurm: {partition: test, minutes: 15, memory_gb: 2, gpus: 0, cpus: 1, options: {comment: a b}}"
    )
    return ["replicate", tmp_path / "study.yaml", "--executor", "slurm", "--out", tmp_path / "out"]


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def jobs(*options):
    return slurm("squeue", "--noheader", "--array", "--format", "%i", *options)


def wait_for(condition):
    deadline = time.monotonic() + 400
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


@contextmanager
def started(*arguments):
    command = [Path(sys.executable).with_name("tdlib"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_study_is_one_array_however_often_the_command_runs(study, tdlib, tmp_path):
    slurm("scontrol", "update", "PartitionName=test", "State=DOWN")
    with started(*study, "--seeds", "2"):
        wait_for(lambda: len(jobs()) == 2)
    with started(*study, "--seeds", "2") as second:
        assert "2 runs" in second.stderr.readline()
        slurm("scontrol", "update", "PartitionName=test", "State=UP")
        assert second.wait() == 0, second.stderr.read()
    assert tdlib(*study, "--seeds", 2).returncode == 0
    assert len(list(tmp_path.glob("out/slurm/*/runs.txt"))) == 1 and not jobs()
    assert set(pd.read_csv(tmp_path / "out" / "results.csv").seed) == {0, 1}


def test_a_method_of_ones_own_runs_as_a_job(study, tdlib, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "examples" / "posterise.py", tmp_path)
    mine = "{mine: {augmentation: 'posterise.py:Posterise'}}"
    study[1].write_text(study[1].read_text().replace("[stain_jitter]", mine))
    assert (done := tdlib(*study)).returncode == 0, done.stderr
    assert set(pd.read_csv(tmp_path / "out" / "results.csv").method) == {"mine"}


def test_a_staged_method_runs_from_within_an_allocation_with_mem_per_cpu_and_a_squeue_that_fails(
    study, tmp_path
):
    params = study[1].read_text().replace("stain_jitter", "noisy_student")
    study[1].write_text(params.replace("comment: a b", "mem-per-cpu: 1500M"))
    (squeue := tmp_path / "squeue").write_text(  # Its second call, the first of the wait, fails.
        '#!/bin/sh\necho >>"$0.calls"\n'
        f'[ "$(wc -l <"$0.calls")" != 2 ] && exec {shutil.which("squeue")} "$@"\n'
    )
    squeue.chmod(0o755)
    allocation = ["salloc", "--ntasks", "1", "--mem", "100M", Path(sys.executable).with_name("tdlib")]
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([*allocation, *study], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "squeue.calls").read_text()) > 2
    assert {path.parent.name.split("-")[2] for path in tmp_path.glob("out/runs/*/run.json")} == {
        "erm",
        "noisy_student",
    }
    assert set(pd.read_csv(tmp_path / "out" / "results.csv").method) == {"noisy_student"}


def test_a_job_that_is_warned_of_its_end_requeues_and_resumes(study, tdlib, tmp_path):
    longer = ["--set", "steps=800"]
    with started(*study, *longer) as command:
        wait_for(lambda: list(tmp_path.glob("out/runs/*/state.pt")))
        (job,) = jobs()
        slurm("scancel", "--signal", "USR2", job)  # What Slurm sends shortly before the time limit.
        wait_for(lambda: jobs("--states", "PENDING"))
        assert list(tmp_path.glob("out/runs/*/state.pt"))
        wait_for(
            lambda: subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"]).returncode == 0
        )
        assert command.wait() == 0, command.stderr.read()
    assert "Restarts=1" in slurm("scontrol", "show", "job", job)
    one_thread = ["--jobs", 1, "--out", tmp_path / "here"]
    assert (
        tdlib(*study[:2], *longer, *one_thread, env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"}).returncode == 0
    )
    assert (tmp_path / "out" / "results.csv").read_text() == (tmp_path / "here" / "results.csv").read_text()


def test_a_cancelled_job_is_named_with_its_log(study, tmp_path):
    with started(*study, "--set", "steps=100000") as command:
        (folder,) = wait_for(lambda: [path.parent for path in tmp_path.glob("out/runs/*/run.json")])
        slurm("scancel", *jobs())
        assert command.wait() == 1
        (log,) = tmp_path.glob("out/slurm/*/*log.out")
        assert f"{folder.name} FAILED" in (said := command.stderr.read()) and str(log) in said
    assert pd.read_csv(tmp_path / "out" / "results.csv").empty
