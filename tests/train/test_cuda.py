"""The CUDA path. These are skipped without a GPU."""

import pytest
import torch
from small_runs import EACH_STAGE, losses, run, settings_for, small, trainer_for

from tdlib.data import store
from tdlib.run import prepare
from tdlib.train import train
from tdlib.train.loop import Trainer
from tdlib.train.objectives.erm import Erm
from tdlib.train.replay import REPEATS

pytestmark = pytest.mark.cuda


def without_waiting(trainer, steps):
    torch.cuda.set_sync_debug_mode("error")
    try:
        return losses(trainer, steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize(("method", "name"), EACH_STAGE)
def test_no_step_waits_for_the_device(method, name, precision):
    if (method, precision) == ("pretraining", "float16"):
        pytest.skip("LARC is not fused, so the scaler reads back whether its gradients overflowed")
    trainer = trainer_for(method, name, device="cuda", precision=precision, steps=20)
    trainer.backward = trainer.backward.backward  # Plain steps, since recording a graph waits.
    losses(trainer, 2)  # cuDNN times its algorithms in the first steps.
    assert torch.stack(without_waiting(trainer, 20)).isfinite().all()


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize(("method", "name"), EACH_STAGE)
def test_replaying_a_graph_trains_as_plain_steps_do(method, name, precision, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    options = {"device": "cuda", "precision": precision, "steps": 40, "schedule": "cosine"}
    replayed, plain = (trainer_for(method, name, **options) for _ in range(2))
    plain.backward = plain.backward.backward
    torch.testing.assert_close(losses(replayed, 40), losses(plain, 40))
    torch.testing.assert_close(replayed.objective.state_dict(), plain.objective.state_dict())
    assert (replayed.backward.repeats > REPEATS) == (replayed.settings.spec.sampler != "balanced")


def test_a_compiled_network_is_replayed_too(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    replayed, plain = (trainer_for("erm", device="cuda", compile=True, steps=40) for _ in range(2))
    plain.backward = plain.backward.backward
    torch.testing.assert_close(losses(replayed, 40), losses(plain, 40))
    torch.testing.assert_close(replayed.objective.state_dict(), plain.objective.state_dict())
    assert replayed.backward.repeats > REPEATS


@pytest.mark.parametrize("batches_at_once", [1, 3])
def test_images_kept_on_the_card_are_the_datasets_and_no_replayed_step_waits(batches_at_once, tmp_path):
    dataset = small("sim-land")
    store.build(dataset, tmp_path, "images", 1)
    settings = settings_for("haze", "sim-land", device="cuda", steps=40, batches_at_once=batches_at_once)
    trainer, rows = Trainer(prepare(settings, dataset, store=tmp_path)), dataset.rows("train")[::-2]
    assert (trainer.batches.plain(rows).cpu().numpy() == dataset.images(rows)).all()
    assert trainer.batches._on_card.is_cuda
    losses(trainer, REPEATS + 2)
    assert torch.stack(without_waiting(trainer, 20)).isfinite().all()


def test_a_users_objective_is_never_replayed():
    class Annealed(Erm):
        def loss(self, batch, step):
            return 0 * super().loss(batch, step) + step

    trainer = Trainer(prepare(settings_for("erm", device="cuda"), small("sim-cameras"), objective=Annealed))
    assert torch.stack(losses(trainer, 20)).tolist() == [*range(1, 21)]


@pytest.mark.parametrize(
    ("precision", "types"), [("auto", [torch.bfloat16, torch.float16]), ("float32", [torch.float32])]
)
def test_convolutions_run_channels_last_in_the_precision_asked(precision, types):
    trainer, seen = trainer_for("erm", device="cuda", precision=precision), []
    trainer.objective.model.featurizer[0].register_forward_hook(lambda *call: seen.append(call[2]))
    [loss] = losses(trainer, 1)
    assert seen[0].dtype in types and seen[0].is_contiguous(memory_format=torch.channels_last)
    assert trainer.optimizer.defaults["fused"]
    assert loss.item() == pytest.approx(losses(trainer_for("erm"), 1)[0].item(), rel=0.02)


@pytest.mark.parametrize(
    "changes", [{"precision": "auto"}, {"precision": "float16", "optimizer": "sgd"}, {"compile": True}]
)
def test_a_whole_run_learns(changes, tmp_path):
    done = run(tmp_path, "copy_paste_same_y", device="cuda", steps=40, lr=0.01, **changes)
    loss = done.log.query("split == 'train'").value
    assert done.metadata["device"] == torch.cuda.get_device_name() and loss.iloc[-1] < loss.iloc[0]


def test_a_run_that_is_cut_short_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    def stop(settings, step, steps):
        if step == 35:
            raise KeyboardInterrupt

    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    settings = settings_for("dann", device="cuda", precision="auto", steps=60, evaluations=4)
    with pytest.raises(KeyboardInterrupt):
        train(settings, small("sim-cameras"), tmp_path / "broken", stop)
    resumed, whole = (train(settings, small("sim-cameras"), tmp_path / name) for name in ("broken", "whole"))
    assert resumed.log.equals(whole.log)
