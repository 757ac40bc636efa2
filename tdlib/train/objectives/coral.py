"""Deep CORAL (Sun and Saenko): the same covariance of features in every domain."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm


def covariance_gap(domains: Sequence[Tensor]) -> Tensor:
    """‖C − C′‖² / 4d², averaged over the pairs of domains."""
    centred = [features - features.mean(dim=0) for features in domains]
    covariances = [features.T @ features / (len(features) - 1) for features in centred]
    return torch.stack(
        [(one - other).square().mean() / 4 for one, other in combinations(covariances, 2)]
    ).mean()


class Coral(Erm):
    def loss(self, batch: Batch, step: int) -> Tensor:
        features = self.model.features(batch.images)
        with torch.autocast(features.device.type, enabled=False):
            gap = covariance_gap(features.to(batch.targets.dtype).split(batch.parts))
        return cross_entropy(self.model.head(features), batch.targets) + self.settings.own("penalty") * gap
