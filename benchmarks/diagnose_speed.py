"""Time `tdlib diagnose` on many small generated JPEG files, from a cold start to the finished page."""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests" / "diagnose"))
from shifted import picture

DOMAINS, CLASSES, SIDE = 15, 10, 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    count, rng = parser.parse_args().images, np.random.default_rng(0)
    table = pd.DataFrame({"label": rng.integers(CLASSES, size=count), "domain": np.arange(count) % DOMAINS})
    table["path"] = [f"{number}.jpg" for number in range(count)]
    with TemporaryDirectory() as folder:
        for label, domain, path in table.itertuples(index=False):
            Image.fromarray(picture(label / 3, domain, rng, SIDE)).save(Path(folder, path))
        table.to_csv(Path(folder, "photos.csv"), index=False)
        command, start = [sys.executable, "-m", "tdlib", "diagnose", "photos.csv"], time.perf_counter()
        cold = os.environ | {"XDG_CACHE_HOME": str(Path(folder, "cache"))}
        subprocess.run(command, cwd=folder, env=cold, check=True, capture_output=True)
        clock, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{count:,} files of {SIDE}×{SIDE} pixels: {CLASSES} classes, {DOMAINS} domains, no split column.")
    print(f"CPU time: {used.ru_utime + used.ru_stime:.0f} s. Memory: {used.ru_maxrss / 2**20:.1f} GiB.")
    print(f"By the clock: {clock:.0f} s, at a load of {os.getloadavg()[0]:.0f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
