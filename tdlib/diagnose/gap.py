"""The gap between ID and OOD validation under a quick model, and its two parts.

The score that the held-out domains are `expected` to have is the ID score with the classes reweighted to
their mix. From the ID score down to that is class mix, and from there down to the real one is appearance.
"""

from typing import NamedTuple

import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tdlib.analyse.domains import NEW_DOMAINS, Domains
from tdlib.analyse.intervals import LEAST_DOMAINS, Interval, t_interval
from tdlib.diagnose.sample import LEAST_IMAGES, fits, turns

_BLOCKS = 60
_CLASS = ["turn", "label", "like"]


class Gap(NamedTuple):
    id_score: float
    ood_score: float
    whole: Interval
    class_mix: Interval
    appearance: Interval
    scope: str
    by_domain: pd.DataFrame
    """Each held-out domain's `images`, `score` and `expected` score, the largest first."""


def predictions(table: pd.DataFrame, features: NDArray) -> pd.DataFrame:
    """The quick model is a logistic regression. Each image is predicted by fits that never saw its group."""
    parts = [table[:0].assign(held_out=False, prediction=0)]
    for turn in turns(table):
        for fitted, scored in fits(table, turn):
            model = make_pipeline(StandardScaler(), LogisticRegression(C=0.3, tol=1e-3, max_iter=2000))
            model.fit(features[fitted], table.label[fitted])
            parts.append(scored.assign(turn=turn, prediction=model.predict(features[scored.index])))
    return pd.concat(parts, ignore_index=True).assign(n=1.0)


def find_gap(predicted: pd.DataFrame, metric: str) -> Gap | None:
    """None if either side has too few images."""
    predicted = predicted[predicted.groupby("turn").held_out.transform("nunique") == 2]
    inside, outside = (_with_units(predicted[predicted.held_out == each]) for each in (False, True))
    if min(inside.row.nunique(), outside.row.nunique()) < LEAST_IMAGES:
        return None
    reweighted, expected = _match_classes(inside, outside)
    at_home, away = (Domains(metric, each.assign(domain=each.unit)) for each in (inside, outside))
    before, after, hoped, found = (
        domains.resample([each.assign(domain=each.unit)])
        for domains, each in [(at_home, inside), (at_home, reweighted), (away, expected), (away, outside)]
    )
    # The ID images and the held-out ones each add their luck. With too few units of either, nothing is sure.
    sure = at_home.scope == away.scope == NEW_DOMAINS
    whole, class_mix, appearance = (
        t_interval(
            high.whole[0] - low.whole[0], [*at_home.spreads(one), *away.spreads(other)] if sure else []
        )
        for high, low, one, other in [
            (before, found, before, found),
            (before, hoped, before - after, hoped),
            (hoped, found, after, hoped - found),
        ]
    )
    domains = Domains(metric, outside)
    scores = domains.resample([outside, expected]).alone
    by_domain = pd.DataFrame(
        {"images": outside.groupby("domain").row.nunique(), "score": scores[0], "expected": scores[1]}
    ).sort_values("images", ascending=False, kind="stable")
    return Gap(before.whole[0], found.whole[0], whole, class_mix, appearance, domains.scope, by_domain)


def _with_units(rows: pd.DataFrame) -> pd.DataFrame:
    """What an interval resamples: the domains if there are enough of them, or else blocks of whole groups."""
    many = rows.domain.nunique() >= LEAST_DOMAINS
    return rows.assign(unit=rows.domain if many else pd.factorize(rows.group)[0] % _BLOCKS)


def _match_classes(inside: pd.DataFrame, outside: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ID predictions with the held-out images' mix of classes; and the same, dealt out to those images.

    A held-out image is `like` the ID images of its class in its region, or if those are few, in any. One of
    a class that they lack altogether keeps its own prediction, so a new class counts as a change of mix.
    """
    cell = ["turn", "label", "region"]
    enough = inside[inside.groupby(cell).n.transform("size") >= LEAST_IMAGES]
    outside = outside.assign(like=outside.region.where(_among(outside[cell], enough), ""))
    inside = pd.concat([inside.assign(like=inside.region), inside.assign(like="")], ignore_index=True)
    inside["share"] = 1 / inside.groupby(_CLASS).n.transform("size")

    def joined(of_inside: list[str], of_outside: list[str]) -> pd.DataFrame:
        shares = inside.groupby([*_CLASS, "prediction", *of_inside], as_index=False).share.sum()
        pairs = outside.groupby([*_CLASS, "region", *of_outside], as_index=False).n.sum().merge(shares)
        return pairs.assign(n=pairs.n * pairs.share)

    reweighted, new = joined(["unit"], []), ~_among(outside[_CLASS], inside)
    return reweighted if len(reweighted) else inside, pd.concat(
        [joined([], ["unit", "domain"]), outside[new]]
    )


def _among(rows: pd.DataFrame, others: pd.DataFrame) -> NDArray:
    return pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(others[rows.columns]))
