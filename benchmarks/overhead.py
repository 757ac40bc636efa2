"""Where a study's CPU time goes, beside the time that importing torch, timm and seaborn takes.

    python benchmarks/overhead.py [ARGUMENTS OF `tdlib replicate`]

With no arguments, the study is one run of ten steps, with its report. Run it on an idle machine. Training and
scoring is the time of each notebook's training cell, by papermill's clock, and each job gets one thread. The
total is the CPU time of the command and all that it starts.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import nbformat
import psutil

SHORT = ["quick", "--methods", "stain_jitter", "--seeds", "1", "--set", "steps=10"]
IMPORTS = "import torch, timm, seaborn"


def cpu_seconds(*arguments: str) -> tuple[float, float]:
    """Those of a Python process itself, and those of everything that it starts."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    below = {}
    while process.status() != psutil.STATUS_ZOMBIE:  # Its times can still be read until it is waited for.
        with suppress(psutil.Error):
            below |= {child.pid: sum(child.cpu_times()[:4]) for child in process.children()}
        time.sleep(0.1)
    times = process.cpu_times()
    if process.wait():
        sys.exit(f"python {' '.join(arguments)} failed.")
    return times.user + times.system, max(sum(below.values()), times.children_user + times.children_system)


def main() -> None:
    imports = median(sum(cpu_seconds("-c", IMPORTS)) for _ in range(3))
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        study = [*(sys.argv[1:] or SHORT), "--out", out, "--jobs", str(os.cpu_count())]
        command, kernels = cpu_seconds("-m", "tdlib", "replicate", *study)
        clock = time.perf_counter() - start
        cells = [
            cell for path in Path(out).glob("runs/*/notebook.ipynb") for cell in nbformat.read(path, 4).cells
        ]
    times = [cell.metadata.papermill.duration for cell in cells if "train" in cell.metadata.tags]
    total, training = command + kernels, sum(times)
    print(f"{len(times)} runs in {clock:.0f} s by the clock, and {total:.1f} CPU-seconds:")
    parts = {
        "training and scoring": training,
        "kernels besides": kernels - training,
        "the command itself": command,
    }
    for name, seconds in parts.items():
        print(f"{seconds:7.1f}  {seconds / total:4.0%}  {name}")
    print(f"That is {total / imports:.2f} times the {imports:.1f} CPU-seconds of `{IMPORTS}`.")


if __name__ == "__main__":
    main()
