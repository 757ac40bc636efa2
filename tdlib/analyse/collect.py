"""From a study's runs to its small records, and from those to `Scores`.

The records are all that the claims, tables and plots need, so a study can be published without its runs.
"""

import pandas as pd
from filelock import FileLock

from tdlib.analyse.scores import Scores
from tdlib.folder import StudyFolder

_RUN = ["dataset", "method", "variant", "seed"]
_RESULTS = [*_RUN, "selected_by", "primary", "step", "split", "metric", "value", "fold", "evidence"]
_CURVES = ["run", "step", "epoch", "epoch_end", "split", "metric", "value"]
_EVERY_RULE = ["erm"]
"""The claims on selection are about these methods, so they alone are counted at every rule's checkpoint."""
_CELL = ["split", "domain", "region", "label", "prediction"]


def collect(folder: StudyFolder) -> None:
    """Write `results.csv` and `records/` from the finished runs. A published study keeps its own."""
    finished = folder.finished()
    if not folder.runs_path.is_dir() and folder.record_path("runs").exists():
        return
    results, curves, confusion, described = [], {}, {}, {}
    facts_of = folder.about["datasets"]
    grouped = ["group"] * any(facts.get("resampled_by") == "group" for facts in facts_of.values())
    for entry, run in finished:
        about, primary = run.about, run.rule(entry.select)
        curves[entry.run] = run.log.assign(run=entry.run)[_CURVES].round(6)
        cell = [*_CELL, *["group"] * (facts_of[entry.dataset].get("resampled_by") == "group")]
        versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
        described[entry.run] = {name: about[name] for name in ("steps", "device", "precision")} | {
            "versions": versions,
            "images": sum(stage["images"] for stage in run.compute),
        }
        for rule, step in run.selected_steps.items():
            facts = {"selected_by": rule, "primary": rule == primary, "evidence": about["data"]["evidence"]}
            results.append(run.scores(rule).assign(**entry._asdict(), **facts, step=step)[_RESULTS])
            if (rule == primary or entry.method in _EVERY_RULE) and (entry.run, step) not in confusion:
                counts = run.predictions(step).groupby(cell).size().rename("n").reset_index()
                confusion[entry.run, step] = counts.assign(run=entry.run, step=step)

    runs = [
        entry._asdict() | {"finished": entry.run in curves} | described.get(entry.run, {})
        for entry in folder.entries
    ]
    with FileLock(folder.path / ".report.lock"):
        folder.write_record("results", _join(results, _RESULTS))
        folder.write_record("runs", pd.DataFrame(runs).drop(columns="select"))
        folder.write_record("curves", _join(list(curves.values()), _CURVES))
        folder.write_record(
            "confusion",
            _join(list(confusion.values()), ["run", "step", *_CELL, "n", *grouped]),
        )


def load(folder: StudyFolder) -> list[Scores]:
    """One `Scores` for each dataset that has finished runs."""
    about, results = folder.about, folder.read_record("results")
    tables = {name: folder.read_record(name) for name in ("runs", "curves", "confusion", "census")}
    if len(results):
        results = results.merge(tables["runs"][[*_RUN, "fold", "run"]])
    stained = folder.record_path("colours")
    tables |= {
        "results": results,
        "colours": folder.read_record("colours") if stained.exists() else pd.DataFrame({"dataset": []}),
    }
    every = []
    for name, facts in about["datasets"].items() if len(results) else ():
        runs = results.run[results.dataset == name]
        own: dict = {
            key: table[table.dataset == name] if "dataset" in table else table[table.run.isin(runs)]
            for key, table in tables.items()
        }
        if final := about.get("final", {}).get(name):
            held_out = folder.read_record("held_out")
            own |= {"final": final, "held_out": held_out[held_out.dataset == name]}
        own |= {"line": about["line"], "custom_methods": about.get("methods", {})}
        if len(runs) and (scores := Scores(name=name, **facts, **own)).rows:
            every.append(scores)
    return every


def _join(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)
