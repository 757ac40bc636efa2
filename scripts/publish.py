"""Copy a study's records to outputs/published, and report on them there without pictures of its images.

    python scripts/publish.py STUDY FOLDER...

A published run that the folders lack is kept if the params file still names it. So after a correction, only
the runs that it touches need training again. To keep the files small, methods other than ERM are published
at the study's own selection rule alone.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

from tdlib.analyse.collect import collect
from tdlib.files import read_table, write_table
from tdlib.folder import Entry, StudyFolder
from tdlib.report import write_report
from tdlib.study.params import read_study
from tdlib.study.plan import Planner
from tdlib.study.tuning import trials_of

PUBLISHED = Path(__file__).parents[1] / "outputs" / "published"
_KEY = ["dataset", "method", "variant", "seed", "fold"]


def publish(name: str, folders: list[StudyFolder]) -> Path:
    study = read_study(name)
    target, planner = StudyFolder(PUBLISHED / study.name), Planner(Path(), None)
    arms = {(arm.dataset, arm.method, arm.variant): arm for arm in study.arms}
    sources: dict[tuple, tuple[Entry, StudyFolder]] = {}
    for folder in folders:
        collect(folder)
        sources |= {entry[1:6]: (entry, folder) for entry, _ in folder.finished() if entry[1:4] in arms}
    tuning = _tuning([*folders, target])
    for entry in target.entries if target.path.exists() else []:
        if entry[1:6] not in sources and (arm := arms.get(entry[1:4])):
            won = (
                tuning.query("winner and method == @arm.method and fold == @entry.fold") if arm.tune else None
            )
            values = {} if won is None else trials_of(arm, study)[won.trial.item()]
            task = planner.task(arm.settings(seed=entry.seed, fold=entry.fold, **values))
            sources |= {entry[1:6]: (entry, target)} if task.name == entry.run else {}
    entries = [
        sources[key][0] for key in sorted(sources, key=lambda key: (list(arms).index(key[:3]), key[3:]))
    ]

    records = {}
    for record in ("runs", "results", "curves", "confusion"):
        parts = []
        for folder in dict.fromkeys(folder for _, folder in sources.values()):
            own = pd.DataFrame([entry for entry in entries if sources[entry[1:6]][1] == folder])
            parts.append(folder.read_record(record).merge(own[_KEY if record == "results" else ["run"]]))
        records[record] = pd.concat(parts)
    runs = records["runs"].set_index("run").loc[[entry.run for entry in entries]].reset_index()
    batches = [arms[entry[1:4]].settings().batch_size for entry in entries]
    records["runs"] = runs.assign(images=runs.images.fillna(runs.steps * batches).astype(int))
    records["results"] = records["results"].query("primary or method == 'erm'")
    first = max([*folders, *[target] * target.path.exists()], key=lambda each: len(each.about["datasets"]))
    about = {key: first.about.get(key, {}) for key in ("line", "datasets", "methods")}
    records |= {
        each: first.read_record(each) for each in ("census", "colours") if first.record_path(each).exists()
    }

    shutil.rmtree(target.path, ignore_errors=True)
    for record, table in records.items():
        target.write_record(record, table)
    target.write(entries, title=study.title, about=study.about, **about)
    if len(tuning):
        write_table(target.path / "tuning.csv", tuning)
    return write_report(target.path, images=False).path


def _tuning(folders: list[StudyFolder]) -> pd.DataFrame:
    """Each trial, from the first folder that has it."""
    tables = [read_table(path) for folder in folders if (path := folder.path / "tuning.csv").exists()]
    key = ["dataset", "method", "variant", "fold", "trial"]
    return pd.concat(tables).drop_duplicates(key) if tables else pd.DataFrame()


if __name__ == "__main__":
    print(publish(sys.argv[1], [StudyFolder(Path(each)) for each in sys.argv[2:]]))
