"""Replaying a step's forward and backward passes as a CUDA graph.

A GPU computes a small network faster than Python can hand it the operations. A graph hands over all at once.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tdlib.train.batches import Batch

REPEATS = 10
"""A graph is recorded after this many steps of one form, so hardly ever where a batch's parts vary."""


class Replay:
    """Stands for `backward`, which may depend on the step only by whether it is past `warmup`."""

    def __init__(self, backward: Callable[[Batch, int], Tensor], warmup: int) -> None:
        self.backward, self.warmup = backward, warmup
        self.form: list = []
        self.repeats = 0

    def __call__(self, batch: Batch, step: int) -> Tensor:
        form = [step > self.warmup, *(getattr(each, "shape", each) for each in batch)]
        self.form, self.repeats = form, self.repeats + 1 if form == self.form else 0
        if self.repeats < REPEATS:
            return self.backward(batch, step)
        if self.repeats == REPEATS:
            copies: list[Any] = [each.clone() if isinstance(each, Tensor) else each for each in batch]
            self.batch, self.graph = Batch(*copies), torch.cuda.CUDAGraph()
            stream = torch.cuda.Stream(batch.images.device)
            # Another thread is making the next batches meanwhile.
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.loss = self.backward(self.batch, step)
        for recorded, new in zip(self.batch, batch, strict=True):
            if isinstance(recorded, Tensor) and isinstance(new, Tensor):
                recorded.copy_(new)
        self.graph.replay()
        return self.loss.clone()
