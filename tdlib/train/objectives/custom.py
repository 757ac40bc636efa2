"""A user's own objective."""

from typing import Any

from torch import Tensor

from tdlib import usercode
from tdlib.definition import FOR_OBJECTIVES, SIZES
from tdlib.errors import InputError
from tdlib.train.batches import Batch
from tdlib.train.objectives.erm import Erm


class CustomObjective(Erm):
    """If the user's class is a torch module, its weights are trained, and saved for resuming, as ours are."""

    def prepare(self) -> None:
        part = self.settings.spec.custom_objective
        assert part
        self.reference, head = part.objective.removeprefix(f"{usercode.GIVEN}:"), self.model.head
        sizes = dict(zip(SIZES, (head.in_features, head.out_features, int(self.domains)), strict=True))
        self.theirs = usercode.build(part.objective, part.source, part.arguments, **sizes)
        takes = usercode.arguments_of(self.theirs)
        if odd := [
            name for name, each in takes.items() if name not in FOR_OBJECTIVES and each.default is each.empty
        ]:
            raise InputError(
                f"{self.reference} asks for '{odd[0]}'. It may ask for {', '.join(FOR_OBJECTIVES)}."
            )
        self.wants = set(FOR_OBJECTIVES).intersection(takes)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": self.settings.lr}]

    def loss(self, batch: Batch, step: int) -> Tensor:
        offered = {**batch._asdict(), "step": step, "model": self.model}
        if self.wants & {"logits", "features"}:
            features = self.model.features(batch.images)
            offered |= {"features": features, "logits": self.model.head(features)}
        with usercode.user_traceback():
            loss = self.theirs(**{name: offered[name] for name in self.wants})
        if not (isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad):
            raise InputError(
                f"{self.reference} must return one loss, as a tensor with a gradient, not {loss!r:.80}."
            )
        return loss
