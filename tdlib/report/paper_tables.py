"""The papers' tables, with a study's scores beside the quoted ones."""

from collections.abc import Iterable, Iterator
from math import ceil, floor

import pandas as pd

from tdlib.analyse.scores import Scores, Variant
from tdlib.data.dataset import SPLIT_TITLES
from tdlib.methods import REFERENCE
from tdlib.metrics import TITLES
from tdlib.report import quoted
from tdlib.report.tables import as_written, mean, seeds
from tdlib.selection import AT_EPOCHS
from tdlib.table import Table

_SHORT = TITLES | {"worst_region_accuracy": "worst region"}
_IRIE_SPLITS = ("id_val", "val", "id_test", "test")


def gao_tables(scores: Scores) -> Iterator[Table]:
    """Those that this study has the runs for."""
    ablation = list(filter(None, map(scores.main, quoted.GAO_TABLE_1)))
    if ablation and scores.id_split:
        yield _ablation(scores, ablation, scores.id_split)
    yield _searches(scores)


def irie_tables(scores: Scores) -> Iterator[Table]:
    """They compare ways to pick a checkpoint, so they need several."""
    if (erm := scores.main(REFERENCE)) and scores.log(erm).groupby("run").step.nunique().max() > 1:
        for name, make in {"irie-table-1": _irie_1, "irie-table-2": _irie_2}.items():
            if name in scores.traits.figures and "val" in scores.splits:
                yield make(scores, erm)
        yield _selection(scores, erm)


def _ablation(scores: Scores, variants: list[Variant], id_split: str) -> Table:
    cells = []
    for place, (title, split) in enumerate({"OOD": "test", "ID": id_split}.items()):
        cells.append([title, scores.evidence, *(mean(scores.by_seed(each, split)) for each in variants)])
        cells.append([title, "quoted", *(quoted.GAO_TABLE_1[each.method][place] for each in variants)])
    caption = (
        f"After Table 1 of Gao et al.: test {TITLES[scores.metric]} in percent, mean over {seeds(scores)} "
        f"(standard error), on {scores.name}. Quoted: the paper's macro-F1 on iWildCam (five seeds)."
    )
    return Table("gao-table-1", caption, ["Test", "Evidence", *(each.title for each in variants)], cells)


def _searches(scores: Scores) -> Table:
    """A row for each setting that the paper's table names, or that this study's trials varied."""
    number, published = quoted.GAO_SEARCHES.get(scores.kind, (0, {}))
    rows, titles = [], [each.title for each in map(scores.main, published) if each]
    for variant in sorted(scores.variants, key=lambda each: each.title not in titles):
        trials, picks = (
            scores.tried(variant),
            scores.picks(variant).drop_duplicates("fold").sort_values("fold"),
        )
        space, winners = published.get(variant.method, {}), scores.tried(variant, winners=True)
        used = pd.DataFrame(map(scores.settings, picks.run))
        rows += [
            {
                "Method": variant.title,
                "Setting": setting,
                "The paper tries (quoted)": space.get(setting, ""),
                "We tried": _values(trials[setting].drop_duplicates()) if setting in trials else "no search",
                "We used": " / ".join(_chosen(winners.get(setting, used.get(setting, ["not recorded"])))),
            }
            for setting in dict.fromkeys([*space, *trials])
        ]
    caption = f"The settings that were tried on {scores.name} ({scores.evidence}), and those that were used."
    if number:
        caption = (
            f"After Table {number} of Gao et al.: t{caption[1:]} The paper has ten trials a method on "
            f"{quoted.BENCHMARKS[scores.kind]}, and U is a uniform draw."
        ) + " CDAN's lr is its featurizer's, a tenth of its classifier's." * ("cdan" in published)
    caption += " Slashes part the folds, each of which chooses on its own validation." * (scores.folds > 1)
    return Table.of(f"gao-table-{number}" if number else "searches", caption, rows)._replace(leading=titles)


def _values(tried: pd.Series) -> str:
    if len(tried) > 4 and tried.dtype == float:
        return f"{len(tried)} values from {as_written(tried.min())} to {as_written(tried.max())}"
    return ", ".join(map(as_written, tried.sort_values()))


def _chosen(by_fold: Iterable[object]) -> list[str]:
    values = list(map(as_written, by_fold))
    return values if len(set(values)) > 1 else values[:1]


def _irie_1(scores: Scores, erm: Variant) -> Table:
    log = scores.log(erm).groupby("run").agg(validations=("step", "nunique"), epochs=("epoch", "max")).iloc[0]
    whens = {"each epoch": AT_EPOCHS} | ({"frequent": ""} if log.validations > ceil(log.epochs) else {})
    if log.validations < floor(log.epochs) or not len(scores.picks(erm.by(f"val:accuracy{AT_EPOCHS}"))):
        whens = {f"{log.validations:.0f} validations": ""}
    rows = [
        (name, metric, erm.by(f"val:{metric}{when}"))
        for name, when in whens.items()
        for metric in (scores.metric, "accuracy")
    ]
    return _irie(scores, 1, "iWildCam", rows, quoted.IRIE_TABLE_1)


def _irie_2(scores: Scores, erm: Variant) -> Table:
    rows = [
        (each.title.removeprefix(f"{scores.method(erm).title}, "), metric, each.by(f"val:{metric}"))
        for each in scores.variants
        if each.method == erm.method
        for metric in ("accuracy", scores.metric)
    ]
    if fish := scores.main("fish"):
        rows.append((fish.title, scores.metric, fish))
    return _irie(scores, 2, "FMoW", rows, quoted.IRIE_TABLE_2)


def _irie(
    scores: Scores, number: int, benchmark: str, rows: list[tuple[str, str, Variant]], published: str
) -> Table:
    """Each of `rows` has its name, the metric that selects its checkpoints, and its variant."""
    columns = [(split, metric) for metric in ("accuracy", scores.metric) for split in _IRIE_SPLITS]

    def cell(variant: Variant, split: str, metric: str) -> str:
        return mean(scores.by_seed(variant, split, metric), deviation=True) if split in scores.splits else ""

    cells = [
        [name, _SHORT[by], scores.evidence, str(count), *(cell(variant, *column) for column in columns)]
        for name, by, variant in rows
        if (count := len(scores.by_seed(variant)))
    ]
    theirs = [list(map(str.strip, line.split("|"))) for line in published.strip().splitlines()]
    cells += [[name, by, "quoted", "3", *figures] for name, by, *figures in theirs]
    order = list(dict.fromkeys([*(row[0] for row in theirs), *(row[0] for row in cells)]))
    cells.sort(key=lambda row: (order.index(row[0]), (row[1] == "accuracy") == (number == 1)))
    titles = [f"{SPLIT_TITLES[split]} {_SHORT[metric]}" for split, metric in columns]
    caption = (
        f"After Table {number} of Irie et al.: ERM in percent, mean over {seeds(scores)} "
        f"(standard deviation, ddof 0), selected on OOD validation, on {scores.name}. "
        f"The quoted rows are the paper's, on {benchmark}. Where we have the same row, it stands above."
    )
    return Table(f"irie-table-{number}", caption, ["Run", "Selected by", "Evidence", "Seeds", *titles], cells)


def _selection(scores: Scores, erm: Variant) -> Table:
    rules = scores.results.selected_by[scores.results.run.isin(scores.picks(erm).run)].unique()
    cells = [
        [rule, ", ".join(map(str, picks.step)), str(picks.seed.nunique()), mean(scores.by_seed(erm.by(rule)))]
        for rule in rules
        if len(picks := scores.picks(erm.by(rule)))
    ]
    caption = (
        f"Each selection rule on the same runs of ERM, on {scores.name} ({scores.evidence}): "
        f"{TITLES[scores.metric]} in percent, mean over {seeds(scores)} (standard error)."
    )
    return Table("selection", caption, ["Rule", "Steps picked", "Seeds", "OOD test"], cells)
