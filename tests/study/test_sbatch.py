"""What Slurm is asked, seen by stand-ins for sbatch and squeue. `make test-slurm` uses the real ones."""

import os

import pytest

from tdlib.errors import InputError
from tdlib.record import Run
from tdlib.study.jobs import Job
from tdlib.study.sections import Slurm
from tdlib.study.slurm import Cluster


@pytest.fixture
def command(tmp_path, monkeypatch):
    def write(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\nhere='{tmp_path}'\n{body}\n")
        (tmp_path / name).chmod(0o755)

    write("sbatch", 'cp "$1" "$here/script"; env > "$here/environment"; echo Submitted batch job 7')
    write("squeue", "")
    write("srun", "")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("tdlib.study.slurm.PAUSES", (0, 0))
    return write


def submit(folder, **section):
    cluster = Cluster(Slurm.read(section), folder / "slurm", None)
    cluster.submit([Job(folder / "a.ipynb", {}, Run(folder / name)) for name in "ab"])
    return cluster


def options(folder):
    return {line.removeprefix("#SBATCH ") for line in (folder / "script").read_text().splitlines()}


def test_the_sections_keys_reach_the_script(command, tmp_path):
    submit(
        tmp_path,
        qos="long",
        constraint="a|b",
        gpu_type="a100",
        options={"mail-type": "END", "exclusive": True},
    )
    wanted = {"--qos=long", "--constraint='a|b'", "--gres=gpu:a100:1", "--mail-type=END", "--exclusive"}
    assert wanted | {"--mem=16G", "--requeue"} <= options(tmp_path)
    script = (tmp_path / "script").read_text()
    assert "wckey" not in script and "--cpus-per-task=4" in script.partition("srun")[2]


def test_an_option_replaces_what_slurm_would_refuse_beside_it_and_false_is_left_out(command, tmp_path):
    submit(tmp_path, options={"mem-per-cpu": "4G", "gpus-per-node": "1", "exclusive": "false"})
    assert {"--mem-per-cpu=4G", "--gpus-per-node=1"} <= options(tmp_path)
    assert not [line for line in options(tmp_path) if line.startswith(("--mem=", "--gres", "--exclusive"))]


def test_an_allocations_variables_do_not_reach_the_jobs_and_the_users_own_do(command, tmp_path, monkeypatch):
    for name in ("SLURM_CPUS_PER_TASK", "SBATCH_ACCOUNT", "SLURM_CONF"):
        monkeypatch.setenv(name, "3")
    submit(tmp_path)
    passed = (tmp_path / "environment").read_text().splitlines()
    assert {"SBATCH_ACCOUNT=3", "SLURM_CONF=3"} <= set(passed) and "SLURM_CPUS_PER_TASK=3" not in passed


def test_one_failure_of_squeue_does_not_end_the_wait(command, tmp_path):
    cluster = submit(tmp_path)
    (array,) = (tmp_path / "slurm").iterdir()
    command("squeue", f'mkdir "$here/once" 2>/dev/null && exit 1; echo 1 {array.name}')
    assert [name for name, _ in cluster.ended()] == ["a"]
    command("squeue", "echo Socket timed out >&2; exit 1")
    with pytest.raises(InputError, match="Socket timed out"):
        cluster.ended()
