"""Records with known effects, for testing the analysis without training."""

import numpy as np
import pandas as pd

from tdlib.analyse.scores import Scores

IMAGES = 1000


def records(accuracies, kind="cameras", metric="accuracy", line=None, curves=None, folds=1):
    """`accuracies` maps a method, or a (method, variant, rule), to {split: array of shape (seeds, domains)}.

    With folds, the domains are dealt out to them.
    """
    runs, results, confusion = [], [], []
    for step, (key, splits) in enumerate(accuracies.items()):
        method, variant, rule = (key, "default", "last") if isinstance(key, str) else key
        for split, table in splits.items():
            for (seed, domain), accuracy in np.ndenumerate(np.asarray(table)):
                run, right = f"{method}-{variant}-{seed}-{domain % folds}", round(accuracy * IMAGES)
                runs.append((run, method, variant, folds))
                primary = rule in ("last", f"val:{metric}")
                results.append(
                    (run, method, variant, seed, rule, primary, step, split, metric, accuracy, domain % folds)
                )
                confusion += [(run, step, split, f"d{domain}", "all", 0, 0, right)]
                confusion += [(run, step, split, f"d{domain}", "all", 0, 1, IMAGES - right)]
    tables = {
        "runs": (runs, "run method variant folds"),
        "results": (results, "run method variant seed selected_by primary step split metric value fold"),
        "confusion": (confusion, "run step split domain region label prediction n"),
        "curves": (curves or [], "run step epoch_end split metric value"),
        "census": ([], "domain label"),
        "colours": ([], "split group label n total"),
    }
    frames = {
        name: pd.DataFrame(rows, columns=names.split()).drop_duplicates()
        for name, (rows, names) in tables.items()
    }
    return Scores("made-up", kind, "real-sample", metric, ["a", "b"], "", False, line, **frames)


def steady(test, val=0.5, id_test=0.8, seeds=3, wobble=1):
    """One domain in each split, with these means."""
    noise = wobble * 0.002 * (np.arange(seeds) - (seeds - 1) / 2)[:, None]
    return {"test": test + noise, "val": val + noise, "id_test": id_test - noise}
