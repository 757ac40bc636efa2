"""Run each of the papers' four studies from end to end, with its own model, weights and image size.

The data is the tests' tiny generated copy of each official layout, so the scores mean nothing. Every method
trains for two steps of a small batch, and then the study is reported and exported.

    python benchmarks/paper_studies.py FOLDER [STUDY...]
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd

from tdlib.folder import StudyFolder

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import wilds_layouts

BRIEFLY = ["--seeds", "1", "--jobs", "1", "--set", "steps=2", "--set", "evaluations=1"]
CHANGES = {
    "paper-camelyon17": ["batch_size=8"],
    "baselines-fmow": ["batch_size=4", "domains_per_batch=2"],
    "baselines-iwildcam": ["batch_size=4"],
    "paper-iwildcam": ["batch_size=4", "trials=1"],
}


def generate(data: Path) -> None:
    wilds_layouts.camelyon17(data)
    wilds_layouts.fmow(data)
    table = pd.read_csv(path := wilds_layouts.iwildcam(data) / "metadata.csv", index_col=0)
    few = (table.split == "train") | (table.groupby("split").cumcount() < 3)  # Scoring at 448 px is slow.
    table[few].reset_index(drop=True).to_csv(path)


def tdlib(*arguments: str | Path) -> str:
    command = [sys.executable, "-c", "from tdlib.cli import main; main()", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run(study: str, folder: Path) -> None:
    options = [*BRIEFLY, *(word for change in CHANGES[study] for word in ("--set", change))]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    tdlib("replicate", study, "--data", folder / "data", "--out", out := folder / study, *options)
    exported = tdlib("export", out).splitlines()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    rows = [
        {"method": row.method, "variant": row.variant, "notebook": run.notebook_path.exists()}
        | {name: run.metadata["settings"][name] for name in ("model", "pretrained", "size", "batch_size")}
        | {name: run.metadata[name] for name in ("steps", "precision", "device")}
        for row, run in StudyFolder(out).finished()
    ]
    print("tdlib replicate", study, *options)
    print(pd.DataFrame(rows).to_string(index=False))
    trials = len(StudyFolder(out).trials)
    print(f"{trials} trials, {len(exported)} leaderboard files, {seconds:.0f} CPU-seconds.\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the data and the studies go")
    parser.add_argument("studies", nargs="*", default=list(CHANGES), help="by default, all four")
    options = parser.parse_args()
    if not (options.folder / "data").exists():
        generate(options.folder / "data")
    for study in options.studies:
        run(study, options.folder)


if __name__ == "__main__":
    main()
