"""Copy a study's records to outputs/published, and report on them there without pictures of real images.

    python scripts/publish.py FOLDER...

A folder in outputs/published is itself reported anew. To keep the files small, methods other than ERM are
published at the study's own selection rule alone. Methods and variants that are still being tuned are left
out, and the report says so.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import box_source
import numpy as np
import pandas as pd
from studies import ROOT

from tdlib.analyse.scores import Scores, Variant
from tdlib.augment.build import draw, make_augmentation
from tdlib.course.evidence import PUBLISHED
from tdlib.data.pictures import save_grid
from tdlib.data.sources import load_dataset
from tdlib.folder import VARIANT_KEY, StudyFolder
from tdlib.methods import REFERENCE
from tdlib.report import records, write_report
from tdlib.settings import Settings, make_settings
from tdlib.study.survey import domain_sheet, save_picture


def command(source: StudyFolder) -> str:
    """What runs the study in a checkout."""
    name, evidence = (
        source.path.resolve().name,
        {facts["evidence"] for facts in source.about["datasets"].values()},
    )
    if not any((ROOT / folder / f"{name}.yaml").exists() for folder in ("params", "examples")):
        sys.exit(f"There is no {name}.yaml in params/ or examples/, so nobody could run {source.path} again.")
    study = name if (ROOT / "params" / f"{name}.yaml").exists() else f"examples/{name}.yaml"
    fetch = f"tdlib fetch {study} && " * ("real-sample" in evidence)
    return f"{fetch}tdlib replicate {study}" + " --data DIR" * ("wilds" in evidence)


def draw_simulated(scores: Scores, draft: StudyFolder) -> None:
    """The pictures that a study and its runs save, made again from the simulator."""
    dataset = load_dataset(scores.dataset)
    save_picture(domain_sheet(dataset), draft, f"{scores.dataset}-domains")
    for variant in scores.subjects:
        run, rows = scores.picks(variant).run.iloc[0], dataset.examples(8)
        recorded = {key: value for key, value in scores.settings(run).items() if key in Settings.model_fields}
        settings = make_settings(recorded | {"dataset": scores.dataset, "method": variant.method})
        augmentation = make_augmentation(settings, dataset)
        drawn = [draw(augmentation, dataset, rows, seed).numpy()[:, :3] for seed in (0, 1)]
        save_grid(draft.run(run).examples_path, np.stack([dataset.images(rows), *drawn]))


def titles(trials: pd.DataFrame) -> str:
    variants = dict.fromkeys(map(Variant, trials.method, trials.variant))
    return " and ".join(variant.title for variant in variants)


def publish(source: StudyFolder) -> Path:
    tables = records.read(source, records.updated(source, settled=source.recorded)).tables
    if not tables["runs"].finished.all():
        sys.exit(f"{source.path} has runs that failed or have not finished.")
    results = tables["results"]
    tables["results"] = results[results.primary | (results.method == REFERENCE)]
    trials, about = tables.pop("trials"), source.about | {"published": command(source)}
    ran = trials.set_index(VARIANT_KEY).index.isin(tables["runs"].set_index(VARIANT_KEY).index)
    if partial := titles(trials[ran & (trials.status == "to run")]):
        sys.exit(f"{source.path} has runs of {partial} in only some of the folds.")
    tables["tuning"] = trials[ran]
    if waiting := titles(trials[~ran]):
        about["about"] += f" The runs of {waiting} are not finished, and are in none of these results."
    target = PUBLISHED / source.path.resolve().name
    with TemporaryDirectory() as scratch:
        draft = StudyFolder(Path(scratch, target.name))
        draft.write(source.entries, **about)
        for name in (name for name in tables if len(tables[name])):
            draft.write_record(name, tables[name])
        for counts in source.path.glob(box_source.COUNTS):
            shutil.copy(counts, draft.path)
        for scores in records.load(draft):
            if scores.evidence == "simulated":
                draw_simulated(scores, draft)
        write_report(draft.path)
        shutil.rmtree(target, ignore_errors=True)
        unwanted = shutil.ignore_patterns("runs", "pictures", "*gao-figure-[12].pdf", ".*.lock")
        return Path(shutil.copytree(draft.path, target, ignore=unwanted))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print(publish(StudyFolder(Path(folder))))
