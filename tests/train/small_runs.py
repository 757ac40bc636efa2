"""Slices of the simulators, and runs on them that take a fraction of a second."""

from dataclasses import replace
from functools import cache

from tdlib.data import load_dataset
from tdlib.data.sources import SOURCES
from tdlib.methods import METHODS
from tdlib.run import prepare
from tdlib.settings import make_settings
from tdlib.train import train
from tdlib.train.loop import Trainer

SIMULATORS = ["sim-cameras", "sim-hospitals", "sim-land"]
SUITED = [
    (method, name) for method in METHODS for name in SIMULATORS if METHODS[method].suits(SOURCES[name].kind)
]
EACH_ONCE = list(dict(reversed(SUITED)).items())[::-1]
EACH_STAGE = [*EACH_ONCE, ("pretraining", "sim-hospitals")]


@cache
def small(name, splits=("val", "test")):
    """Twelve training images from each of three domains, and ten images from each other split."""
    dataset = load_dataset(name, size=(32, 16))
    table = dataset.table
    training = table[table.split == "train"]
    training = training[training.domain.isin(training.domain.unique()[:3])].groupby("domain").head(12)
    scored = table[table.split.isin(splits)].groupby("split").head(10)
    table = table.loc[training.index.union(scored.index)].reset_index(drop=True)
    if found := dataset.read_unlabelled and dataset.read_unlabelled():
        dataset = replace(dataset, read_unlabelled=lambda: found._replace(table=found.table.head(20)))
    return replace(dataset, table=table)


def settings_for(method, name="sim-cameras", **changes):
    usual = {"steps": 10, "batch_size": 8, "device": "cpu", "precision": "float32"}
    hparams = {"domains_per_batch": 2, "inner_steps": 3, "meta_lr": 0.5, "p": 1}
    hparams = {
        key: value for key, value in hparams.items() if METHODS[method].parameters.get(key) is not None
    }
    return make_settings({"dataset": name, "method": method} | usual | hparams | changes)


def run(out, method="erm", name="sim-cameras", **changes):
    return train(settings_for(method, name, **changes), small(name), out)


def trainer_for(method, name="sim-cameras", **changes):
    """The method `pretraining` is SwAV's first stage."""
    first = method == "pretraining"
    prepared = prepare(settings_for("swav" if first else method, name, **changes), small(name))
    return Trainer(prepared.earlier if first else prepared)


def losses(trainer, count):
    steps = range(1, count + 1)
    return [trainer.step(batch, step) for step, batch in zip(steps, trainer.batches_for(steps), strict=True)]


def files(run):
    """The bytes of every file in a run's folder."""
    paths = [path for path in run.folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {str(path.relative_to(run.folder)): path.read_bytes() for path in paths}
