"""Check `tdlib diagnose` on generated images whose shift is known.

A part that a set does not have is truly 0, so its 95% interval should leave 0 out about one time in twenty.
Colour tells the label in every set. Where it shifts, it may rightly be named a shortcut, and nowhere else.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import pandas as pd

from tdlib.diagnose import diagnose

sys.path.append(str(Path(__file__).parents[1] / "tests" / "diagnose"))
from shifted import shifted

SHIFTS = {"neither": (0, 0), "class mix": (1, 0), "colour": (0, 1), "both": (1, 1)}
CASES = [("accuracy", 2), ("macro_f1", 12)]
"""The metric, and how many domains are held out. From ten, an interval resamples whole domains."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20, help="how many of each kind")
    rows = []
    for (metric, held_out), shift, number in product(CASES, SHIFTS, range(parser.parse_args().sets)):
        found = diagnose(shifted(*SHIFTS[shift], len(rows), held_out, metric=metric))
        row = {"metric": metric, "held out": held_out, "shift": shift, "set": number}
        for name in ("class_mix", "appearance"):
            part = getattr(found.gap, name)
            row |= {name: 100 * part.estimate, f"{name} shown": part.verdict() != "inconclusive"}
        rows.append(row | {"colour tells domain": 100 * found.properties.domain["colour"]})
        rows[-1]["shortcut named"] = bool(found.shortcuts)
    kinds = pd.DataFrame(rows).groupby(["metric", "held out", "shift"], sort=False)
    summary = {name: "sum" if name.endswith(("shown", "named")) else "mean" for name in list(rows[0])[4:]}
    print(f"Simulated: {kinds.size().iloc[0]} sets of each kind, of 900 images. Means are in points.")
    print("'shown' counts the sets whose 95% interval leaves out 0.\n")
    print(kinds.agg(summary).round(1).reset_index().to_string(index=False))


if __name__ == "__main__":
    main()
