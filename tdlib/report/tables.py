"""The report's tables, the papers' among them, as text that Markdown, LaTeX and HTML can each show."""

from collections.abc import Iterator

import pandas as pd

from tdlib.analyse import robustness
from tdlib.analyse.scores import Row, Scores
from tdlib.metrics import TITLES
from tdlib.report import quoted
from tdlib.selection import AT_EPOCHS
from tdlib.table import Table

_SPLITS = {"id_val": "ID val", "val": "OOD val", "id_test": "ID test", "test": "OOD test"}
_SHORT = TITLES | {"worst_region_accuracy": "worst region"}


def _mean(values: pd.Series, deviation: bool = False) -> str:
    if values.empty:
        return ""
    spread = values.std(ddof=0) if deviation else values.sem()
    return f"{100 * values.mean():.1f}" + (f" ({100 * spread:.1f})" if len(values) > 1 else "")


def _best(columns: dict[int, list[pd.Series]]) -> frozenset[tuple[int, int]]:
    """In each of these columns, the cells with the highest mean, as it is printed."""
    means = pd.DataFrame({at: [round(each.mean(), 3) for each in rows] for at, rows in columns.items()})
    return frozenset((row, at) for at in means for row in means.index[means[at] == means[at].max()])


def _seeds(scores: Scores) -> str:
    counts = sorted({len(scores.by_seed(row)) for row in scores.rows})
    return " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]]))) + " seed" + "s" * (counts[-1] > 1)


def _intervals(scores: Scores) -> str:
    resampled = f", widened by a bootstrap over {scores.units}" * (scores.domain_draws("test") is not None)
    return f"Brackets are 95% Student's t intervals over paired seeds{resampled}."


def score_table(scores: Scores) -> Table:
    reference = scores.reference
    splits = [split for split in (scores.id_split, "val", "test") if split and split in scores.splits]
    columns = {_SPLITS[split]: [scores.by_seed(row, split) for row in scores.rows] for split in splits}
    if any(map(len, areas := [scores.by_seed(row, "test", "auroc") for row in scores.rows])):
        columns["OOD test AUROC"] = areas
    header = ["Method", "Seeds", *columns]
    cells = [
        [row.title, str(len(scores.by_seed(row))), *(_mean(each[place]) for each in columns.values())]
        for place, row in enumerate(scores.rows)
    ]
    for row, area, line in zip(scores.rows, areas, cells, strict=True):
        if 0 < len(area) < len(scores.by_seed(row)):  # Runs of format 1 logged no AUROC.
            line[-1] += f", {len(area)} seeds"
    if reference:
        header.append(f"OOD test minus {reference.title}")
        for row, line in zip(scores.rows, cells, strict=True):
            line.append("" if row == reference else scores.difference(row, reference).text())
    rules = ", ".join(scores.results.selected_by[scores.results.primary].unique())
    pooled = f" Each seed's {folds} folds are pooled." if (folds := scores.folds) > 1 else ""
    ranking = " AUROC is how well a model ranks images, whatever its threshold: 50 is chance."
    caption = (
        f"{scores.name} ({scores.evidence}): {TITLES[scores.metric]} in percent, as the mean over "
        f"{_seeds(scores)} (standard error), with the best in bold. {_intervals(scores)} "
        f"Checkpoints are selected by the rule {rules}.{pooled}{ranking * ('OOD test AUROC' in columns)}"
    )
    return Table("scores", caption, header, cells, _best(dict(enumerate(columns.values(), 2))))


def check_tables(scores: Scores) -> Iterator[Table]:
    """What a gain is owed to: each method beside its control, and its height above the ID–OOD line."""
    about = f"{scores.name} ({scores.evidence}), in points of {TITLES[scores.metric]} over {_seeds(scores)}"
    splits = [split for split in (scores.id_split, "test") if split]
    cells = [
        [row.title, control.title, *(scores.difference(row, control, split).text() for split in splits)]
        for row in scores.rows
        if (control := scores.control(row))
    ]
    if cells:
        caption = f"Each method minus its control, on {about}. {_intervals(scores)}"
        yield Table("controls", caption, ["Method", "Its control", *map(_SPLITS.__getitem__, splits)], cells)
    if any(scores.method(row).pretrain_stage for row in scores.rows):
        work = {row.title: scores.images_trained_on(row) for row in scores.rows}
        cells = [[title, f"{n:,.0f}", f"{n / min(work.values()):.1f}"] for title, n in work.items() if n > 0]
        caption = (
            f"Total compute on {scores.name}: how many images pass through training to make one model. "
            "A teacher and pretraining count, and a small crop by its area. Scoring and tuning do not."
        )
        yield Table("compute", caption, ["Method", "Images trained on", "Times the least"], cells)
    if "above-the-line" in scores.traits.figures and (fit := robustness.fit_line(scores)):
        cells = [[row.title, robustness.height(scores, fit, row).text()] for row in scores.rows]
        caption = (
            f"Effective robustness: how far each method's OOD score lies above what its ID score predicts, "
            f"on {about}. {_intervals(scores)} They include the uncertainty of the line."
        )
        yield Table("above-the-line", caption, ["Method", "Above the ID–OOD line"], cells)


def paper_tables(scores: Scores) -> Iterator[Table]:
    """Those that this study has the runs for."""
    ablation = [row for method in quoted.GAO_TABLE_1 if (row := scores.main(method))]
    if ablation and scores.id_split:
        yield _ablation(scores, ablation, scores.id_split)
    if erm := scores.main("erm"):
        if {"irie-table-1", "irie-table-2"}.intersection(scores.traits.figures) and "val" in scores.splits:
            yield _irie(scores, erm)
        yield _rules(scores, erm)


def _ablation(scores: Scores, rows: list[Row], inside: str) -> Table:
    cells = [
        [
            row.title,
            str(len(scores.by_seed(row))),
            _mean(scores.by_seed(row, inside)),
            _mean(scores.by_seed(row)),
            *quoted.GAO_TABLE_1[row.method],
        ]
        for row in rows
    ]
    header = [
        "Method",
        "Seeds",
        f"ID, {scores.evidence}",
        f"OOD, {scores.evidence}",
        "ID, quoted",
        "OOD, quoted",
    ]
    caption = (
        f"After Table 1 of Gao et al.: test macro-F1 in percent, mean over {_seeds(scores)} "
        f"(standard error), on {scores.name}. "
        "The quoted columns are the paper's, on iWildCam with five seeds."
    )
    best = _best({2 + n: [scores.by_seed(row, s) for row in rows] for n, s in enumerate([inside, "test"])})
    return Table("gao-table-1", caption, header, cells, best)


def _irie(scores: Scores, erm: Row) -> Table:
    metrics = ["accuracy", scores.metric]
    if "irie-table-1" in scores.traits.figures:
        number, published, benchmark = 1, quoted.IRIE_TABLE_1, "iWildCam"
        often = not scores.curves.epoch_end[scores.curves.run.isin(scores.picks(erm).run)].all()
        whens = {"each epoch": AT_EPOCHS} | ({"frequent": ""} if often else {})
        rows = [(name, by, erm.by(f"val:{by}{when}")) for name, when in whens.items() for by in metrics[::-1]]
    else:
        number, published, benchmark = 2, quoted.IRIE_TABLE_2, "FMoW"
        variants = [row for row in scores.rows if row.method == "erm"]
        rows = [
            (row.title.removeprefix("ERM, "), by, row.by(f"val:{by}")) for row in variants for by in metrics
        ]
        rows += [("Fish", scores.metric, fish)] if (fish := scores.main("fish")) else []
    columns = [(metric, split) for metric in metrics for split in _SPLITS]
    cells = [
        [scores.evidence, name, _SHORT[by], str(len(scores.by_seed(row)))]
        + [_mean(scores.by_seed(row, s, m), deviation=True) if s in scores.splits else "" for m, s in columns]
        for name, by, row in rows
        if len(scores.picks(row))
    ]
    cells += [["quoted", name, by, "3", *rest] for name, by, *rest in quoted.rows_of(published)]
    header = ["Evidence", "Run", "Selected by", "Seeds", *(f"{_SPLITS[s]} {_SHORT[m]}" for m, s in columns)]
    caption = (
        f"After Table {number} of Irie et al.: ERM in percent, mean over {_seeds(scores)} "
        "(standard deviation, ddof 0), selected "
        f"on OOD validation, on {scores.name}. The quoted rows are the paper's, on {benchmark}."
    )
    return Table(f"irie-table-{number}", caption, header, cells)


def _rules(scores: Scores, erm: Row) -> Table:
    rules = scores.results.selected_by[scores.results.run.isin(scores.picks(erm).run)].unique()
    cells = [
        [
            row.rule or "",
            ", ".join(map(str, picks.step)),
            str(picks.seed.nunique()),
            _mean(scores.by_seed(row)),
        ]
        for row in map(erm.by, rules)
        if len(picks := scores.picks(row))
    ]
    caption = (
        f"Each selection rule on the same runs of ERM, on {scores.name} ({scores.evidence}): "
        f"{TITLES[scores.metric]} in percent, mean over {_seeds(scores)} (standard error)."
    )
    return Table("selection", caption, ["Rule", "Steps picked", "Seeds", "OOD test"], cells)


def breakdown(scores: Scores, by: str) -> pd.DataFrame:
    """Accuracy on `test` for each `domain`, `region` or `class`, with its size, as the mean over seeds."""
    parts = []
    for row in scores.rows:
        counts = pd.concat(seeds := scores.counts(row, "test"))
        key = counts.label.map(scores.classes.__getitem__).rename(by) if by == "class" else counts[by]
        sums = (
            counts.assign(right=counts.n * (counts.label == counts.prediction))
            .groupby(key)[["n", "right"]]
            .sum()
        )
        about = {"dataset": scores.name, "method": row.method, "variant": row.variant, "seeds": len(seeds)}
        columns = {by: sums.index, "images": sums.n // len(seeds), "accuracy": (sums.right / sums.n).round(6)}
        parts.append(pd.DataFrame(about | columns).reset_index(drop=True))
    return pd.concat(parts)


def breakdown_table(scores: Scores, parts: pd.DataFrame, by: str, rows: list[Row]) -> Table:
    own = [parts[(parts.method == row.method) & (parts.variant == row.variant)].set_index(by) for row in rows]
    shares = pd.concat([each.accuracy for each in own], axis=1)
    cells = [
        [name, str(n), *(f"{100 * x:.1f}" for x in shares.loc[name])] for name, n in own[0].images.items()
    ]
    caption = (
        f"{scores.name} ({scores.evidence}): accuracy on OOD test for each {by}, "
        f"in percent, as the mean over {own[0].seeds.iloc[0]} seeds."
    )
    return Table(f"by-{by}", caption, [by.capitalize(), "Images", *(row.title for row in rows)], cells)
