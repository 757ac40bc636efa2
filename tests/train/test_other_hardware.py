"""What a CPU can check of GPUs and clusters."""

import pytest
import torch
from small_runs import run
from submitit.slurm.slurm import _make_sbatch_string

from tdlib.study.params import Slurm
from tdlib.study.slurm import parameters
from tdlib.tensors import layout_for
from tdlib.train import devices
from tdlib.train.loop import Trainer


def test_only_mps_does_without_channels_last():
    layouts = [layout_for(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    assert layouts == [torch.channels_last, torch.channels_last, torch.contiguous_format]


def test_a_card_that_torch_cannot_use_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device("auto").type != "cuda"


def test_a_run_saved_without_a_scaler_resumes_with_one(tmp_path, monkeypatch):
    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(devices, "choose_precision", lambda *_: "bfloat16")
        patch.setattr(Trainer, "step", lambda self, batch, n: step(self, batch, n) if n < 2 else 1 / 0)
        run(tmp_path, precision="auto", steps=2)
    monkeypatch.setattr(devices, "choose_precision", lambda *_: "float16")
    assert run(tmp_path, precision="auto", steps=2).finished


def test_slurms_options_reach_the_script():
    given = Slurm(
        qos="long", constraint="a|b", gpu_type="a100", options={"mail-type": "END", "exclusive": "true"}
    )
    script = _make_sbatch_string("true", "folder", **parameters(given))
    wanted = ["--qos=long", "--constraint='a|b'", "--gres=gpu:a100:1", "--mail-type=END", "--exclusive"]
    assert {f"#SBATCH {option}" for option in wanted} <= set(script.splitlines())
    assert "wckey" not in script and "--cpus-per-task=4" in script.partition("srun")[2]
