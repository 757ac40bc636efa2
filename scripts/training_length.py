"""Choose a study's length of training on validation: train some of its methods for several lengths.

    python scripts/training_length.py real-cells 500 1000 2000 --data DIR

It trains the first fold with the study's untuned settings. After each run it adds a row, with no test score,
to outputs/published/lengths/STUDY.csv. Rows that are there already are not trained again.
`lengths.py` says which length is enough.
"""

import argparse
from contextlib import closing
from itertools import chain, product
from pathlib import Path

import pandas as pd
from lengths import LENGTHS, SEEDS, enough, summary

from tdlib.files import write_table
from tdlib.study.execution import build_stores, outcomes, say
from tdlib.study.jobs import Queue
from tdlib.study.params import Config, read_study
from tdlib.study.plan import Plan, Task

SCRATCH = Path(__file__).parents[1] / "outputs" / "lengths"


def of_length(plan: Plan, config: Config, length: int, seed: int) -> Task:
    """A length is in the study's own unit, steps or epochs. A decay by epoch still ends where it did."""
    usual = config.settings()
    by_epochs = usual.epochs and {"epochs": length, "lr_decay": usual.lr_decay ** (usual.epochs / length)}
    # No study's rule picks a checkpoint within an epoch, and scoring those can take longer than training.
    return plan.task(config, "run", seed=seed, validate_every=None, **by_epochs or {"steps": length})


def record(plan: Plan, lengths: list[int], seeds: int, path: Path, jobs: int = 1) -> None:
    """Train what the table at `path` lacks, and add each run's row as it ends."""
    firsts = {config.key[1]: config for config in reversed(plan.study.configs) if config.wanted}
    rows = list(pd.read_csv(path).itertuples(index=False, name=None)) if path.exists() else []
    left = {}
    for length, seed, method in product(lengths, range(seeds), firsts):
        if (key := (method, length, seed)) not in [row[:3] for row in rows]:
            task = of_length(plan, firsts[method], length, seed)
            left[task.name] = key, task
    if not (tasks := [task for _, task in left.values()]):
        return
    build_stores(tasks, plan)
    with closing(outcomes(Queue(tasks), plan, jobs)) as endings:
        for name, failure in chain.from_iterable(endings):
            if failure:
                say(f"{name} FAILED: {failure}")
                continue
            key, task = left.pop(name)
            scores = task.run.scores().set_index(["split", "metric"]).value
            rows.append((*key, scores["val", task.prepared.dataset.metric]))
            write_table(path, pd.DataFrame(rows, columns=["method", "length", "seed", "val"]))
    if left:
        raise SystemExit(f"Failed: {', '.join(left)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("lengths", nargs="+", type=int)
    parser.add_argument("--methods", default="erm,randaugment")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="How many runs train at once.")
    given = parser.parse_args()
    study = read_study(given.study, given.methods, given.seeds)
    plan, path = Plan(study, SCRATCH / study.name, given.data), LENGTHS / f"{study.name}.csv"
    plan.require_data()
    record(plan, given.lengths, given.seeds, path, given.jobs)
    table = summary(pd.read_csv(path))
    print(table.round(1), f"Enough: {enough(table) or 'none of these'}.", sep="\n")


if __name__ == "__main__":
    main()
