"""A WILDS study's predictions, as the files that the leaderboard takes."""

import hashlib
import io
import re
import sys
from math import isclose
from pathlib import Path
from zipfile import ZipFile

from tdlib.data.wilds import mirror
from tdlib.errors import InputError, some
from tdlib.folder import DEFAULT_VARIANT, RunRow, StudyFolder
from tdlib.record import Run


def export(folder: Path) -> list[Path]:
    """Write `leaderboard/<method>/` anew from the finished WILDS runs. If one is refused, write nothing."""
    study = StudyFolder(folder)
    if not (finished := study.finished()):
        raise InputError(f"{folder} has no finished run to export.")
    runs = [(entry, run) for entry, run in finished if run.metadata["data"]["evidence"] == "wilds"]
    if not runs:
        datasets = some(sorted({entry.dataset for entry, _ in finished}))
        raise InputError(f"Only runs on WILDS can go to its leaderboard, and {folder} has run on {datasets}.")

    files: dict[Path, str | bytes] = {}
    for entry, run in runs:
        for split, lines in _labels(entry, run).items():
            name = f"{entry.dataset}_split:{split}_seed:{entry.seed}_epoch:best_pred.csv"
            if (path := folder / "leaderboard" / _folder_name(entry)) / name in files:
                raise InputError(f"{entry.run} has the method, variant and seed of another run in {folder}.")
            files[path / name] = lines
    if sys.platform == "win32":  # The leaderboard's names hold colons, which a file's name there cannot.
        with ZipFile(archive := io.BytesIO(), "w") as packed:
            for path, lines in files.items():
                packed.writestr(f"{path.parent.name}/{path.name}", lines)
        files = {folder / "leaderboard.zip": archive.getvalue()}
    written = _write(study, files)
    exported = {entry for entry, _ in runs}
    if left := [entry.run for entry in study.entries if entry not in exported]:
        print(f"Left out, as unfinished, failed or not on WILDS: {some(left)}.", file=sys.stderr)
    return written


def _write(study: StudyFolder, files: dict[Path, str | bytes]) -> list[Path]:
    """Files of runs that no longer count go, if they are ours and every run can still be exported."""
    ledger = study.ledger
    ledger.check(files)
    runs_are_there = all(study.run(row.run).metadata_path.exists() for row in study.entries)
    stale = sorted(set(study.path.glob("leaderboard/*/*_epoch:best_pred.csv")).difference(files))
    if kept := [str(path) for path in stale if not (runs_are_there and ledger.remove(path))]:
        print(f"Kept, though no part of this export: {some(kept)}.", file=sys.stderr)
    return [ledger.write(path, content) for path, content in files.items()]


def _labels(entry: RunRow, run: Run) -> dict[str, str]:
    """For each split, one predicted label a line. The readers keep WILDS's order, and so does the record."""
    settings = run.metadata["settings"]
    if settings["folds"] is not None or settings["split_seed"] is not None:
        raise InputError(
            f"{entry.run} has its own splits (folds or split_seed). The leaderboard needs WILDS's."
        )
    rule = run.rule(entry.select)
    predictions = run.predictions(run.selected_steps[rule])
    if predictions.image.str.startswith(mirror.PREFIX).any():
        raise InputError(
            f"{entry.run} was trained on the Parquet mirror, whose order of rows may not be WILDS's. "
            "The leaderboard needs a run on camelyon17_v1.0."
        )
    labels = {}
    for split, _, accuracy in run.scores(rule).query("metric == 'accuracy'").itertuples(index=False):
        rows = predictions[predictions.split == split]
        if not isclose((rows.label == rows.prediction).mean(), accuracy):
            raise InputError(
                f"{run.predictions_path(run.selected_steps[rule])} does not give the logged {split} score."
            )
        labels[split] = "".join(f"{label}\n" for label in rows.prediction)
    return labels


def _folder_name(entry: RunRow) -> str:
    """A variant's name is free text: its words are kept, and a hash tells apart those with the same words."""
    if entry.variant in ("", DEFAULT_VARIANT):
        return entry.method
    words = "-".join(re.findall(r"[a-z0-9]+", entry.variant.lower()))[:40]
    return "-".join(
        filter(None, [entry.method, words, hashlib.sha256(entry.variant.encode()).hexdigest()[:6]])
    )
