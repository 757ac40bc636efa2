"""Made-up studies with domains as uneven as the real samples', whose effects vary by domain around a mean.

    python tests/analyse/null_studies.py

prints the table of docs/evidence.md. An interval errs in either direction, and these studies are symmetric,
so the share that is wrongly supported is taken as half of the share that is wrongly decided.
"""

import numpy as np
import pandas as pd

from tdlib.analyse.domains import Domains
from tdlib.analyse.intervals import Spread, over_seeds

SEEDS = 3
# Each hospital's lymphocytes, tumour cells and stromal cells in brca-m2c.
HOSPITALS = np.array(
    [
        *([1456, 6039, 2069], [2960, 3441, 2441], [102, 269, 1060], [95, 787, 163], [79, 597, 199]),
        *([114, 476, 128], [19, 496, 174], [4, 426, 44], [5, 435, 31], [3, 318, 88], [4, 222, 14]),
        [10, 91, 80],
    ]
)
# How many of cct-night's test cameras have 1, 2, 3, … animals.
CAMERAS = np.repeat(
    1 + np.arange(23), [7, 6, 10, 11, 11, 6, 7, 10, 3, 3, 4, 3, 5, 6, 4, 2, 3, 2, 3, 3, 3, 1, 2]
)
# EuroSAT's test countries.
REGIONS = {"west": [1003], "central": [1285, 611, 405, 329, 2], "south": [1261, 742, 669]}
REGIONS["north"] = [847, 148, 90, 82, 47, 25]


def _classes(sizes, classes, evenness):
    rng = np.random.default_rng(0)
    return np.array([rng.multinomial(n, rng.dirichlet([evenness] * classes)) for n in sizes])


def _normal(rng, truth):
    return rng.normal(0, 0.06, (len(truth), 1))


def _heavy_tailed(rng, truth):
    return 0.035 * rng.standard_t(3, (len(truth), 1))


def _by_class(rng, truth):
    return rng.normal(0, 0.1, truth.shape)


def _by_fold(rng, truth):
    return (_normal(rng, truth) + np.resize(rng.normal(0, 0.06, 4), (len(truth), 1))) / np.sqrt(2)


def _cells(effects):
    return "macro_f1", HOSPITALS, [""] * len(HOSPITALS), 0, effects


def _countries(hardest):
    regions = np.repeat(list(REGIONS), list(map(len, REGIONS.values())))
    truth = _classes(np.concatenate(list(REGIONS.values())), 2, 5)
    return "worst_region_accuracy", truth, regions, -0.2 * (regions == hardest)[:, None], _normal


DESIGNS = {
    "12 hospitals": _cells(_normal),
    "12 hospitals, heavy-tailed effects": _cells(_heavy_tailed),
    "12 hospitals, an effect for each class": _cells(_by_class),
    "12 hospitals, effects half shared within 4 folds": _cells(_by_fold),
    "115 cameras": ("macro_f1", _classes(CAMERAS, 6, 0.3), [""] * len(CAMERAS), 0, _normal),
    "15 countries in 4 regions": _countries(None),
    "15 countries, the worst region has 3": _countries("south"),
    "15 countries, the worst region has 1": _countries("west"),
}


def verdicts(design, studies, mean_effect=0.0):
    """For each study, the verdict of tdlib's interval, and of one with a plain bootstrap."""
    metric, truth, regions, hardness, effects = DESIGNS[design]
    rng, (size, classes) = np.random.default_rng(0), truth.shape
    wrong, domain, label = np.indices((2, size, classes)).reshape(3, -1)
    cells = {"domain": domain, "region": np.array(regions)[domain], "label": label}
    cells = pd.DataFrame(cells | {"prediction": (label + wrong) % classes})

    def runs(accuracy):
        """Seeds are scored on the same images, and disagree on few of them."""
        usual = rng.binomial(truth, np.clip(accuracy, 0, 1))
        rights = usual + rng.binomial(truth - usual, 0.03, (SEEDS, size, classes))
        rights -= rng.binomial(usual, 0.015, (SEEDS, size, classes))
        return [cells.assign(n=np.ravel([right, truth - right])) for right in rights]

    domains, found = Domains(metric, runs(0.5)[0]), []
    for _ in range(studies):
        level = 0.65 + hardness + rng.normal(0, 0.05, (size, 1))
        half = (mean_effect + effects(rng, truth)) / 2
        gap = domains.resample(runs(level + half)) - domains.resample(runs(level - half))
        plain = Spread(gap.draws.mean(axis=0).var() * size / (size - 1), size - 1)
        found.append((domains.difference(gap).verdict(), over_seeds(gap.whole, [plain]).verdict()))
    return pd.DataFrame(found, columns=["tdlib", "plain"])


def wrongly_supported(design, studies):
    return (verdicts(design, studies) != "inconclusive").mean() / 2


if __name__ == "__main__":
    wrongly = "Wrongly supported, plain bootstrap | Wrongly supported, these rules"
    print(f"| Test domains | {wrongly} | A true gain of 10 points is supported |\n|---|--:|--:|--:|")
    for name in DESIGNS:
        wrong = wrongly_supported(name, 2000)
        power = (verdicts(name, 300, mean_effect=0.1).tdlib == "supported").mean()
        print(f"| {name} | {wrong.plain:.1%} | {wrong.tdlib:.1%} | {power:.0%} |", flush=True)
