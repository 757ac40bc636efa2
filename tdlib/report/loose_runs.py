"""Making a study of the runs that notebooks or `train` left in a folder."""

import sys
from typing import Any

import pandas as pd

from tdlib.data.dataset import FACTS
from tdlib.definition import method_named
from tdlib.errors import Damaged, InputError, some
from tdlib.folder import DEFAULT_VARIANT, RunRow, StudyFolder, method_facts
from tdlib.methods import HPARAMS, METHODS
from tdlib.record import Run
from tdlib.report.records import Records, tabulate
from tdlib.settings import Settings


def new_index(folder: StudyFolder) -> Records | None:
    """The records of a folder's runs. None for a study's folder, or if its index has every run already."""
    indexed = (folder.path / "study.json").exists()
    if indexed and not folder.about.get("adopted"):
        return None
    runs = [Run(path.parent) for path in sorted(folder.runs_path.glob("*/run.json"))]
    if damage := [each for run in runs if (each := run.corruption)]:
        raise Damaged(" ".join(damage[:5]))
    runs = [run for run in runs if run.finished and run.metadata["data"]["splits"]]
    if indexed and {run.folder.name for run in runs} <= {row.run for row in folder.entries}:
        return None
    if not runs:
        holding = sorted({str(path.parents[1]) for path in folder.path.glob("*/*/run.json")})
        raise InputError(
            f"{folder.path} is not a study's folder: it has no study.json, and no finished run."
            + (f" There are runs in {some(holding)}." if holding else "")
        )
    return _index(folder, runs)


def save_index(index: Records) -> None:
    folder, rows = index.folder, [RunRow(**row) for row in index.about["runs"]]
    if gone := sorted(folder.recorded - {row.run for row in rows}):
        print(f"{some(gone)} are gone. Their records are kept in {folder.keep_a_copy()}.", file=sys.stderr)
    for name, table in index.tables.items():
        if len(table):
            folder.write_record(name, table)
    folder.write(rows, **index.about)


def _index(folder: StudyFolder, runs: list[Run]) -> Records:
    table = pd.DataFrame(map(_describe, runs))
    table = pd.concat(_with_folds(_with_variants(part)) for _, part in table.groupby("dataset"))
    twins = table.run[table.duplicated(["dataset", "method", "variant", "seed", "fold"], keep=False)]
    if len(twins):
        raise InputError(
            f"{some(list(twins))} have the same settings, but other data. Move some of them away."
        )
    rows = [RunRow(**row) for row in table[list(RunRow._fields)].to_dict("records")]
    tables = tabulate(rows, [(row, folder.run(row.run)) for row in rows])

    # No run records its training rows, so the census is of the scored ones, from a run that hides none.
    firsts = table.sort_values("staged", kind="stable").drop_duplicates(["dataset", "fold"])
    counts = tables["confusion"].merge(tables["confusion"].drop_duplicates("run")[["run", "step"]])
    counts = counts.merge(firsts[["run", "dataset", "fold"]])
    census = counts.groupby(["dataset", "fold", "split", "domain", "label"], as_index=False).n.sum()
    custom = table[~table.method.isin(METHODS)]
    about = {
        "title": folder.path.resolve().name,
        "about": "",
        "line": None,
        "adopted": True,
        "datasets": dict(zip(table.dataset, table.facts, strict=True)),
        "methods": {row.method: method_facts(row.spec) for row in custom.itertuples()},
        "runs": [row._asdict() for row in rows],
    }
    return Records(folder, about, tables | {"census": census, "colours": pd.DataFrame({"dataset": []})})


def _describe(run: Run) -> dict[str, Any]:
    about = run.metadata
    method = method_named(about["settings"]["method"], about["settings"]["definition"])
    return {name: about["settings"][name] for name in ("dataset", "method", "seed", "fold")} | {
        "run": run.folder.name,
        "select": run.rule(),
        "spec": method,
        "staged": bool(method.pretrain_stage),
        "possible_folds": about["folds"],
        "shaped_by": {key: str(value) for key, value in run.shaped_by.items()},
        "facts": {fact: about["data"][fact] for fact in (*FACTS, "noun") if fact in about["data"]},
    }


def _with_variants(runs: pd.DataFrame) -> pd.DataFrame:
    """Name each run by what sets it apart: from its method's other runs, or in a shared setting from any.

    The runs with the commonest shared settings come first, so that the claims compare like with like.
    """
    values = pd.DataFrame(list(runs.shaped_by), runs.index).fillna("None")
    shared = values[[key for key in values if key in Settings.model_fields and key not in HPARAMS]]
    apart = values.groupby(runs.method).transform("nunique") > 1
    apart[shared.columns[shared.nunique() > 1]] = True
    named = (values.loc[run, apart.loc[run]].items() for run in runs.index)
    names = [", ".join(f"{key} {value}" for key, value in each) or DEFAULT_VARIANT for each in named]
    alike = runs.groupby([shared[key] for key in shared])
    order = {"rarity": -alike.method.transform("nunique"), "kin": alike.ngroup()}
    return runs.assign(variant=names, **order).sort_values([*order, "method", "variant", "seed", "fold"])


def _with_folds(runs: pd.DataFrame) -> pd.DataFrame:
    """A seed is whole when it has every fold that was run. A staged method may run each in two halves."""
    present = runs.groupby("staged").fold.transform("nunique")
    halves = (runs.possible_folds / runs.possible_folds.min()).astype(float).fillna(1)
    return runs.assign(folds=present.clip(lower=halves * runs.fold[~runs.staged].nunique()).astype(int))
