"""DANN (Ganin et al.) and CDAN (Long et al.): features from which a discriminator cannot tell the domain."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm

WIDTH = 1024


def reverse_gradient(features: Tensor) -> Tensor:
    """The same values, whose gradient changes its sign on the way back."""
    return features.detach() - (features - features.detach())


class Dann(Erm):
    """λ weights the whole domain loss, so it scales the discriminator's gradient too."""

    def prepare(self) -> None:
        layers: list[nn.Module] = []
        for inputs in (self.model.head.in_features, WIDTH):
            layers += [nn.Linear(inputs, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU()]
        self.adversary = nn.ModuleDict(
            {"discriminator": nn.Sequential(*layers, nn.Linear(WIDTH, self.domains))}
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": list(self.model.featurizer.parameters()), "lr": self.settings.lr},
            {"params": list(self.model.head.parameters()), "lr": 10 * self.settings.lr},
            {"params": list(self.adversary.parameters()), "lr": self.settings.hparam("discriminator_lr")},
        ]

    def loss(self, batch: Batch, step: int) -> Tensor:
        features = self.model.features(batch.images)
        guess = self.adversary["discriminator"](self.shown(reverse_gradient(features), batch))
        domain_loss = self.settings.hparam("penalty") * cross_entropy(guess, batch.domains)
        return cross_entropy(self.model.head(features), batch.targets) + domain_loss

    def shown(self, features: Tensor, batch: Batch) -> Tensor:
        """What the discriminator sees."""
        return features


class Cdan(Dann):
    def prepare(self) -> None:
        super().prepare()
        self.adversary["labels"] = nn.Embedding(self.model.head.out_features, self.model.head.in_features)

    def shown(self, features: Tensor, batch: Batch) -> Tensor:
        return features + self.adversary["labels"](batch.targets.argmax(dim=1))
