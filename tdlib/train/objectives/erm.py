"""Empirical risk minimisation, which the other objectives extend."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tdlib.settings import Settings
from tdlib.train.batches import Batch
from tdlib.train.models import Model


class Erm(nn.Module):
    """Its parameters and buffers are all the state that a resumed run needs."""

    def __init__(self, model: Model, settings: Settings, domains: int, warmup: int) -> None:
        super().__init__()
        self.model, self.settings, self.domains, self.warmup = model, settings, domains, warmup
        self.prepare()

    def prepare(self) -> None:
        """Add whatever else the objective trains or keeps."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.model.parameters()), "lr": self.settings.lr}]

    def loss(self, batch: Batch, step: int) -> Tensor:
        return cross_entropy(self.model(batch.images), batch.targets)

    def after_step(self, step: int) -> None:
        """Called once the optimiser has moved."""

    def scored_model(self, step: int) -> Model:
        """The model that is evaluated and saved."""
        return self.model
