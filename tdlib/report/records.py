"""From a study's runs to its small records, and from those to `Scores`.

The records are all that the claims, tables and plots need, so a study can be published without its runs. A
run's records outlive its folder: they go only when `study.json` no longer lists it.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock

from tdlib.analyse.scores import Scores
from tdlib.data.dataset import FACTS
from tdlib.folder import VARIANT_KEY, RunRow, StudyFolder
from tdlib.methods import REFERENCE
from tdlib.record import Run

_KEY = [*VARIANT_KEY, "seed", "fold"]
_CELL = ["split", "domain", "region", "label", "prediction"]
_FACTS = ["steps", "device", "precision", "versions", "images", "settings"]
_COLUMNS = {
    "curves": ["run", "step", "epoch", "epoch_end", "split", "metric", "value"],
    "confusion": ["run", "step", *_CELL, "n"],
    "runs": ["run", *_KEY, "folds", "finished", *_FACTS],
    "results": [*_KEY[:4], "selected_by", "primary", "step", "split", "metric", "value", "fold", "evidence"],
}
"""In the order of writing: where there is a `results.csv`, the others are there too."""

Tables = dict[str, pd.DataFrame]


class Records(NamedTuple):
    folder: StudyFolder
    about: dict[str, Any]
    """What `study.json` holds."""
    tables: Tables

    @property
    def name(self) -> str:
        return self.folder.path.resolve().name

    def scores(self) -> list[Scores]:
        """One for each dataset that has finished runs."""
        tables = self.tables | {"results": _with_runs(self.tables)}
        study = {"line": self.about["line"], "custom_methods": self.about["methods"]}
        every = []
        for name, facts in self.about["datasets"].items():
            runs = tables["runs"].run[tables["runs"].dataset == name]
            parts = {
                key: table[table.dataset == name if "dataset" in table else table.run.isin(runs)]
                for key, table in tables.items()
            }
            known = {fact: facts[fact] for fact in FACTS} | {"nouns": facts.get("noun")}
            every.append(Scores(name=name, **known, **parts, **study))
        return [scores for scores in every if len(scores.results) and scores.variants]


def read(folder: StudyFolder, tables: Tables | None = None) -> Records:
    """A study's records as they are stored, but for the `tables` that are given."""
    tables = tables or {name: folder.read_record(name) for name in _COLUMNS}
    stained = folder.record_path("colours").exists()
    colours = folder.read_record("colours") if stained else pd.DataFrame({"dataset": []})
    more = {"census": folder.read_record("census"), "colours": colours, "trials": folder.trials}
    return Records(
        folder, folder.about, tables | more | {"runs": tables["runs"].reindex(columns=_COLUMNS["runs"])}
    )


def load(folder: StudyFolder) -> list[Scores]:
    return read(folder).scores()


def collect(folder: StudyFolder, settled: Collection[str] = ()) -> None:
    """Bring `results.csv` and `records/` up to date with the runs, but for those that are `settled`."""
    with FileLock(folder.path / ".report.lock"):
        for name, table in updated(folder, settled).items():
            folder.write_record(name, table)


def updated(folder: StudyFolder, settled: Collection[str] = ()) -> Tables:
    """The tables of the runs that the study lists, or none if the stored ones are all that there is."""
    rows, finished = folder.entries, [(row, run) for row, run in folder.finished() if row.run not in settled]
    present = {row.run for row, _ in finished}
    absent = [row for row in rows if row.run not in present and not folder.run(row.run).failed_path.exists()]
    if not (absent and folder.record_path("results").exists()):
        return tabulate(rows, finished)
    stored = {name: folder.read_record(name) for name in _COLUMNS}
    if absent == rows and stored["runs"][["run", *_KEY]].equals(pd.DataFrame(rows)[["run", *_KEY]]):
        return {}
    return tabulate(rows, finished, _stored_rows(stored, absent))


def tabulate(rows: Sequence[RunRow], finished: Sequence[tuple[RunRow, Run]], *kept: Tables) -> Tables:
    """The tables of the finished runs and of those `kept` from before. `runs` lists the other rows too."""
    parts = [*(_of_run(row, run) for row, run in finished), *kept]
    tables = {
        name: pd.concat([part[name] for part in parts] or [pd.DataFrame()]).reindex(columns=columns)
        for name, columns in _COLUMNS.items()
    }
    planned = pd.DataFrame(rows).drop(columns="select")
    facts = tables["runs"].drop(columns=[*_KEY, "folds"]).drop_duplicates("run").astype({"run": str})
    runs = planned.merge(facts, "left", "run")
    tables["runs"] = runs.assign(finished=runs.finished.notna())
    return {name: table.drop_duplicates() for name, table in tables.items()}  # Variants can share a run.


def _of_run(row: RunRow, run: Run) -> Tables:
    about, primary, steps = run.metadata, run.rule(row.select), run.selected_steps
    picks = pd.DataFrame(steps.items(), columns=["selected_by", "step"])
    results = picks.assign(primary=picks.selected_by == primary).merge(run.log[run.log.split != "train"])
    # The claims on selection are about the reference, so it alone is counted at every rule's checkpoint.
    counted = sorted(set(steps.values())) if row.method == REFERENCE else [steps[primary]]
    confusion = [
        run.predictions(step).groupby(_CELL).size().reset_index(name="n").assign(step=step)
        for step in counted
    ]
    settings = {name: value for name, value in run.shaped_by.items() if value not in (None, "")}
    facts = {name: about[name] for name in ("steps", "device", "precision")} | {
        "versions": ", ".join(f"{name} {version}" for name, version in about["versions"].items()),
        "images": sum(stage["images"] for stage in run.compute),
        "settings": json.dumps(settings),
    }
    return {
        "results": results.assign(**row._asdict(), evidence=about["data"]["evidence"]),
        "curves": run.log.round(6).assign(run=row.run),
        "confusion": pd.concat(confusion).assign(run=row.run),
        "runs": pd.DataFrame([{"run": row.run, "finished": True} | facts]),
    }


def _stored_rows(stored: Tables, rows: Sequence[RunRow]) -> Tables:
    """What the stored tables hold of these runs, under the variants' names of today."""
    wanted = pd.DataFrame(rows)
    kept = {name: stored[name][stored[name].run.isin(wanted.run)] for name in ("curves", "confusion", "runs")}
    results = _with_runs(stored).drop(columns=_KEY).drop_duplicates().merge(wanted, on="run")
    return kept | {"results": results, "runs": kept["runs"][kept["runs"].finished]}


def _with_runs(tables: Tables) -> pd.DataFrame:
    """`results`, with the name of each row's run."""
    runs = tables["runs"][["run", *_KEY]]
    return tables["results"].astype(runs.dtypes[_KEY]).merge(runs)
