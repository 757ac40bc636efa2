"""Fish (Shi et al.): train on one domain after another, then move only part of the way there."""

from copy import deepcopy

import torch

from tdlib.train.models import Model
from tdlib.train.objectives.erm import Erm


class Fish(Erm):
    """`model` takes the inner steps, and `outer` the meta steps. An inner step is one step of the run."""

    def prepare(self) -> None:
        self.outer = deepcopy(self.model).requires_grad_(False)

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        inner_steps = self.settings.hparam("inner_steps")
        if step < self.warmup or (step - self.warmup) % inner_steps:
            return
        reach = 1.0 if step == self.warmup else self.settings.hparam("meta_lr") / inner_steps
        for outer, inner in zip(
            self.outer.state_dict().values(), self.model.state_dict().values(), strict=True
        ):
            if outer.is_floating_point():
                inner.copy_(outer.lerp_(inner, reach))

    def scored_model(self, step: int) -> Model:
        return self.model if step <= self.warmup else self.outer
