"""What a CPU can check of GPUs and clusters."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fake_gpu import rehearse
from small_runs import EACH_ONCE, settings_for, small

from tdlib import devices, files
from tdlib.methods import HPARAMS
from tdlib.run import prepare
from tdlib.study.params import read_study
from tdlib.train import train
from tdlib.train.batches import Batches


def test_auto_precision_for_a_gpu_that_only_the_cluster_has_is_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    planned = prepare(settings_for("erm", device="cuda", precision="auto"), small("sim-cameras"))
    assert planned.name == prepare(settings_for("erm", precision="bfloat16"), small("sim-cameras")).name


def test_a_users_module_is_moved_to_the_images_and_a_result_on_the_cpu_is_moved_back():
    class Tint(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("tint", torch.ones(3, 1, 1, dtype=torch.uint8))

        def forward(self, images):
            return images + self.tint

    def on_the_cpu(images):
        return torch.zeros(images.shape, dtype=torch.uint8)

    for theirs in (Tint(), on_the_cpu):
        prepared = prepare(settings_for("erm"), small("sim-cameras"), theirs)
        batch = Batches(prepared.settings, prepared.dataset, torch.device("meta")).for_training(
            [np.arange(4)], 1
        )
        assert batch.images.is_meta and batch.images.shape == (4, 3, 16, 32)


@pytest.mark.parametrize(("method", "name"), EACH_ONCE)
def test_every_method_and_its_stage_keep_to_the_device(method, name):
    prepared = prepare(settings_for(method, name), small(name))
    assert all(rehearse(each).is_meta for each in prepared.stages if each.settings.method == method)


@pytest.mark.parametrize(
    "example", sorted(Path(__file__).parents[2].glob("examples/*.yaml")), ids=lambda path: path.stem
)
def test_every_example_keeps_to_the_device(example):
    mine = [config for config in read_study(example).configs if config.definition]
    assert mine
    for config in mine:
        name = "sim-hospitals" if config.dataset == "sim-hospitals" else "sim-cameras"
        settings = settings_for("erm", name).model_copy(
            update=config.settings().model_dump(include={"method", *HPARAMS})
            | {"definition": config.definition}
        )
        assert rehearse(prepare(settings, small(name))).is_meta


def test_the_rehearsal_catches_a_tensor_that_was_left_on_the_cpu():
    def mix_colours(images):
        return (images.float().movedim(1, -1) @ torch.eye(3)).movedim(-1, 1).byte()

    with pytest.raises(Exception, match="on two devices"):
        rehearse(prepare(settings_for("erm"), small("sim-cameras"), mix_colours))


def test_a_card_that_torch_cannot_use_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device("auto").type != "cuda"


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


def layer_in(context, make, shape):
    """A layer's output, and the gradients of its input and weights."""
    torch.manual_seed(0)
    layer, inputs = make(), torch.randn(shape, requires_grad=True)
    with context:
        outputs = layer(inputs)
    outputs.backward(torch.randn(outputs.shape).to(outputs.dtype))
    return outputs, inputs.grad, layer.weight.grad


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: torch.nn.Conv2d(32, 64, 3, 2, 1, bias=False), (8, 32, 12, 12)),
        (lambda: torch.nn.Linear(128, 64), (32, 128)),
    ],
)
def test_a_cpu_without_bfloat16_rounds_as_bfloat16_does(make, shape, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with torch.profiler.profile(record_shapes=True) as profile:
        ours = layer_in(devices.autocast(torch.device("cpu"), "bfloat16"), make, shape)
    kernels = [event for event in profile.events() if event.name in ("aten::convolution", "aten::addmm")]
    assert {event.input_dtypes[0] for event in kernels} == {"float"}

    def round_then_sum_in_float64(inputs, layer):
        weights = {name: each.bfloat16().double() for name, each in layer.named_parameters()}
        return torch.func.functional_call(layer, weights, inputs.bfloat16().double()).bfloat16()

    torch.manual_seed(0)
    layer, inputs = make(), torch.randn(shape, requires_grad=True)
    outputs = round_then_sum_in_float64(inputs, layer)
    outputs.backward(torch.randn(outputs.shape).bfloat16())
    for found, expected in zip(ours, (outputs, inputs.grad, layer.weight.grad), strict=True):
        assert found.dtype == expected.dtype
        assert (found == expected).float().mean() > 0.99  # A sum near a tie may round the other way.

    native = layer_in(torch.autocast("cpu", torch.bfloat16), make, shape)[0]
    torch.testing.assert_close(ours[0], native, rtol=2**-7, atol=2**-7)


def test_what_asks_for_more_bits_within_bfloat16_gets_them(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    layer, inputs = torch.nn.Linear(8, 4), torch.randn(3, 8)
    with devices.autocast(torch.device("cpu"), "bfloat16"), torch.autocast("cpu", enabled=False):
        within = layer(inputs)
    assert torch.equal(within, layer(inputs))
    with devices.autocast(torch.device("cpu"), "bfloat16"):
        within = layer.double()(inputs.double())
    assert torch.equal(within, layer(inputs.double()))
