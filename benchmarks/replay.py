"""Time the small network's steps on a CUDA card, with and without `tdlib.train.replay`."""

import time

import torch

from tdlib import devices
from tdlib.run import prepare
from tdlib.settings import make_settings
from tdlib.train.loop import Trainer

STEPS = range(1, 501)


def milliseconds_a_step(trainer: Trainer) -> float:
    start = time.perf_counter()
    for step, batch in zip(STEPS, trainer.batches_for(STEPS), strict=True):
        trainer.step(batch, step)
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / len(STEPS)


if __name__ == "__main__":
    print(
        f"{devices.describe(devices.choose_device('cuda'))}: ERM on sim-hospitals, 48 pixels, batches of 64"
    )
    for workers in (4, 0):
        given = {"dataset": "sim-hospitals", "size": 48, "batch_size": 64, "steps": len(STEPS)}
        trainer = Trainer(
            prepare(make_settings(given | {"method": "erm", "device": "cuda", "workers": workers}))
        )
        for name, backward in {"plain": trainer.backward.backward, "replayed": trainer.backward}.items():
            trainer.backward = backward
            best = min(milliseconds_a_step(trainer) for _ in range(2))
            print(f"workers={workers}, {name}: {best:.2f} ms a step")
