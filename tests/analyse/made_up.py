"""Records with known effects, for testing the analysis without training."""

import numpy as np
import pandas as pd

from tdlib.analyse.scores import Scores

IMAGES = 1000


def records(accuracies, kind="cameras", metric="accuracy", line=None, curves=None, folds=1, regions=None):
    """`accuracies` maps a method, or a (method, variant, rule), to {split: array of shape (seeds, domains)}.

    With folds, the domains are dealt out to them. `regions` names each domain's.
    """
    runs, results, confusion = [], [], []
    for step, (key, splits) in enumerate(accuracies.items()):
        method, variant, rule = (key, "default", "last") if isinstance(key, str) else key
        for split, table in splits.items():
            for (seed, domain), accuracy in np.ndenumerate(np.asarray(table)):
                fold, right = domain % folds, round(accuracy * IMAGES)
                run, primary = f"{method}-{variant}-{seed}-{fold}", rule in ("last", f"val:{metric}")
                runs.append((run, "made-up", method, variant, folds, 10, 100))
                results.append(
                    (run, method, variant, seed, rule, primary, step, split, metric, accuracy, fold)
                )
                where = run, step, split, f"d{domain}", regions[domain] if regions else "all"
                confusion += [(*where, 0, 0, right), (*where, 0, 1, IMAGES - right)]
    tables = {
        "runs": (runs, "run dataset method variant folds steps images"),
        "results": (results, "run method variant seed selected_by primary step split metric value fold"),
        "confusion": (confusion, "run step split domain region label prediction n"),
        "curves": (curves or [], "run step epoch_end split metric value"),
        "census": ([], "fold split domain label n"),
        "colours": ([], "split group label n total"),
    }
    frames = {
        name: pd.DataFrame(rows, columns=names.split()).drop_duplicates()
        for name, (rows, names) in tables.items()
    }
    return Scores("made-up", kind, "real-sample", metric, ["a", "b"], "", line=line, **frames)


def steady(test, val=0.5, id_test=0.8, seeds=3, wobble=1):
    """With these means. `test` may have one for each domain; the other splits have one domain."""
    noise = wobble * 0.002 * (np.arange(seeds) - (seeds - 1) / 2)[:, None]
    return {"test": test + noise, "val": val + noise, "id_test": id_test - noise}
