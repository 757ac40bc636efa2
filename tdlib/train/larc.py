"""LARC (You et al.), the optimiser of SwAV's pretraining, without clipping, as WILDS runs it."""

from typing import Any

import torch

TRUST = 0.001


class Larc(torch.optim.SGD):
    """SGD in which each tensor's gradient is first scaled to a fixed share of that tensor's length."""

    def __init__(self, groups: list[dict[str, Any]], momentum: float, weight_decay: float) -> None:
        super().__init__(groups, momentum=momentum)
        self.decay = weight_decay

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for weight in (weight for group in self.param_groups for weight in group["params"]):
            if weight.grad is not None:
                length, slope = weight.norm(), weight.grad.norm()
                scale = TRUST * length / (slope + self.decay * length + 1e-8)
                scaled = weight.grad.add(weight, alpha=self.decay).mul_(scale)
                weight.grad.copy_(scaled.where(length * slope > 0, weight.grad))
        super().step()
