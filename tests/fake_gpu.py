"""Training on torch's `meta` device, which holds no values, under CUDA's rule that devices do not mix."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tdlib.train import loop, scoring

aten = torch.ops.aten
_TAKE_INDICES_FROM_THE_CPU = (aten.index, aten.index_put, aten.index_put_)


class _OneDevice(TorchDispatchMode):
    """`meta` itself lets some mixes pass. What is read back from it is made up, so that the code goes on."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, operation = kwargs or {}, function.overloadpacket
        if operation in (aten.to, aten.item):  # In inference mode these arrive whole.
            with self:
                return function.decompose(*args, **kwargs)
        checked = (args[0], args[2:]) if operation in _TAKE_INDICES_FROM_THE_CPU else (args, kwargs)
        tensors = [x for x in tree_leaves(checked) if isinstance(x, torch.Tensor) and (x.ndim or x.is_meta)]
        if operation is not aten.copy_ and len({x.device for x in tensors}) > 1:
            raise RuntimeError(f"{function} got tensors on two devices.")
        if tensors and tensors[0].is_meta:
            if operation is aten._to_copy and str(kwargs.get("device")) == "cpu":
                return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
            if operation is aten._local_scalar_dense:
                return torch.ones((), dtype=args[0].dtype).item()
            if operation is aten.nonzero:
                return args[0].new_empty(2, args[0].ndim, dtype=torch.long)
            if operation is aten.equal:
                return False
            if operation is aten._unique2:
                return (args[0].new_empty(2),) * 3
        return function(*args, **kwargs)


@contextmanager
def fake_gpu():
    """`meta` has neither mixed precision nor fused optimisers."""
    optimizer = loop._optimizer
    with (
        patch("tdlib.devices.choose_device", lambda _: torch.device("meta")),
        patch("torch.autocast", lambda *_, **__: nullcontext()),
        patch.object(loop, "_optimizer", lambda settings, groups, fused: optimizer(settings, groups, False)),
        patch("torch.fx.experimental._config.meta_nonzero_assume_all_nonzero", True),
        _OneDevice(),
    ):
        yield


def rehearse(prepared):
    """Take the steps of a run that lie past any warm-up, score a few images, and return the last loss."""
    settings = prepared.settings
    brief = {"steps": 2, "epochs": None, "warmup_steps": 0, "p": settings.p and 1.0}
    brief |= {"inner_steps": settings.inner_steps and 1}
    with fake_gpu():
        trainer = loop.Trainer(replace(prepared, settings=settings.model_copy(update=brief)))
        collate = trainer.make_collate(trainer.objective.model)  # It stands in for a teacher.
        loss = trainer.step(collate(trainer.sample(1), 1), 1)
        rows = prepared.dataset.rows("train")[:2]
        scoring.predict(trainer.objective.scored_model(1), trainer.batches, rows, "float32")
    return loss
