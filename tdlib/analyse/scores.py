"""One dataset's records in a study, and the scores and differences that they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib import metrics
from tdlib.analyse import intervals
from tdlib.analyse.intervals import Interval
from tdlib.kinds import KINDS, Traits
from tdlib.methods import METHODS


class Row(NamedTuple):
    """A method's variant, at the checkpoints that a rule picks. No rule means the study's own."""

    method: str
    variant: str
    rule: str | None = None

    @property
    def title(self) -> str:
        return METHODS[self.method].title + ("" if self.variant == "default" else f", {self.variant}")

    def by(self, rule: str) -> "Row":
        return self._replace(rule=rule)


@dataclass(frozen=True, eq=False)
class Scores:
    """`docs/formats.md` describes the tables."""

    name: str
    kind: str
    evidence: str
    metric: str
    classes: list[str]
    about: str
    own_images: bool
    line: dict[str, float] | None
    runs: pd.DataFrame
    results: pd.DataFrame
    curves: pd.DataFrame
    confusion: pd.DataFrame
    census: pd.DataFrame
    colours: pd.DataFrame
    resampled_by: str = "domain"

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @cached_property
    def rows(self) -> list[Row]:
        """Each method and variant that has a whole seed, in the study's order."""
        planned = self.runs[["method", "variant"]].drop_duplicates().itertuples(index=False)
        return [row for row in map(Row._make, ((*each, None) for each in planned)) if len(self.picks(row))]

    def main(self, method: str) -> Row | None:
        """A method's first variant, which the claims are about."""
        variants = self.runs.variant[self.runs.method == method]
        return row if len(variants) and (row := Row(method, variants.iloc[0])) in self.rows else None

    @cached_property
    def targeted(self) -> Row | None:
        return next(
            (self.main(row.method) for row in self.rows if METHODS[row.method].family == "targeted"), None
        )

    @cached_property
    def splits(self) -> list[str]:
        """The splits that every run has."""
        sizes = self.results.groupby("split").run.nunique()
        return [split for split in ("id_val", "id_test", "val", "test") if sizes.get(split) == sizes.max()]

    @property
    def id_split(self) -> str | None:
        return next((split for split in ("id_test", "id_val") if split in self.splits), None)

    def picks(self, row: Row) -> pd.DataFrame:
        """`run, seed, step, selected_by`, for the seeds whose folds have all finished."""
        picks = self._picks[(self._picks.method == row.method) & (self._picks.variant == row.variant)]
        picks = picks[picks.selected_by == row.rule] if row.rule else picks[picks.primary]
        return picks[picks.groupby("seed").run.transform("size") == picks.folds]

    def counts(self, row: Row, split: str) -> dict[int, pd.DataFrame]:
        """Each seed's counts of (domain, region, label, prediction), with its folds pooled."""
        if (row, split) not in self._pooled:
            self._pooled[row, split] = {
                seed: pd.concat(
                    self._counts[run, step, split] for run, step in zip(at.run, at.step, strict=True)
                )
                for seed, at in self.picks(row).groupby("seed")
            }
        return self._pooled[row, split]

    def by_seed(self, row: Row, split: str = "test", metric: str | None = None) -> pd.Series:
        pooled = self.counts(row, split).items()
        return pd.Series(
            {seed: metrics.score(metric or self.metric, each) for seed, each in pooled}, dtype=float
        )

    def best(self, rows: list[Row]) -> Row | None:
        """The row with the highest mean score on `val`, or without that split on `id_val`."""
        split = next((split for split in ("val", "id_val") if split in self.splits), None)
        return max(rows, key=lambda row: self.by_seed(row, split).mean()) if split else None

    def difference(self, one: Row, other: Row, split: str = "test") -> Interval:
        """Over the seeds that both have. With ten domains or more, the interval covers the domains too."""
        gaps = (self.by_seed(one, split) - self.by_seed(other, split)).dropna()
        spreads = []
        if len(gaps) and (draws := self.domain_draws(split)) is not None:
            first, second = (self.resampled(row, split, list(gaps.index)) for row in (one, other))
            spreads.append(intervals.bootstrap_spread((first - second).mean(axis=0), draws.shape[1]))
        return intervals.over_seeds(gaps, spreads)

    def domain_draws(self, split: str) -> pd.DataFrame | None:
        return self._draws[split] if self._draws[split].shape[1] >= intervals.LEAST_DOMAINS else None

    def resampled(self, row: Row, split: str, seeds: list[int]) -> NDArray[np.float64]:
        """The score of each seed (rows) in each of the bootstrap's draws of domains (columns)."""
        counts = self.counts(row, split)
        return np.array([metrics.resampled(self.metric, counts[seed], self._draws[split]) for seed in seeds])

    @cached_property
    def _draws(self) -> dict[str, pd.DataFrame]:
        return {
            split: intervals.bootstrap_draws(each) for split, each in self.confusion.groupby("split").domain
        }

    @cached_property
    def _picks(self) -> pd.DataFrame:
        picks = self.results.drop_duplicates(["run", "variant", "selected_by"])
        return picks.merge(self.runs[["run", "variant", "folds"]])

    @cached_property
    def _counts(self) -> dict[tuple, pd.DataFrame]:
        return dict(iter(self.confusion.groupby(["run", "step", "split"])))

    @cached_property
    def _pooled(self) -> dict[tuple[Row, str], dict[int, pd.DataFrame]]:
        return {}
