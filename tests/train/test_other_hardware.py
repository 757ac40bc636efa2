"""What a CPU can check of GPUs and clusters."""

from pathlib import Path
from types import SimpleNamespace

import torch
from small_runs import settings_for, small
from submitit.slurm.slurm import _make_sbatch_string

from tdlib import devices, files
from tdlib.study.params import Slurm
from tdlib.study.slurm import parameters
from tdlib.tensors import layout_for
from tdlib.train import train


def test_only_mps_does_without_channels_last():
    layouts = [layout_for(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    assert layouts == [torch.channels_last, torch.channels_last, torch.contiguous_format]


def test_a_card_that_torch_cannot_use_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device("auto").type != "cuda"


def test_slurms_options_reach_the_script():
    given = Slurm(
        qos="long", constraint="a|b", gpu_type="a100", options={"mail-type": "END", "exclusive": "true"}
    )
    script = _make_sbatch_string("true", "folder", **parameters(given))
    wanted = ["--qos=long", "--constraint='a|b'", "--gres=gpu:a100:1", "--mail-type=END", "--exclusive"]
    assert {f"#SBATCH {option}" for option in wanted} <= set(script.splitlines())
    assert "wckey" not in script and "--cpus-per-task=4" in script.partition("srun")[2]


def test_on_windows_a_file_that_is_being_read_is_replaced_once_it_is_free(tmp_path, monkeypatch):
    real, pauses = Path.replace, []

    def replace(partial, path):
        if len(pauses) < 2:
            raise PermissionError(13, "Access is denied")
        return real(partial, path)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(Path, "replace", replace)
    files.write_text(tmp_path / "log.csv", "new")
    assert (tmp_path / "log.csv").read_text() == "new" and len(pauses) == 2


def test_within_an_epoch_only_the_selecting_split_is_scored_until_it_finds_a_new_best(tmp_path):
    dataset = small("sim-cameras", ("id_val", "val", "test"))
    whole, frugal = (
        train(settings_for("erm", steps=15, validate_every=1, within_epoch=each), dataset, tmp_path)
        for each in ("all", "val")
    )
    scored = frugal.log.groupby("step").split.agg(frozenset)
    assert set(scored) == {frozenset({"train", "val"}), frozenset({"train", "id_val", "val", "test"})}
    assert all("test" in scored[step] for step in (5, 10, 15))
    assert (
        frugal.scores().sort_values(["split", "metric"]).values.tolist()
        == whole.scores().sort_values(["split", "metric"]).values.tolist()
    )
