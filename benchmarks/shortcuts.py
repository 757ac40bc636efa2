"""What each shortcut of `tdlib/tensors.py` saves against the plain line, and what the warm kernel saves.

Each side has one thread, and is timed by CPU time in alternating rounds.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from unittest.mock import patch

import numpy as np
import torch

from tdlib import tensors
from tdlib.augment import StainJitter
from tdlib.table import Table

IMPORTS = "import tdlib.course, ipykernel.kernelapp, ipywidgets, timm, torch._dynamo"


def milliseconds(*sides: Callable[[], object], rounds: int = 9) -> list[float]:
    taken: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, times in zip(sides, taken, strict=True):
            start = time.process_time()
            side()
            times.append(time.process_time() - start)
    return [1000 * median(times) for times in taken]


def measure(count: int, side: int) -> dict[str, list[float]]:
    images = torch.from_numpy(
        np.random.default_rng(0).integers(256, size=(count, 3, side, side), dtype=np.uint8)
    )
    scale, jitter = torch.rand(3, 1, 1), StainJitter(0.1)
    piece = images[: tensors.piece_size(images)].float()

    def all_at_once() -> None:
        with patch.object(tensors, "_CACHE_PIXELS", 2**40):
            jitter(images)

    return {
        "each_piece, in stain jitter": milliseconds(all_at_once, lambda: jitter(images)),
        "to_bytes, on one piece": milliseconds(
            lambda: piece.round_().byte(), lambda: tensors.to_bytes(piece)
        ),
        "scaled": milliseconds(
            lambda: images.to(torch.float32, memory_format=torch.channels_last).mul_(scale).add_(scale),
            lambda: tensors.scaled(images, scale, scale),
        ),
    }


def main() -> None:
    torch.set_num_threads(1)
    cells = [
        [name, f"{count} of {side} px", f"{plain:.2f}", f"{ours:.2f}", f"{plain / ours:.1f}"]
        for count, side in ((168, 96), (24, 448))
        for name, (plain, ours) in measure(count, side).items()
    ]
    print(Table("", "", ["Shortcut", "Batch", "Plain, ms", "Ours, ms", "Ratio"], cells).text())
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"A forked kernel is spared imports of {used.ru_utime + used.ru_stime:.1f} CPU-seconds.")


if __name__ == "__main__":
    main()
