"""The papers' tables, with a study's scores beside the quoted ones."""

from collections.abc import Iterator

from tdlib.analyse.scores import Scores, Variant
from tdlib.data.dataset import SPLIT_TITLES
from tdlib.methods import REFERENCE
from tdlib.metrics import TITLES
from tdlib.report import quoted
from tdlib.report.tables import mean, seeds
from tdlib.selection import AT_EPOCHS
from tdlib.table import Table

_SHORT = TITLES | {"worst_region_accuracy": "worst region"}
_IRIE_SPLITS = ("id_val", "val", "id_test", "test")


def paper_tables(scores: Scores) -> Iterator[Table]:
    """Those that this study has the runs for."""
    ablation = list(filter(None, map(scores.main, quoted.GAO_TABLE_1)))
    if ablation and scores.id_split:
        yield _gao_1(scores, ablation, scores.id_split)
    if erm := scores.main(REFERENCE):
        for name, make in {"irie-table-1": _irie_1, "irie-table-2": _irie_2}.items():
            if name in scores.traits.figures and "val" in scores.splits:
                yield make(scores, erm)
        yield _selection(scores, erm)


def _gao_1(scores: Scores, variants: list[Variant], id_split: str) -> Table:
    ours = {f"ID, {scores.evidence}": id_split, f"OOD, {scores.evidence}": "test"}
    rows = (
        {"Method": each.title, "Seeds": str(len(scores.by_seed(each)))}
        | {title: mean(scores.by_seed(each, split)) for title, split in ours.items()}
        | dict(zip(("ID, quoted", "OOD, quoted"), quoted.GAO_TABLE_1[each.method], strict=True))
        for each in variants
    )
    caption = (
        f"After Table 1 of Gao et al.: test {TITLES[scores.metric]} in percent, mean over {seeds(scores)} "
        f"(standard error), on {scores.name}. The quoted columns are the paper's, on iWildCam (five seeds)."
    )
    return Table.of("gao-table-1", caption, rows, best=ours)


def _irie_1(scores: Scores, erm: Variant) -> Table:
    whens = {"each epoch": AT_EPOCHS}
    if not scores.log(erm).epoch_end.all():
        whens["frequent"] = ""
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
        [scores.evidence, name, _SHORT[by], str(count), *(cell(variant, *column) for column in columns)]
        for name, by, variant in rows
        if (count := len(scores.by_seed(variant)))
    ]
    for line in published.strip().splitlines():
        name, by, *figures = map(str.strip, line.split("|"))
        cells.append(["quoted", name, by, "3", *figures])
    titles = [f"{SPLIT_TITLES[split]} {_SHORT[metric]}" for split, metric in columns]
    caption = (
        f"After Table {number} of Irie et al.: ERM in percent, mean over {seeds(scores)} "
        f"(standard deviation, ddof 0), selected on OOD validation, on {scores.name}. "
        f"The quoted rows are the paper's, on {benchmark}."
    )
    return Table(f"irie-table-{number}", caption, ["Evidence", "Run", "Selected by", "Seeds", *titles], cells)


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
