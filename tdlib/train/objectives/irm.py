"""IRMv1 (Arjovsky et al.): no domain should gain from rescaling the classifier."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm


def squared_slope(logits: Tensor, targets: Tensor) -> Tensor:
    """The square of d/dw loss(w · logits) at w = 1. As a product over two halves, it has no bias."""
    slopes = ((logits.softmax(dim=1) - targets) * logits).sum(dim=1)
    return slopes[0::2].mean() * slopes[1::2].mean()


class Irm(Erm):
    def loss(self, batch: Batch, step: int) -> Tensor:
        logits = self.model(batch.images).to(batch.targets.dtype)
        weight = self.settings.hparam("penalty") if step > self.warmup else 0.0
        domains = zip(logits.split(batch.parts), batch.targets.split(batch.parts), strict=True)
        return torch.stack([cross_entropy(*each) + weight * squared_slope(*each) for each in domains]).mean()
