"""A killed and resumed run leaves the same bytes as an unbroken one."""

import signal
import subprocess
import sys
from copy import deepcopy
from functools import partial
from itertools import count
from pathlib import Path

import pytest
import torch
from small_runs import files, run, settings_for, small
from torch import nn

from tdlib.record import Run
from tdlib.train import models, train
from tdlib.train.loop import Trainer


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("copy_paste_same_y", {"optimizer": "sgd", "precision": "bfloat16"}),
        ("mixup", {"optimizer": "adamw", "schedule": "one_cycle"}),
        ("cdan", {}),
        ("randaugment", {"batches_at_once": 3}),
        ("irm", {"warmup_steps": 5}),
        ("group_dro", {"group_lr": 0.5}),
        ("fish", {"warmup_steps": 2}),
    ],
)
def test_killed_twice_between_evaluations(method, changes, tmp_path, monkeypatch):
    with_dropout = nn.Sequential(nn.Conv2d(3, 8, 16, 16), nn.BatchNorm2d(8), nn.Flatten(), nn.Dropout())
    monkeypatch.setattr(models, "_small_cnn", lambda _: deepcopy(with_dropout))
    unbroken = run(tmp_path / "unbroken", method, **changes)
    real, fatal, taken = Trainer.step, {4, 8}, []

    def step(self, batch, number):
        taken.append(number)
        if number in fatal:
            fatal.remove(number)
            raise Killed
        return real(self, batch, number)

    monkeypatch.setattr(Trainer, "step", step)
    for _ in range(2):
        with pytest.raises(Killed):
            run(tmp_path, method, **changes)
    assert files(run(tmp_path, method, **changes)) == files(unbroken)
    assert taken == [1, 2, 3, 4, 3, 4, 5, 6, 7, 8, 7, 8, 9, 10]


@pytest.mark.parametrize("moment", ["half written", "just written"])
def test_killed_at_each_file_that_it_saves(moment, tmp_path, monkeypatch):
    settings, dataset = settings_for("erm", steps=2), small("sim-cameras")
    expected, real = files(train(settings, dataset, tmp_path / "unbroken")), Path.replace

    def replace(written, path):
        if next(saved) != fatal:
            return real(written, path)
        if moment == "half written":
            written.write_bytes(written.read_bytes()[:20])
        else:
            real(written, path)
        raise Killed

    monkeypatch.setattr(Path, "replace", replace)
    for fatal in count():
        saved = count()
        try:
            train(settings, dataset, tmp_path / str(fatal))
        except Killed:
            assert files(train(settings, dataset, tmp_path / str(fatal))) == expected
        else:
            break
    assert fatal >= 10


SCRIPT = """
import os, signal, sys, torch
from small_runs import Trainer, run

torch.set_num_threads(1)
run(sys.argv[1] + "/unbroken", "dann")
print(*{name.partition(".")[0] for name in sys.modules}, flush=True)
real = Trainer.step
Trainer.step = lambda self, batch, n: real(self, batch, n) if n < 6 else os.kill(os.getpid(), signal.SIGKILL)
run(sys.argv[1] + "/killed", "dann")
"""


@pytest.fixture(scope="module")
def killed_process(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    command = [sys.executable, "-c", SCRIPT, out]
    process = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert process.returncode == -signal.SIGKILL, process.stderr
    return out, set(process.stdout.split())


def test_a_process_killed_by_a_signal_resumes_with_the_threads_that_it_had(killed_process, request):
    out, _ = killed_process
    [folder] = (out / "killed").iterdir()
    assert not Run(folder).finished and Run(folder).log.step.max() == 4
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    assert files(run(out / "killed", "dann")) == files(Run(out / "unbroken" / folder.name))
    assert torch.get_num_threads() == 3


def test_training_imports_neither_jupyter_nor_wilds(killed_process):
    _, imported = killed_process
    assert "torch" in imported
    assert not imported & {"IPython", "ipykernel", "jupyter_client", "nbformat", "papermill", "wilds"}
