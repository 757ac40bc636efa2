"""What share of a study's CPU time is spent outside training and scoring.

    python benchmarks/overhead.py [ARGUMENTS OF `tdlib replicate`]

Run it on an idle machine. Training and scoring is the time of each notebook's training cell, by papermill's
clock, and each job gets one thread. The total is the CPU time of the command and all that it starts.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import psutil


def run(arguments: list[str]) -> tuple[float, float]:
    """The CPU seconds of the command itself, and of the kernels with the process that forks them."""
    command = psutil.Popen(
        [sys.executable, "-m", "tdlib", "replicate", *arguments], stdout=subprocess.DEVNULL
    )
    own, below = 0.0, {}
    while command.poll() is None:
        with suppress(psutil.Error):
            own = sum(command.cpu_times()[:2])
            below |= {child.pid: sum(child.cpu_times()[:4]) for child in command.children()}
        time.sleep(0.2)
    if command.returncode:
        sys.exit("The study failed.")
    return own, sum(below.values())


def main() -> None:
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        own, kernels = run([*sys.argv[1:], "--out", out, "--jobs", str(os.cpu_count())])
        clock = time.perf_counter() - start
        cells = [
            cell for path in Path(out).glob("runs/*/notebook.ipynb") for cell in nbformat.read(path, 4).cells
        ]
    times = [cell.metadata.papermill.duration for cell in cells if "train" in cell.metadata.tags]
    total, training = own + kernels, sum(times)
    print(f"{len(times)} runs in {clock:.0f} s by the clock, and {total:.0f} CPU-seconds:")
    parts = {
        "training and scoring": training,
        "kernels besides": kernels - training,
        "the command itself": own,
    }
    for name, seconds in parts.items():
        print(f"{seconds:7.0f}  {seconds / total:4.0%}  {name}")


if __name__ == "__main__":
    main()
