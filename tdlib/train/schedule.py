"""When a run evaluates, and its learning rate at each step."""

from bisect import bisect_right
from math import ceil, cos, pi

from tdlib.settings import Settings


class Schedule:
    """Steps count from 1: step n is the state after n batches."""

    def __init__(self, settings: Settings, training_images: int) -> None:
        self.settings = settings
        self.shape = settings.spec.schedule or settings.schedule
        self.per_epoch = ceil(training_images / settings.batch_size)
        self.steps = settings.count_steps(training_images)
        self.warmup = min(settings.warmup_steps or 0, self.steps // 2)

        planned = {self.steps}
        if settings.each_epoch or settings.validate_every:
            every = settings.validate_every or self.per_epoch
            within = [*range(every, self.per_epoch, every), self.per_epoch]
            planned |= {start + step for start in range(0, self.steps, self.per_epoch) for step in within}
        planned = {step for step in planned if step <= self.steps}
        if len(planned) < settings.evaluations:
            planned |= {
                ceil(self.steps * (n + 1) / settings.evaluations) for n in range(settings.evaluations)
            }
        self.evaluations = sorted(planned)

    def ends_epoch(self, step: int) -> bool:
        """Whether a run that validates once an epoch would do so here. It also validates at its end."""
        by_epochs = bool(self.settings.each_epoch or self.settings.validate_every)
        return by_epochs and (step % self.per_epoch == 0 or step == self.steps)

    def scored_at(self, step: int, splits: list[str]) -> list[str]:
        """The splits that this evaluation scores, whatever it finds."""
        within, validation = self.settings.within_epoch, [split for split in splits if split.endswith("val")]
        if within == "all" or self.ends_epoch(step):
            return splits
        return validation[-1:] if within == "val" else validation

    def rate(self, step: int) -> float:
        """The factor on every learning rate for this step's batch."""
        done, share = step - 1, (step - 1) / self.steps
        by_epoch = self.settings.decay_at == "epoch"
        decays = done // self.per_epoch if by_epoch else bisect_right(self.evaluations, done)
        shape = {
            "constant": 1.0,
            "cosine": _fall(share),
            "fixmatch": (1 + 10 * share) ** -0.75,
            "one_cycle": 1 - 0.96 * _fall(share / 0.3) if share < 0.3 else _fall((share - 0.3) / 0.7),
        }
        return shape[self.shape] * self.settings.lr_decay**decays


def _fall(share: float) -> float:
    return (1 + cos(pi * share)) / 2
