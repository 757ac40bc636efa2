"""The report's tables of scores and differences, as text that Markdown, LaTeX and HTML can each show."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from tdlib.analyse import robustness
from tdlib.analyse.class_mix import gain_from_mix
from tdlib.analyse.domains import NEW_DOMAINS, Difference
from tdlib.analyse.intervals import points
from tdlib.analyse.scores import Scores, Variant
from tdlib.data.dataset import SPLIT_TITLES
from tdlib.files import as_text
from tdlib.methods import REFERENCE
from tdlib.metrics import TITLES
from tdlib.table import Table

_DIFFERENCES = [
    *("dataset", "evidence", "method", "variant", "against", "split"),
    *("estimate", "low", "high", "scope", "seeds", "beside"),
]
MOST_ROWS = 12
"""Of a long table, that a page shows unfolded."""


def percent(score: float) -> str:
    return points(score, ".1f")


def as_written(setting: object) -> str:
    return f"{setting:g}" if isinstance(setting, float) else str(setting)


def mean(values: pd.Series, deviation: bool = False) -> str:
    """In percent, with the standard error, or the standard deviation as Irie et al. give it."""
    if values.empty:
        return ""
    spread = values.std(ddof=0) if deviation else values.sem()
    return f"{100 * values.mean():.1f}" + (f" ({100 * spread:.1f})" if len(values) > 1 else "")


def seeds(scores: Scores) -> str:
    counts = [len(scores.by_seed(variant)) for variant in scores.variants]
    return " to ".join(map(str, sorted({min(counts), max(counts)}))) + " seed" + "s" * (max(counts) > 1)


def _intervals(scores: Scores) -> str:
    places, new = scores.traits.domain_noun, scores.scope() == NEW_DOMAINS
    covered = f"widened by a bootstrap over {places}" if new else f"and say nothing of other {places}"
    said = f"Brackets are 95% Student's t intervals over paired seeds, {covered}."
    if len(scores.domains("test").sizes) > 1:
        said += f" Beside a difference is its value without the one of the test {places} that helps it most."
    return said


def _in_points(scores: Scores) -> str:
    return f"{scores.name} ({scores.evidence}), in points of {TITLES[scores.metric]} over {seeds(scores)}"


def _cells(scores: Scores, title: str, gap: Difference) -> dict[str, str]:
    return {title: gap.text(), f"Across {scores.traits.domain_noun}": gap.beside()}


def _leading_first(scores: Scores, table: Table) -> Table:
    return table._replace(leading=[each.title for each in scores.leading])


def score_table(scores: Scores) -> Table:
    splits = [split for split in (scores.id_split, "val", "test") if split and split in scores.splits]
    reference, rows = scores.reference, []
    for variant in scores.variants:
        count, areas = len(scores.by_seed(variant)), scores.by_seed(variant, "test", "auroc")
        row = {"Method": variant.title, "Seeds": str(count)}
        row |= {SPLIT_TITLES[split]: mean(scores.by_seed(variant, split)) for split in splits}
        row["OOD test AUROC"] = mean(areas) if len(areas) == count else ""
        if reference and variant != reference:
            row |= _cells(scores, f"OOD test minus {reference.title}", scores.difference(variant, reference))
        rows.append(row)
    rules = ", ".join(scores.results.selected_by[scores.results.primary].unique())
    caption = (
        f"{scores.name} ({scores.evidence}): {TITLES[scores.metric]} in percent, as the mean over "
        f"{seeds(scores)} (standard error), with the best in bold. {_intervals(scores)} "
        f"Checkpoints are selected by the rule {rules}."
    )
    if scores.folds > 1:
        caption += f" Each seed's {scores.folds} folds are pooled."
    if any(row["OOD test AUROC"] for row in rows):
        caption += " AUROC is how well a model ranks images, whatever its threshold: 50 is chance."
    return _leading_first(
        scores, Table.of("scores", caption, rows, best=[*SPLIT_TITLES.values(), "OOD test AUROC"])
    )


def check_tables(scores: Scores) -> Iterator[Table]:
    """What each gain is owed to."""
    made = [_controls(scores)]
    if scores.reference:
        made.append(_class_mix(scores, scores.reference))
    if any(scores.method(each).pretrain_stage for each in scores.variants):
        made.append(_compute(scores))
    if "above-the-line" in scores.traits.figures and (line := robustness.fit_line(scores)):
        made.append(_above_the_line(scores, line))
    return (_leading_first(scores, table) for table in made)


def _controls(scores: Scores) -> Table:
    rows = []
    for variant in scores.variants:
        if control := scores.control(variant):
            row = {"Method": variant.title, "Its control": control.title}
            if split := scores.id_split:
                row[SPLIT_TITLES[split]] = scores.difference(variant, control, split).text()
            rows.append(row | _cells(scores, "OOD test", scores.difference(variant, control)))
    caption = f"Each method minus its control, on {_in_points(scores)}. {_intervals(scores)}"
    return Table.of("controls", caption, rows)


def _class_mix(scores: Scores, reference: Variant) -> Table:
    ways = {"From the overall mix": False}
    if len(scores.domains("test").sizes) > 1:
        ways[f"From each {scores.noun}'s mix"] = True
    rows = (
        {"Method": each.title, "Difference": points(scores.difference(each, reference).estimate)}
        | {title: points(gain_from_mix(scores, each, reference, way)[0]) for title, way in ways.items()}
        for each in scores.variants
        if each != reference and scores.shared_seeds(each, reference)
    )
    caption = (
        f"How much of each difference from {reference.title} on OOD test comes from predicting some classes "
        f"more often, on {_in_points(scores)}. The rest comes from telling the classes apart better or worse."
    )
    return Table.of("class-mix", caption, rows)


def _compute(scores: Scores) -> Table:
    images = pd.Series({each.title: scores.compute(each).images for each in scores.variants}).dropna()
    cells = [[title, f"{n:,.0f}", f"{n / images.min():.1f}"] for title, n in images.items()]
    caption = (
        f"Total compute on {scores.name}: how many images pass through training to make one model. "
        "A teacher and pretraining count, and a small crop by its area. Scoring and tuning do not."
    )
    return Table("compute", caption, ["Method", "Images trained on", "Times the least"], cells)


def _above_the_line(scores: Scores, line: robustness.Line) -> Table:
    heights = {each.title: robustness.height(scores, line, each) for each in scores.variants}
    rows = ({"Method": name} | _cells(scores, "Above the ID–OOD line", heights[name]) for name in heights)
    caption = (
        "Effective robustness: how far each method's OOD score lies above what its ID score predicts, "
        f"on {_in_points(scores)}. {_intervals(scores)} The intervals include the uncertainty of the line."
    )
    return Table.of("above-the-line", caption, rows)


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
    """The leading methods side by side, from the largest row down. A domain's score is the main metric."""
    unit, noun = (scores.domains("test").title, scores.noun) if by == "domain" else ("accuracy", by)
    images = _accuracy(scores, scores.chosen, by).images.sort_values(ascending=False, kind="stable")
    text = pd.DataFrame({"Images": images.map("{:,}".format)})
    for each in scores.leading:
        found = scores.by_domain(each) if by == "domain" else _accuracy(scores, each, by).accuracy
        text.insert(text.shape[1], each.title, found.map(percent), allow_duplicates=True)
    caption = (
        f"{scores.name} ({scores.evidence}): {unit} on OOD test for each {noun}, "
        f"in percent, as the mean over {seeds(scores)}."
    )
    if (
        by == "domain"
        and (ours := scores.featured)
        and (reference := scores.reference) in scores.rivals(ours)
    ):
        assert reference
        text["Difference"] = scores.difference(ours, reference).by_domain.map(points)
        text["From its mix"] = gain_from_mix(scores, ours, reference, each_domain=True)[1].map(points)
        caption += (
            f" The difference is {ours.title} minus {reference.title}, "
            "with the part that comes from its predicted mix of classes."
        )
    cells = text.fillna("").reset_index().values.tolist()
    return Table(
        f"by-{by}", caption, [noun.capitalize(), *text], cells, leading=list(images.index[:MOST_ROWS])
    )
