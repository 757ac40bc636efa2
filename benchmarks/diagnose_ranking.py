"""Set `tdlib diagnose`'s ranking of augmentations beside the trained results of published studies.

The ranking is by the skill left for the label minus the skill left for the domain. Each fold is diagnosed by
itself, on its training and validation rows, and compared with its own test scores, which it never saw.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from tdlib.analyse.scores import Scores
from tdlib.diagnose import diagnose
from tdlib.diagnose.command import of_study
from tdlib.diagnose.diagnosis import PLAIN
from tdlib.folder import StudyFolder
from tdlib.methods import REFERENCE
from tdlib.metrics import TITLES
from tdlib.report.records import load
from tdlib.study.params import read_study

PUBLISHED = Path(__file__).parents[1] / "outputs" / "published"
STUDIES = ["real-cells", "real-cameras", "real-cameras-probe", "real-land"]
SHUFFLES = 20_000


def compare(study: str, scores: Scores, fold: int, data: Path | None) -> pd.DataFrame:
    """A row for each augmentation that was both diagnosed and trained, and one for none."""
    trained = {}
    for variant in filter(None, map(scores.main, dict.fromkeys(scores.runs.method))):
        runs = scores.logged(variant, "test", scores.metric)
        name = PLAIN if variant.method == REFERENCE else variant.title
        trained[name] = runs.value[runs.fold % scores.folds == fold].mean()
    dataset, augmentations = of_study(read_study(study), scores.dataset, data, fold)
    found = diagnose(dataset, {name: each for name, each in augmentations.items() if name in trained})
    skills = found.augmentations[["domain", "label"]]
    return skills.assign(merit=skills.label - skills.domain, test=pd.Series(trained))


def chance(table: pd.DataFrame) -> float:
    """How often a shuffled ranking agrees as well."""
    merit, test = (table[column].rank().to_numpy() for column in ("merit", "test"))
    shuffled = np.random.default_rng(0).permuted(np.tile(merit, (SHUFFLES, 1)), axis=1)
    return float(np.mean(shuffled @ test >= merit @ test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=STUDIES)
    parser.add_argument("--data", type=Path, help="the folder that holds the real samples")
    given = parser.parse_args()
    for study in given.studies:
        if not (PUBLISHED / study).exists():
            print(f"{study}: it is not published, so there is nothing to compare with.\n")
            continue
        for scores in load(StudyFolder(PUBLISHED / study)):
            folds = [compare(study, scores, fold, given.data) for fold in range(scores.folds)]
            mean = pd.concat(folds).groupby(level=0).mean().sort_values("merit", ascending=False)
            agreements = [each.merit.corr(each.test, "spearman") for each in folds]
            print(
                f"{study} ({scores.evidence}): {scores.runs.seed.nunique()} seeds, runs of "
                f"{scores.runs.steps.median():.0f} steps, {TITLES[scores.metric]}."
                "\nMeans over the folds, in percent:"
            )
            print((100 * mean).round(1).to_string())
            print(
                "Spearman's correlation of merit with test, in each fold:", *map("{:+.2f}".format, agreements)
            )
            print(
                f"Of the means: {mean.merit.corr(mean.test, 'spearman'):+.2f}. "
                f"A shuffled ranking does as well {chance(mean):.1%} of the time.\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
