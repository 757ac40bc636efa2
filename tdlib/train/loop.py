"""The one training loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from safetensors.torch import load_file

from tdlib.data.dataset import Dataset
from tdlib.needs import seen_by
from tdlib.record import Run
from tdlib.settings import Settings
from tdlib.tensors import layout_for
from tdlib.train import devices, feeds, samplers
from tdlib.train.batches import Batch, Batches
from tdlib.train.larc import Larc
from tdlib.train.models import Classifier, Model, ProbeHead
from tdlib.train.objectives.custom import CustomObjective
from tdlib.train.objectives.erm import Erm
from tdlib.train.probe import FeatureBatches
from tdlib.train.recorder import STATE, Recorder
from tdlib.train.schedule import Schedule
from tdlib.train.scoring import domain_probe
from tdlib.train.stages import stage_before

Progress = Callable[[Settings, int, int], None]
_NAN_CHECK_STEPS = 200
_CUDNN_STEPS = 10_000
"""cuDNN takes seconds to time its algorithms, which only a run of this length wins back."""


def train(settings: Settings, dataset: Dataset, out: str | Path, progress: Progress | None = None) -> Run:
    """Train into the run's own folder within `out`. A finished run is left alone; a broken one resumes.

    One whose files are damaged trains again. A method's earlier stages are runs beside it in `out`.
    `progress` is called after each step, with the run's settings, the step and the number of steps.
    """
    if settings.probe and not dataset.store and settings.store != "never":
        dataset = replace(dataset, store=Path(out) / "store")
    seen = seen_by(settings, dataset)
    run = Run(Path(out) / settings.run_name(seen.fingerprint))
    run.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(run.folder / ".run.lock"):
        if run.corruption:
            _forget(run)
        if not run.finished:
            earlier = _stage(*before, out, progress) if (before := stage_before(settings, dataset)) else None
            with _threads_of(run):
                _fit(Trainer(settings, seen, earlier), run, progress)
        (run.folder / STATE).unlink(missing_ok=True)
    return run


def _stage(settings: Settings, dataset: Dataset, out: str | Path, progress: Progress | None) -> Run:
    """If its weights were deleted to save room, it trains again."""
    if not (run := train(settings, dataset, out, progress)).init_checkpoint.exists():
        _forget(run)
        return train(settings, dataset, out, progress)
    return run


def _forget(run: Run) -> None:
    for path in (run.about_path, run.log_path, run.folder / STATE):
        path.unlink(missing_ok=True)


class Trainer:
    """A run's model and optimiser, and its step. Nothing in a step waits for the device."""

    def __init__(self, settings: Settings, dataset: Dataset, earlier: Run | None = None) -> None:
        self.settings, self.earlier, method = settings, earlier, settings.spec
        self.device = devices.choose_device(settings.device)
        self.precision = devices.choose_precision(settings.precision, self.device)
        self.schedule = Schedule(settings, len(dataset.rows("train")))
        self.sample = getattr(samplers, method.sampler)(dataset, settings, self.schedule)
        torch.backends.cudnn.benchmark = self.schedule.steps >= _CUDNN_STEPS

        self.batches = (
            FeatureBatches(settings, dataset, self.device, self.precision)
            if settings.probe
            else Batches(settings, dataset, self.device)
        )

        before = self._model(load_file(earlier.init_checkpoint)) if earlier else None
        self.feed = self.make_feed(before)
        torch.manual_seed(settings.seed)
        model = before or self._model()
        if method.pretrain_stage == "pretraining":  # All seeds share that stage, and each has its own head.
            model.head.reset_parameters()
        borrowed = any(part.source and not part.augmentation for part in method.parts)
        kind: Any = (
            CustomObjective if borrowed else resolve_name(f"tdlib.train.objectives.{method.objective}")
        )
        self.objective: Erm = kind(model, settings, dataset.training_domains.max() + 1, self.schedule.warmup)
        self.objective.to(self.device, memory_format=layout_for(self.device))
        if settings.compile:
            model.featurizer.compile()

        groups = self.objective.parameter_groups()
        self.rates = [group["lr"] for group in groups]
        self.optimizer = _optimizer(settings, groups, fused=self.device.type != "mps")
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == "float16")
        if self.scaler.is_enabled() and settings.optimizer == "sgd" and settings.momentum:
            # If the scaler skips the first step, fused SGD keeps unwritten memory as its momentum.
            for weight in (weight for group in groups for weight in group["params"]):
                self.optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)

    def make_feed(self, before: Model | None) -> feeds.Feed:
        return getattr(feeds, self.settings.spec.feed)(self.batches, before, self.precision)

    def _model(self, weights: dict[str, torch.Tensor] | None = None) -> Model:
        settings, dataset = self.settings, self.batches.dataset
        model: Model
        if settings.probe:
            (training,) = self.batches.for_scoring(dataset.rows("train"))
            adapts = "featurizer.0.weight" in weights if weights else settings.spec.adapter
            model = ProbeHead(training.cpu(), len(dataset.classes), adapts)
        else:
            pretrained = settings.pretrained
            model = Classifier(
                settings.model, pretrained, dataset.size, len(dataset.classes), settings.spec.n_inputs
            )
            model.freeze(settings.frozen if pretrained else 0)
        if weights:
            model.load_state_dict(weights)
        return model

    def batches_for(self, steps: range) -> Iterator[Batch]:
        return self.batches.ahead(lambda step: self.feed(self.sample(step), step), steps)

    def step(self, batch: Batch, step: int) -> torch.Tensor:
        devices.seed(self.device, int(np.random.default_rng([self.settings.seed, 4, step]).integers(2**62)))
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * self.schedule.rate(step)
        with devices.autocast(self.device, self.precision):
            loss = self.objective.loss(batch, step)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.objective.after_step(step)
        return loss.detach()


def _optimizer(settings: Settings, groups: list[dict[str, Any]], fused: bool) -> torch.optim.Optimizer:
    kinds: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "adam": partial(torch.optim.Adam, fused=fused),
        "adamw": partial(torch.optim.AdamW, fused=fused),
        "amsgrad": partial(torch.optim.Adam, fused=fused, amsgrad=True),
        "sgd": partial(torch.optim.SGD, fused=fused, momentum=settings.momentum),
        "larc": partial(Larc, momentum=settings.momentum),
    }
    return kinds[settings.optimizer](groups, weight_decay=settings.weight_decay)


def _fit(trainer: Trainer, run: Run, progress: Progress | None) -> None:
    settings, dataset = trainer.settings, trainer.batches.dataset
    objective, schedule = trainer.objective, trainer.schedule
    recorder = Recorder(run, trainer.batches, schedule, trainer.precision, trainer.earlier)
    parts = {"objective": objective, "optimizer": trainer.optimizer, "scaler": trainer.scaler}
    done = recorder.resume(parts)

    for stop in (step for step in schedule.evaluations if step > done):
        objective.train()
        steps, total = range(done + 1, stop + 1), torch.zeros((), device=trainer.device)
        for step, batch in zip(steps, trainer.batches_for(steps), strict=True):
            total += trainer.step(batch, step)
            if (step == stop or step % _NAN_CHECK_STEPS == 0) and not total.isfinite():
                raise recorder.diverged(step)
            if progress:
                progress(settings, step, schedule.steps)
        recorder.evaluate(stop, objective.scored_model(stop), total.item() / len(steps), parts)
        done = stop

    if dataset.scored_splits and "domain_probe" in settings.spec.tuned_by.values():
        recorder.finish(domain_probe=domain_probe(objective.model, trainer.batches, trainer.precision))
    else:
        recorder.finish()


@contextmanager
def _threads_of(run: Run) -> Iterator[None]:
    """Go on with as many threads as the run began with, since their number changes the rounding of sums."""
    usual = torch.get_num_threads()
    torch.set_num_threads(run.about["threads"] if run.about_path.exists() else usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
