"""SwAV (Caron et al.): without labels, learn features that put all crops of an image in one cluster."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm

PROJECTION, TEMPERATURE, EPSILON, ITERATIONS = 128, 0.1, 0.03, 3
HIDDEN = 2048
ASSIGNED = 2
"""How many of an image's large crops are assigned to prototypes."""


@torch.no_grad()
def sinkhorn(scores: Tensor) -> Tensor:
    """Share each image (row) among the prototypes (columns), so that all are used about equally."""
    shares = scores / EPSILON  # In logarithms, so that nothing overflows.
    for _ in range(ITERATIONS):
        shares = shares.log_softmax(dim=-2).log_softmax(dim=-1)
    return shares.exp()


def swapped_loss(scores: Tensor, large: int) -> Tensor:
    """`scores` is (crops, images, prototypes). The other crops predict the shares of the first `large`."""
    losses = [
        cross_entropy(scores[other] / TEMPERATURE, shares)
        for crop, shares in enumerate(sinkhorn(scores[:large]))
        for other in range(len(scores))
        if other != crop
    ]
    return torch.stack(losses).mean()


class Swav(Erm):
    """The prototypes stay as they began during the warm-up. The classifier's head is not trained."""

    def prepare(self) -> None:
        width, classes = self.model.head.in_features, self.model.head.out_features
        layers = nn.Linear(width, HIDDEN), nn.BatchNorm1d(HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, PROJECTION)
        self.projection = nn.Sequential(*layers)
        self.prototypes = nn.Parameter(
            normalize(torch.randn(self.settings.prototypes or 10 * classes, PROJECTION))
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        weights = [*self.model.featurizer.parameters(), *self.projection.parameters(), self.prototypes]
        return [{"params": weights, "lr": self.settings.lr}]

    def loss(self, batch: Batch, step: int) -> Tensor:
        crops = [batch.images] if batch.small is None else [batch.images, batch.small]
        projected = self.projection(torch.cat([self.model.features(each) for each in crops]))
        prototypes = self.prototypes if step > self.warmup else self.prototypes.detach()
        with torch.autocast(projected.device.type, enabled=False):
            scores = normalize(projected.to(prototypes.dtype)) @ normalize(prototypes).T
            return swapped_loss(scores.unflatten(0, (-1, batch.parts[0])), ASSIGNED)
