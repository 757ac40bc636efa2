"""Noisy Student (Xie et al.): learn from true labels and from a teacher's, under noise."""

from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm

DROPOUT = 0.5


class NoisyStudent(Erm):
    """A batch has two parts: labelled images, and unlabelled ones with the teacher's labels."""

    def loss(self, batch: Batch, step: int) -> Tensor:
        logits = self.model.head(dropout(self.model.features(batch.images), DROPOUT))
        each = cross_entropy(logits, batch.targets, reduction="none")
        return sum((part.mean() for part in each.split(batch.parts)), each.new_zeros(()))
