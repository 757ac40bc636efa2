"""Set the runs that a study has trained again, on other hardware, beside their records.

    python scripts/retrained.py outputs/unfinished/real-cells

A teacher trains again wherever its student does, and the study keeps the teacher's first scores. This adds
the last step's scores of both to benchmarks/results/STUDY-retrained.csv. Rows that are there already stay.
"""

import argparse
from pathlib import Path

import pandas as pd

from tdlib.files import write_table
from tdlib.folder import StudyFolder

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results"
_KEY = ["run", "split", "metric"]


def pairs(folder: StudyFolder) -> pd.DataFrame:
    """A row for each score, in the dataset's metric, of a run whose record is from another device."""
    runs = folder.read_record("runs").query("finished").drop_duplicates("run")
    recorded = folder.read_record("curves").merge(runs[["run", "device"]])
    here = [
        run.log[(run.log.step == about["steps"]) & (run.log.metric == about["data"]["metric"])].assign(
            run=row.run, device=about["device"]
        )
        for row, run in folder.finished()
        for about in [run.metadata]
    ]
    if not here:
        raise SystemExit(f"{folder.path} has records, but no finished run to set beside them.")
    both = recorded.merge(pd.concat(here).round(6), on=[*_KEY, "step"], suffixes=("", "_again"))
    return both[both.device != both.device_again][[*_KEY, "device", "value", "device_again", "value_again"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = StudyFolder(parser.parse_args().folder)
    path = RESULTS / f"{folder.path.resolve().name}-retrained.csv"
    table = pd.concat([*([pd.read_csv(path)] if path.exists() else []), pairs(folder)]).drop_duplicates(_KEY)
    write_table(path, table)
    points = 100 * (table.value_again - table.value)
    print(points.groupby(table.split).agg(["size", "mean", "std", "min", "max"]).round(1))


if __name__ == "__main__":
    main()
