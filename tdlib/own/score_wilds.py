"""Scoring the predictions that WILDS's own scripts save, and making a study's records of them."""

from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from tdlib import metrics
from tdlib.codehash import digest
from tdlib.data.dataset import Dataset
from tdlib.data.wilds.predictions import Saved
from tdlib.errors import InputError, match_name, some
from tdlib.folder import RunRow, StudyFolder
from tdlib.own.compare import Scored, compare
from tdlib.own.names import printable

VARIANT = "from files"


def score_saved(given: dict[Path, list[Saved]], data: Path, metric: str | None, out: Path | None) -> Scored:
    """Each path is one method, with its seeds. Only the dataset's metadata is read."""
    for path in (path for path, files in given.items() if not files):
        raise InputError(f"{path} has no file named like fmow_split:test_seed:0_epoch:best_pred.csv.")
    if len(names := sorted({each.dataset for files in given.values() for each in files})) > 1:
        raise InputError(f"These predictions are for {some(names)}. Score one dataset at a time.")
    dataset: Dataset = resolve_name(f"tdlib.data.wilds.{names[0]}:read")(data.expanduser(), images=False)
    metric = match_name("metric", metric or dataset.metric, set(dataset.metrics) - {"auroc"})
    counts = {
        path: pd.concat(each.counts(dataset).assign(split=each.split, seed=each.seed) for each in files)
        for path, files in given.items()
    }
    shared = [split for split in dataset.scored_splits if all(split in set(n.split) for n in counts.values())]
    if not shared:
        raise InputError("These predictions share no split. For a method's several files, give their folder.")
    entries = compare(metric, {str(path): n[n.split == shared[-1]] for path, n in counts.items()})
    for entry, files, table in zip(entries, given.values(), counts.values(), strict=True):
        scores = _scores(table, metric).groupby("split").value.mean()
        epochs = some(sorted({each.epoch for each in files}))
        entry |= {"dataset": dataset.name, "split": shared[-1], "by_split": scores.to_dict(), "warnings": []}
        entry["columns"] = [printable(f"{entry['file']}: {shared[-1]}, epoch {epochs}."), dataset.credit]
    if out:
        _write_records(StudyFolder(out), dataset, counts)
    return Scored(entries)


def _scores(counts: pd.DataFrame, *names: str) -> pd.DataFrame:
    """`seed, split, metric, value`."""
    parts = counts.groupby(["seed", "split"])
    rows = [(*key, metric, metrics.score(metric, part)) for key, part in parts for metric in names]
    return pd.DataFrame(rows, columns=["seed", "split", "metric", "value"])


def _write_records(folder: StudyFolder, dataset: Dataset, counts: dict[Path, pd.DataFrame]) -> None:
    """A study without run folders. A folder that is named for a built-in method counts as that method."""
    from tdlib.report.records import tabulate  # The report's imports take seconds.

    if any(folder.path.glob("*")) and not folder.about_if_any.get("from_files"):
        raise InputError(f"{folder.path} is not empty. Give --out a new folder.")
    rows, parts, methods = [], [], [path.resolve().name for path in counts]
    if len(set(methods)) < len(methods):
        raise InputError("A folder's name is its method's in the report, so give each folder its own name.")
    for method, (path, table) in zip(methods, counts.items(), strict=True):
        for seed, n in table.groupby("seed"):
            if "test" not in set(n.split):
                raise InputError(f"A report needs predictions on test, and {path} has none for seed {seed}.")
            run = f"{dataset.name}-files-seed{seed}-{digest([method, n.values.tolist()])[:10]}"
            rows.append(row := RunRow(run, dataset.name, method, VARIANT, int(seed), 0, 1, "as given"))
            scores = _scores(n, *dataset.metrics[:-1]).assign(**row._asdict(), step=0)
            parts.append(
                {
                    "results": scores.assign(selected_by=row.select, primary=True, evidence=dataset.evidence),
                    "curves": scores.assign(epoch=0, epoch_end=False),
                    "confusion": n.assign(run=run, step=0),
                    "runs": pd.DataFrame([{"run": run, "finished": True}]),
                }
            )
    census = dataset.table.assign(dataset=dataset.name, fold=0)
    sizes = census.groupby(["dataset", "fold", "split", "domain", "label"]).size()
    about = {
        "title": "Predictions from files",
        "about": "These were scored from files that WILDS's own scripts saved. tdlib trained none of them.",
        "datasets": {dataset.name: dataset.facts},
    }
    folder.write(rows, **about, methods={}, line=None, from_files=True)
    folder.write_record("census", sizes.reset_index(name="n"))
    for name, table in tabulate(rows, [], *parts).items():
        folder.write_record(name, table)
