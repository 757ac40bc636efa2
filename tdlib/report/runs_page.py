"""What stands behind a report's numbers: each method's difference at each domain, and each of its runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from tdlib.analyse.intervals import points
from tdlib.analyse.scores import Scores, Variant
from tdlib.data.dataset import SPLIT_TITLES
from tdlib.metrics import TITLES
from tdlib.report.records import Records
from tdlib.report.tables import MOST_ROWS, as_written, percent
from tdlib.table import Table


class Chart(NamedTuple):
    """Curves for the page to draw. Hundreds of them would be slow and large as pictures."""

    title: str
    low: str
    high: str
    lines: dict[str, str]
    """Each split's points, as `x,y x,y` in a square of side 100."""


def anchor(scores: Scores, variant: Variant) -> str:
    """A variant's name may be any text, so a method's later variants are numbered."""
    if variant.by_fold:
        return f"{scores.name}-by-fold"
    place = [each for each in scores.variants if each.method == variant.method].index(variant)
    return f"{scores.name}-{variant.method}" + f"-{place + 1}" * (place > 0)


def methods(scores: Scores, homes: dict[str, Records], out: Path) -> Iterator[dict[str, Any]]:
    """What the page shows of each variant. `out` is the folder that the page goes to."""
    logs = dict(iter(scores.curves.groupby("run")))
    for variant in dict.fromkeys(scores.leading + scores.variants):
        picks = scores.picks(variant).sort_values(["seed", "fold"]).itertuples()
        yield {
            "variant": variant,
            "anchor": anchor(scores, variant),
            "gaps": [(each, scores.difference(variant, each)) for each in scores.rivals(variant)],
            "table": _by_domain(scores, variant),
            "runs": [_run(scores, pick, logs[pick.run], homes[pick.run], out) for pick in picks],
        }


def _by_domain(scores: Scores, variant: Variant) -> Table:
    domains = scores.domains("test")
    images = domains.sizes.sort_values(ascending=False, kind="stable")
    text = pd.DataFrame({"Images": images.map("{:,.0f}".format)})
    text["Score"] = scores.by_domain(variant).map(percent)
    for each in scores.rivals(variant):
        text[f"Minus {each.title}"] = scores.difference(variant, each).by_domain.map(points)
    caption = f"At each test {scores.noun}: {domains.title} in percent, as the mean over seeds."
    header, cells = [scores.noun.capitalize(), *text], text.fillna("").reset_index().values.tolist()
    return Table(
        f"{variant.method}-by-domain", caption, header, cells, leading=list(images.index[:MOST_ROWS])
    )


def _run(scores: Scores, pick: Any, log: pd.DataFrame, home: Records, out: Path) -> dict[str, Any]:
    run, scored = home.folder.run(pick.run), log[log.metric == scores.metric]
    charts = [(f"{TITLES[scores.metric]} (%)", scored, 100), ("Training loss", log[log.metric == "loss"], 1)]
    picked, last = scored[scored.step == pick.step], log.step.max()
    settings = scores.settings(pick.run)
    if "epochs" in settings:  # They overrule the steps.
        del settings["steps"]
    return {
        "pick": pick,
        "steps": last,
        "scores": dict(zip(picked.split.map(SPLIT_TITLES), picked.value.map(percent), strict=True)),
        "settings": {name: as_written(value) for name, value in settings.items()},
        "charts": [_chart(*each, last) for each in charts if each[1].step.nunique() > 1],
        "notebook": _link(run.notebook_path, out) if run.notebook_path.exists() else "",
        "here": run.metadata_path.exists(),
        "study": home.about,
    }


def _chart(title: str, log: pd.DataFrame, scale: float, last: int) -> Chart:
    low, high = log.value.min(), log.value.max()
    xs, ys = 100 * log.step / last, 100 * (high - log.value) / (high - low or 1)
    lines: dict[str, str] = {}
    for split, x, y in zip(log.split, xs, ys, strict=True):
        lines[split] = f"{lines.get(split, '')}{x:.1f},{y:.1f} "
    return Chart(title, f"{scale * low:.3g}", f"{scale * high:.3g}", lines)


def _link(path: Path, out: Path) -> str:
    """Relative where it can be, so that the folder can be moved."""
    path, out = path.resolve(), out.resolve()
    return quote(path.relative_to(out).as_posix()) if path.is_relative_to(out) else path.as_uri()
