"""The CUDA path. These are skipped without a GPU."""

import pytest
import torch
from small_runs import EACH_ONCE, losses, run, trainer_for

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize(("method", "name"), EACH_ONCE)
def test_no_step_waits_for_the_device(method, name, precision):
    trainer = trainer_for(method, name, device="cuda", precision=precision, steps=20)
    losses(trainer, 2)  # cuDNN times its algorithms in the first steps.
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = losses(trainer, 20)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(found).isfinite().all()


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
