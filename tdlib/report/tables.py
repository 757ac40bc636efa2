"""The report's tables of scores and differences, as text that Markdown, LaTeX and HTML can each show."""

from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd

from tdlib.analyse import robustness
from tdlib.analyse.class_mix import gain_from_mix
from tdlib.analyse.domains import NEW_DOMAINS, Difference
from tdlib.analyse.intervals import points
from tdlib.analyse.scores import REFERENCE, Scores, Variant
from tdlib.files import as_text
from tdlib.metrics import TITLES
from tdlib.table import Table

SPLIT_TITLES = {"id_val": "ID val", "val": "OOD val", "id_test": "ID test", "test": "OOD test"}
_DIFFERENCES = [
    *("dataset", "evidence", "method", "variant", "against", "split"),
    *("estimate", "low", "high", "scope", "seeds", "beside"),
]


def mean(values: pd.Series, deviation: bool = False) -> str:
    """In percent, with the standard error, or the standard deviation as Irie et al. give it."""
    if values.empty:
        return ""
    spread = values.std(ddof=0) if deviation else values.sem()
    return f"{100 * values.mean():.1f}" + (f" ({100 * spread:.1f})" if len(values) > 1 else "")


def highest(columns: dict[int, list[pd.Series]]) -> frozenset[tuple[int, int]]:
    """In each of these columns, the cells with the highest mean, as it is printed."""
    means = pd.DataFrame({at: [round(each.mean(), 3) for each in rows] for at, rows in columns.items()})
    return frozenset((row, at) for at in means for row in means.index[means[at] == means[at].max()])


def seeds(scores: Scores) -> str:
    counts = [len(scores.by_seed(variant)) for variant in scores.variants]
    return " to ".join(map(str, sorted({min(counts), max(counts)}))) + " seed" + "s" * (max(counts) > 1)


def _intervals(scores: Scores) -> str:
    places = scores.traits.domain_noun
    if scores.scope() == NEW_DOMAINS:
        covered = f"widened by a bootstrap over {places}"
    else:
        covered = f"and say nothing of other {places}"
    return f"Brackets are 95% Student's t intervals over paired seeds, {covered}."


def _in_points(scores: Scores) -> str:
    return f"{scores.name} ({scores.evidence}), in points of {TITLES[scores.metric]} over {seeds(scores)}"


def _with_domains(scores: Scores, table: Table, gaps: Sequence[Difference | None]) -> Table:
    """Add a column for what the test domains have to do with each row's difference."""
    column = [gap.beside() if gap else "" for gap in gaps]
    if not any(column):
        return table
    places = scores.traits.domain_noun
    return table._replace(
        caption=f"{table.caption} The last column has the number of test {places} at which the difference is "
        "positive, and its value without the one that helps it most.",
        header=[*table.header, f"Across {places}"],
        cells=[[*row, cell] for row, cell in zip(table.cells, column, strict=True)],
    )


def score_table(scores: Scores) -> Table:
    variants, reference = scores.variants, scores.reference
    splits = [split for split in (scores.id_split, "val", "test") if split and split in scores.splits]
    columns = {SPLIT_TITLES[split]: [scores.by_seed(each, split) for each in variants] for split in splits}
    counts = [len(scores.by_seed(each)) for each in variants]
    rules = ", ".join(scores.results.selected_by[scores.results.primary].unique())
    caption = (
        f"{scores.name} ({scores.evidence}): {TITLES[scores.metric]} in percent, as the mean over "
        f"{seeds(scores)} (standard error), with the best in bold. {_intervals(scores)} "
        f"Checkpoints are selected by the rule {rules}."
    )
    if scores.folds > 1:
        caption += f" Each seed's {scores.folds} folds are pooled."
    areas = [scores.by_seed(each, "test", "auroc") for each in variants]
    if any(map(len, areas)):  # A mean over fewer seeds than its row names would mislead.
        columns["OOD test AUROC"] = [
            each[: n * (len(each) == n)] for each, n in zip(areas, counts, strict=True)
        ]
        caption += " AUROC is how well a model ranks images, whatever its threshold: 50 is chance."

    text = {"Method": [each.title for each in variants], "Seeds": list(map(str, counts))}
    text |= {name: list(map(mean, column)) for name, column in columns.items()}
    gaps = [
        scores.difference(each, reference) if reference and each != reference else None for each in variants
    ]
    if reference:
        text[f"OOD test minus {reference.title}"] = [gap.text() if gap else "" for gap in gaps]
    cells = [list(row) for row in zip(*text.values(), strict=True)]
    table = Table("scores", caption, list(text), cells, highest(dict(enumerate(columns.values(), 2))))
    return _with_domains(scores, table, gaps)


def check_tables(scores: Scores) -> Iterator[Table]:
    """What each gain is owed to."""
    made = (make(scores) for make in (_controls, _class_mix, _compute, _above_the_line))
    return (table for table in made if table and table.cells)


def _controls(scores: Scores) -> Table:
    splits = [split for split in (scores.id_split, "test") if split]
    pairs = [(each, control) for each in scores.variants if (control := scores.control(each))]
    cells = [
        [ours.title, control.title, *(scores.difference(ours, control, split).text() for split in splits)]
        for ours, control in pairs
    ]
    caption = f"Each method minus its control, on {_in_points(scores)}. {_intervals(scores)}"
    table = Table(
        "controls", caption, ["Method", "Its control", *map(SPLIT_TITLES.__getitem__, splits)], cells
    )
    return _with_domains(scores, table, [scores.difference(*pair) for pair in pairs])


def _class_mix(scores: Scores) -> Table | None:
    if not (reference := scores.reference):
        return None
    ways = {"From the overall mix": False}
    if len(scores.domains("test").sizes) > 1:
        ways["From each domain's mix"] = True
    cells = [
        [
            each.title,
            points(scores.difference(each, reference).estimate),
            *(points(gain_from_mix(scores, each, reference, way)[0]) for way in ways.values()),
        ]
        for each in scores.variants
        if each != reference and scores.shared_seeds(each, reference)
    ]
    caption = (
        f"How much of each difference from {reference.title} on OOD test comes from predicting some classes "
        f"more often, on {_in_points(scores)}. The rest comes from telling the classes apart better or worse."
    )
    if len(ways) > 1:
        caption += " Each domain's mix includes the overall one."
    return Table("class-mix", caption, ["Method", "Difference", *ways], cells)


def _compute(scores: Scores) -> Table | None:
    if not any(scores.method(each).pretrain_stage for each in scores.variants):
        return None
    images = pd.Series({each.title: scores.compute(each).images for each in scores.variants}).dropna()
    cells = [[title, f"{n:,.0f}", f"{n / images.min():.1f}"] for title, n in images.items()]
    caption = (
        f"Total compute on {scores.name}: how many images pass through training to make one model. "
        "A teacher and pretraining count, and a small crop by its area. Scoring and tuning do not."
    )
    return Table("compute", caption, ["Method", "Images trained on", "Times the least"], cells)


def _above_the_line(scores: Scores) -> Table | None:
    if "above-the-line" not in scores.traits.figures or not (line := robustness.fit_line(scores)):
        return None
    heights = {each.title: robustness.height(scores, line, each) for each in scores.variants}
    caption = (
        "Effective robustness: how far each method's OOD score lies above what its ID score predicts, "
        f"on {_in_points(scores)}. {_intervals(scores)} They include the uncertainty of the line."
    )
    cells = [[title, height.text()] for title, height in heights.items()]
    table = Table("above-the-line", caption, ["Method", "Above the ID–OOD line"], cells)
    return _with_domains(scores, table, list(heights.values()))


def differences(scores: Scores) -> pd.DataFrame:
    """Each variant minus the reference and minus its control, on `test` and in distribution."""
    rows = []
    for ours in scores.variants:
        others = dict.fromkeys([scores.main(REFERENCE), scores.reference, scores.control(ours)])
        for other, split in product(others, ("test", scores.id_split)):
            if other and split and other != ours and (shared := scores.shared_seeds(ours, other)):
                gap = scores.difference(ours, other, split)
                what = scores.name, scores.evidence, ours.method, ours.name, as_text(other.method), split
                rows.append((*what, *gap.bounds, gap.scope, len(shared), gap.beside()))
    return pd.DataFrame(rows, columns=_DIFFERENCES).round(6)


def _accuracy(scores: Scores, variant: Variant, by: str) -> pd.DataFrame:
    """`images` and `accuracy` on `test` for each `domain`, `region` or `class`, as the mean over seeds."""
    counts = pd.concat(each_seed := scores.counts(variant, "test"), ignore_index=True)
    counts["class"] = counts.label.map(dict(enumerate(scores.classes)))
    counts["right"] = counts.n * (counts.label == counts.prediction)
    sums = counts[counts[by] != ""].groupby(by)[["n", "right"]].sum()
    images, accuracy = sums.n // len(each_seed), (sums.right / sums.n).round(6)
    return pd.DataFrame({"seeds": len(each_seed), "images": images, "accuracy": accuracy})


def breakdown(scores: Scores, by: str) -> pd.DataFrame:
    parts = {(scores.name, each.method, each.name): _accuracy(scores, each, by) for each in scores.variants}
    table = pd.concat(parts, names=["dataset", "method", "variant"]).reset_index()
    return table[["dataset", "method", "variant", "seeds", by, "images", "accuracy"]]


def breakdown_table(scores: Scores, by: str) -> Table:
    shown = dict.fromkeys(filter(None, (scores.chosen, scores.featured, scores.reference)))
    parts = {each.title: _accuracy(scores, each, by) for each in shown}
    text = pd.DataFrame({title: (100 * part.accuracy).map("{:.1f}".format) for title, part in parts.items()})
    text.insert(0, "Images", parts[scores.chosen.title].images.astype(str), allow_duplicates=True)
    caption = (
        f"{scores.name} ({scores.evidence}): accuracy on OOD test for each {by}, "
        f"in percent, as the mean over {seeds(scores)}."
    )
    if by == "domain" and (pair := scores.featured_pair):
        text["Difference"] = scores.difference(*pair).by_domain.map(points)
        text["From its mix"] = gain_from_mix(scores, *pair, each_domain=True)[1].map(points)
        caption += (
            f" The difference is {pair[0].title} minus {pair[1].title}, in points of "
            f"{scores.domains('test').title}, with the part that comes from its predicted mix of classes."
        )
    return Table(f"by-{by}", caption, [by.capitalize(), *text], text.fillna("").reset_index().values.tolist())
