"""Group DRO (Sagawa et al.): the domains with the highest loss count for the most."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm


class GroupDro(Erm):
    log_weights: Tensor

    def prepare(self) -> None:
        self.register_buffer("log_weights", torch.zeros(self.domains))

    def loss(self, batch: Batch, step: int) -> Tensor:
        each = cross_entropy(self.model(batch.images), batch.targets, reduction="none")
        losses = torch.stack([part.mean() for part in each.split(batch.parts)])
        domains = torch.stack([part[0] for part in batch.domains.split(batch.parts)])
        self.log_weights.index_add_(0, domains, losses.detach(), alpha=self.settings.hparam("group_lr"))
        return (self.log_weights.softmax(dim=0)[domains] * losses).sum()
