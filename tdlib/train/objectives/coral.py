"""Deep CORAL (Sun and Saenko), as WILDS runs it: features with one mean and covariance in every domain."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm


def moment_gap(domains: Sequence[Tensor]) -> Tensor:
    """The mean squared gap between means plus that between covariances, averaged over pairs of domains."""
    means = [features.mean(dim=0) for features in domains]
    centred = [features - mean for features, mean in zip(domains, means, strict=True)]
    covariances = [features.T @ features / (len(features) - 1) for features in centred]
    gaps = [
        (means[one] - means[other]).square().mean() + (covariances[one] - covariances[other]).square().mean()
        for one, other in combinations(range(len(domains)), 2)
    ]
    return torch.stack(gaps).mean()


class Coral(Erm):
    def loss(self, batch: Batch, step: int) -> Tensor:
        features = self.model.features(batch.images)
        with torch.autocast(features.device.type, enabled=False):
            gap = moment_gap(features.to(batch.targets.dtype).split(batch.parts))
        return cross_entropy(self.model.head(features), batch.targets) + self.settings.hparam("penalty") * gap
