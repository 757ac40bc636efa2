"""The one training loop."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from safetensors.torch import load_file

from tdlib import devices, usercode
from tdlib.backbones import SMALL_CNN
from tdlib.methods import Method
from tdlib.record import Run
from tdlib.run import Data, Prepared, prepare
from tdlib.settings import Settings
from tdlib.tensors import layout_for
from tdlib.train import collate, samplers
from tdlib.train.batches import Batch, Batches
from tdlib.train.larc import Larc
from tdlib.train.models import Classifier, Model, ProbeHead
from tdlib.train.objectives.custom import CustomObjective
from tdlib.train.objectives.erm import Erm
from tdlib.train.probe import FeatureBatches
from tdlib.train.recorder import STATE, Recorder, set_aside
from tdlib.train.replay import Replay
from tdlib.train.schedule import Schedule
from tdlib.train.scoring import domain_classifier

Progress = Callable[[Settings, int, int], None]
_NAN_CHECK_STEPS = 200
_CUDNN_STEPS = 10_000
"""cuDNN times its algorithms only for a large network's long run, as that has a cost. It is a guess."""


def train(
    settings: Settings,
    dataset: Data,
    out: str | Path,
    progress: Progress | None = None,
    *,
    augmentation: Any = None,
    objective: Any = None,
) -> Run:
    """Train into the run's own folder within `out`. A finished run is left alone; a broken one resumes.

    `augmentation` and `objective` take the place of the method's own. Its earlier stages are runs beside it.
    `progress` is called after each step, with the run's settings, the step and the number of steps.
    """
    out = Path(out).expanduser()
    store = getattr(dataset, "store", None) or (out / "store" if settings.probe else None)
    run = _train(prepare(settings, dataset, augmentation, objective, store=store), out, progress)
    with FileLock(run.folder / ".run.lock"):
        run.keep_rule()
    return run


def _train(prepared: Prepared, out: Path, progress: Progress | None) -> Run:
    devices.choose_device(prepared.settings.device)
    (run := prepared.run(out)).folder.mkdir(parents=True, exist_ok=True)
    with FileLock(run.folder / ".run.lock"):
        if damage := run.corruption:
            print(f"{damage} The run trains again. What it held is in {set_aside(run)}.", file=sys.stderr)
        if not run.finished:
            earlier = _train_stage(prepared.earlier, out, progress) if prepared.earlier else None
            with _threads_of(run):
                _fit(Trainer(prepared, earlier), run, progress)
        (run.folder / STATE).unlink(missing_ok=True)
    return run


def _train_stage(stage: Prepared, out: Path, progress: Progress | None) -> Run:
    """If its weights were deleted to save room, it trains again elsewhere, and its record stays."""
    run = _train(stage, out, progress)
    return run if run.init_checkpoint.exists() else _train_stage(stage, out / "retrained", progress)


class Trainer:
    """A run's model and optimiser, and its step. Nothing in a step waits for the device."""

    def __init__(self, prepared: Prepared, earlier: Run | None = None) -> None:
        self.prepared, self.earlier = prepared, earlier
        self.settings = settings = prepared.settings
        dataset, method = prepared.dataset, settings.spec
        self.device, self.precision = devices.choose_device(settings.device), settings.precision
        self.schedule = Schedule(settings, len(dataset.rows("train")))
        self.sample = getattr(samplers, method.sampler)(dataset, settings, self.schedule)
        small = settings.model == SMALL_CNN
        torch.backends.cudnn.benchmark = self.schedule.steps >= _CUDNN_STEPS and not small

        self.batches = (
            FeatureBatches(settings, dataset, self.device, self.precision)
            if settings.probe
            else Batches(settings, dataset, self.device)
        )
        if prepared.augmentation is not None and not settings.definition:
            self.batches.augmentation = prepared.augmentation

        before = self._model(load_file(earlier.init_checkpoint)) if earlier else None
        self.collate = self.make_collate(before)
        torch.manual_seed(settings.seed)
        model = before or self._model()
        if method.pretrain_stage == "pretraining":  # All seeds share that stage, and each has its own head.
            model.head.reset_parameters()
        domains = dataset.training_domains.max() + 1
        self.objective = _objective_class(method)(model, settings, domains, self.schedule.warmup)
        self.objective.to(self.device).to(memory_format=layout_for(self.device))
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
        # A graph skips Python, so it suits only the network and the objectives that we know.
        known = small and not method.custom_objective
        plain = partial(_backward, self.objective, self.optimizer, self.scaler, self.precision)
        self.backward = Replay(plain, self.schedule.warmup) if known and self.device.type == "cuda" else plain
        self.blocks = self.batches.in_blocks(self.sample)  # After the seed, as it builds an augmentation.

    def make_collate(self, before: Model | None) -> collate.Collate:
        return getattr(collate, self.settings.spec.collate)(self.batches, before, self.precision)

    def _model(self, weights: dict[str, torch.Tensor] | None = None) -> Model:
        settings, dataset = self.settings, self.batches.dataset
        model: Model
        if settings.probe:
            (training,) = self.batches.for_scoring(dataset.rows("train"))
            adapter = "featurizer.0.weight" in weights if weights else settings.spec.adapter
            model = ProbeHead(training.cpu(), len(dataset.classes), adapter)
        else:
            size, classes, inputs = dataset.size, len(dataset.classes), settings.spec.n_inputs
            model = Classifier(settings.model, settings.pretrained, size, classes, inputs, **settings.built)
            model.freeze(settings.frozen)
        if weights:
            model.load_state_dict(weights)
        return model

    def batches_for(self, steps: range) -> Iterator[Batch]:
        return self.batches.ahead(self.blocks or (lambda step: self.collate(self.sample(step), step)), steps)

    def step(self, batch: Batch, step: int) -> torch.Tensor:
        devices.seed(self.device, int(np.random.default_rng([self.settings.seed, 4, step]).integers(2**62)))
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * self.schedule.rate(step)
        loss = self.backward(batch, step)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.objective.after_step(step)
        return loss


def _backward(
    objective: Erm,
    optimizer: torch.optim.Optimizer,
    scaler: torch.GradScaler,
    precision: str,
    batch: Batch,
    step: int,
) -> torch.Tensor:
    """The loss. Its gradients replace the last step's."""
    with devices.autocast(batch.images.device, precision):
        loss = objective.loss(batch, step)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    return loss.detach()


def _objective_class(method: Method) -> type[Erm]:
    """A user's subclass of `Erm` is built as ours are. Any other objective of theirs is wrapped in one."""
    if part := method.custom_objective:
        theirs = usercode.load(part.objective, part.source)
        return theirs if isinstance(theirs, type) and issubclass(theirs, Erm) else CustomObjective
    return resolve_name(f"tdlib.train.objectives.{method.objective}")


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
    recorder = Recorder(run, trainer.batches, schedule)
    if not run.metadata_path.exists():
        recorder.begin(trainer.prepared, trainer.earlier, trainer.collate(trainer.sample(1), 1).cost)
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
        recorder.finish(domain_probe=domain_classifier(objective.model, trainer.batches, trainer.precision))
    else:
        recorder.finish()


@contextmanager
def _threads_of(run: Run) -> Iterator[None]:
    """Go on with as many threads as the run began with, since their number changes the rounding of sums."""
    usual = torch.get_num_threads()
    torch.set_num_threads(run.metadata["threads"] if run.metadata_path.exists() else usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
