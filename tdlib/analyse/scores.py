"""One dataset's records in a study, and the scores and differences that they give."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tdlib import metrics
from tdlib.analyse import intervals
from tdlib.analyse.intervals import Interval
from tdlib.folder import DEFAULT_VARIANT
from tdlib.kinds import KINDS, DatasetKind
from tdlib.methods import METHODS, Method


class Row(NamedTuple):
    """A method's variant, at the checkpoints that a rule picks. No rule means the study's own."""

    method: str
    variant: str
    rule: str | None = None
    by_fold: tuple[tuple[int, "Row"], ...] = ()
    """Where the folds chose different methods: each fold, and the row that it takes its runs from."""

    @property
    def title(self) -> str:
        if self.by_fold:
            return " / ".join(row.title for _, row in self.by_fold) + " (one for each fold)"
        name = METHODS[self.method].title if self.method in METHODS else self.method
        return name + ("" if self.variant == DEFAULT_VARIANT else f", {self.variant}")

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
    custom_methods: dict[str, dict] = field(default_factory=dict)
    """What the study recorded of the user's own methods."""
    final: list[dict] = field(default_factory=list)
    """The models that were trained on all images: the advised one first."""
    held_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    compared_with: str = "erm"
    """The method that the report takes differences from."""

    @property
    def traits(self) -> DatasetKind:
        return KINDS[self.kind]

    @cached_property
    def rows(self) -> list[Row]:
        """Each method and variant that has a whole seed, in the study's order."""
        planned = self.runs[["method", "variant"]].drop_duplicates().itertuples(index=False)
        return [row for row in (Row(*each) for each in planned) if len(self.picks(row))]

    def method(self, row: Row) -> Method:
        return METHODS.get(row.method) or Method(
            row.method, "", "custom", **self.custom_methods.get(row.method, {})
        )

    def control(self, row: Row) -> Row | None:
        return self.main(name) if not row.by_fold and (name := self.method(row).control) else None

    @property
    def reference(self) -> Row | None:
        return self.main(self.compared_with)

    def main(self, method: str) -> Row | None:
        """A method's first variant, which the claims are about."""
        variants = self.runs.variant[self.runs.method == method]
        return row if len(variants) and (row := Row(method, variants.iloc[0])) in self.rows else None

    @cached_property
    def targeted(self) -> Row | None:
        return next(
            (self.main(row.method) for row in self.rows if self.method(row).family == "targeted"), None
        )

    @cached_property
    def splits(self) -> list[str]:
        """The splits that every run has."""
        sizes = self.results.groupby("split").run.nunique()
        return [split for split in ("id_val", "id_test", "val", "test") if sizes.get(split) == sizes.max()]

    @property
    def folds(self) -> int:
        """The dataset's own. A method that hides half of the test labels has two runs in each."""
        return int(self.runs.folds.min())

    @property
    def units(self) -> str:
        """What an interval resamples."""
        return self.traits.domain_noun if self.resampled_by == "domain" else "patients"

    @property
    def id_split(self) -> str | None:
        return next((split for split in ("id_test", "id_val") if split in self.splits), None)

    def picks(self, row: Row) -> pd.DataFrame:
        """`run, seed, step, selected_by`, for the seeds whose folds have all finished."""
        if row.by_fold:
            parts = [self.picks(each).query(f"fold % {self.folds} == {fold}") for fold, each in row.by_fold]
            picks = pd.concat(parts)
            return picks[picks.seed.isin(set.intersection(*(set(part.seed) for part in parts)))]
        picks = self._picks[(self._picks.method == row.method) & (self._picks.variant == row.variant)]
        picks = picks[picks.selected_by == row.rule] if row.rule else picks[picks.primary]
        return picks[picks.groupby("seed").run.transform("size") == picks.folds]

    def logged(self, row: Row, split: str, metric: str) -> pd.DataFrame:
        """`run, seed, fold, value`: each run's own score, at the checkpoint that the row picks."""
        scores = self.results[(self.results.split == split) & (self.results.metric == metric)]
        return scores.merge(self.picks(row)[["run", "variant", "selected_by"]])

    def images_trained_on(self, row: Row) -> float:
        """By one run and its earlier stages, counting an image each time that a step trains on it."""
        return self.runs.reindex(columns=["images"]).images[self.runs.run.isin(self.picks(row).run)].mean()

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
        """Each seed's folds are pooled. AUROC ranks one model's outputs, so its folds are averaged."""
        if (key := (row, split, metric or self.metric)) not in self._by_seed:
            if metric == "auroc":
                found = self.logged(row, split, metric).groupby("seed").value.mean()
            else:
                found = {seed: metrics.score(key[2], each) for seed, each in self.counts(row, split).items()}
            self._by_seed[key] = pd.Series(found, dtype=float)
        return self._by_seed[key]

    def best(self, rows: list[Row]) -> Row | None:
        """In each fold, the row with the highest mean score on `val`, or without that split on `id_val`.

        One fold's validation domains are another's test domains, so a choice made on all folds together
        would have seen test.
        """
        split = next((split for split in ("val", "id_val") if split in self.splits), None)
        if not split or not rows:
            return None
        logs = [self.logged(row, split, self.metric) for row in rows]
        means = pd.DataFrame([log.groupby(log.fold % self.folds).value.mean() for log in logs])
        winners = {int(fold): rows[means[fold].argmax()] for fold in means}
        if len(set(winners.values())) == 1:
            return next(iter(winners.values()))
        return Row("", DEFAULT_VARIANT, by_fold=tuple(winners.items()))

    def difference(self, one: Row, other: Row, split: str = "test") -> Interval:
        """Over the seeds that both have. With ten domains (or groups) or more, it covers those too."""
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
        counts = [self.counts(row, split)[seed] for seed in seeds]
        units = [each.assign(domain=each[self.resampled_by]) for each in counts]
        return np.array([metrics.resampled(self.metric, each, self._draws[split]) for each in units])

    @cached_property
    def _draws(self) -> dict[str, pd.DataFrame]:
        units = self.confusion.groupby("split")[self.resampled_by]
        return {split: intervals.bootstrap_draws(each.unique()) for split, each in units}

    @cached_property
    def _picks(self) -> pd.DataFrame:
        picks = self.results.drop_duplicates(["run", "variant", "selected_by"])
        return picks.merge(self.runs[["run", "variant", "folds"]])

    @cached_property
    def _counts(self) -> dict[tuple, pd.DataFrame]:
        return dict(iter(self.confusion.groupby(["run", "step", "split"])))

    @cached_property
    def _by_seed(self) -> dict[tuple[Row, str, str], pd.Series]:
        return {}

    @cached_property
    def _pooled(self) -> dict[tuple[Row, str], dict[int, pd.DataFrame]]:
        return {}
