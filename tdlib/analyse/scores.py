"""One dataset's records in a study, and the scores and differences that they give."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdlib import metrics
from tdlib.analyse.domains import Difference, Domains, Resampled
from tdlib.folder import DEFAULT_VARIANT, VARIANT_KEY
from tdlib.kinds import KINDS, DatasetKind
from tdlib.methods import METHODS, REFERENCE, Method, baselines
from tdlib.selection import selecting_split

_OF_A_TRIAL = [*VARIANT_KEY, "fold", "trial", "run", "status", "criterion", "selected_by", "value", "winner"]
"""The columns of `tuning.csv` that are not settings."""
_remembered = lru_cache(maxsize=128)
"""A report asks for the same scores many times. The bound lets those of earlier reports go."""


class Variant(NamedTuple):
    """A method with one choice of settings, at the checkpoints that a selection rule picks."""

    method: str
    name: str = DEFAULT_VARIANT
    selection: str | None = None
    """None is the rule that the study reports."""
    by_fold: tuple[tuple[int, "Variant"], ...] = ()
    """Where the folds chose differently: each fold, and the variant that it takes its runs from."""

    @property
    def title(self) -> str:
        if self.by_fold:
            return " / ".join(variant.title for _, variant in self.by_fold) + " (one for each fold)"
        method = METHODS[self.method].title if self.method in METHODS else self.method
        return method if self.name == DEFAULT_VARIANT else f"{method}, {self.name}"

    def by(self, selection: str) -> "Variant":
        return self._replace(selection=selection)


def _once(variants: Iterable[Variant | None]) -> list[Variant]:
    return list(dict.fromkeys(filter(None, variants)))


@dataclass(frozen=True, eq=False)
class Scores:
    """`docs/studies.md` describes the tables."""

    name: str
    kind: str
    evidence: str
    metric: str
    classes: list[str]
    about: str
    runs: pd.DataFrame
    results: pd.DataFrame
    curves: pd.DataFrame
    confusion: pd.DataFrame
    census: pd.DataFrame
    colours: pd.DataFrame
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    nouns: Sequence[str] | None = None
    """The user's own word for a domain, and its plural."""
    line: dict[str, float] | None = None
    """The ID–OOD line, if the params file gives one."""
    custom_methods: dict[str, dict] = field(default_factory=dict)
    compared_with: str = REFERENCE
    """The method that the report takes differences from."""

    @property
    def dataset(self) -> str:
        """`name` may also say which study it is from."""
        return self.runs.dataset.iloc[0]

    @property
    def traits(self) -> DatasetKind:
        traits = KINDS[self.kind]
        return traits._replace(domain_noun=self.nouns[1]) if self.nouns else traits

    @property
    def noun(self) -> str:
        """What one of its domains is called."""
        return self.nouns[0] if self.nouns else self.traits.domain_noun.replace("ies", "y").removesuffix("s")

    @property
    def folds(self) -> int:
        """The dataset's. A method that sees half of the test images without labels has two runs in each."""
        return int(self.runs.folds.min())

    @cached_property
    def splits(self) -> list[str]:
        """Those that every run has."""
        sizes = self.results.groupby("split").run.nunique()
        return list(sizes.index[sizes == sizes.max()])

    @property
    def id_split(self) -> str | None:
        return next((split for split in ("id_test", "id_val") if split in self.splits), None)

    @property
    def labels_seen(self) -> pd.Series:
        """How many labels each domain has, over all splits. Empty if the training rows were not counted."""
        seen = self.census.groupby("domain").label.nunique()
        return seen if self.census.split.eq("train").any() else seen[:0]

    # The variants

    @cached_property
    def variants(self) -> list[Variant]:
        """Those that have a whole seed, in the study's order."""
        planned = dict.fromkeys(map(Variant, self.runs.method, self.runs.variant))
        return [variant for variant in planned if len(self.picks(variant))]

    def method(self, variant: Variant) -> Method:
        facts = self.custom_methods.get(variant.method, {})
        return METHODS.get(variant.method) or Method(variant.method, "", "custom", **facts)

    def main(self, method: str | None) -> Variant | None:
        """A method's first variant, which the claims are about."""
        first = map(Variant, self.runs.method, self.runs.variant)
        variant = next((each for each in first if each.method == method), None)
        return variant if variant in self.variants else None

    def control(self, variant: Variant) -> Variant | None:
        return self.main(self.method(variant).control)

    @property
    def reference(self) -> Variant | None:
        return self.main(self.compared_with)

    @property
    def targeted(self) -> Variant | None:
        return self.main(self.traits.targeted)

    @cached_property
    def featured(self) -> Variant | None:
        """What a report sets beside the reference: the targeted method, a user's, or validation's choice."""
        others = [variant for variant in self.variants if variant != self.reference]
        named = (each for each in [self.targeted, *map(self.main, self.custom_methods)] if each in others)
        return next(named, None) or self.best(others) or next(iter(others), None)

    @cached_property
    def subjects(self) -> list[Variant]:
        """What a report answers for: the user's own methods, and the featured one."""
        return _once(
            each for each in [*map(self.main, self.custom_methods), self.featured] if each != self.reference
        )

    @cached_property
    def baselines(self) -> list[Variant]:
        return _once(map(self.main, baselines(self.kind)))

    @cached_property
    def leading(self) -> list[Variant]:
        """What a report shows first: the subjects, their controls, the reference and validation's choices."""
        best = self.choice(self.baselines) if self.baselines else None
        return _once([*self.subjects, *map(self.control, self.subjects), self.reference, best, self.chosen])

    def rivals(self, variant: Variant) -> list[Variant]:
        """The reference, its control, and for a subject the baseline that it leads by least."""
        others = [each for each in self.baselines if each != variant and self.shared_seeds(variant, each)]
        leads = {each: self.difference(variant, each).estimate for each in others if variant in self.subjects}
        found = _once([self.reference, self.control(variant), *sorted(leads, key=leads.__getitem__)[:1]])
        return [each for each in found if each != variant and self.shared_seeds(variant, each)]

    # Their scores

    @_remembered
    def picks(self, variant: Variant) -> pd.DataFrame:
        """`run, seed, fold, step, selected_by`, for the seeds whose folds have all finished."""
        if variant.by_fold:
            parts = [self.picks(each).query(f"fold % {self.folds} == {n}") for n, each in variant.by_fold]
            picks = pd.concat(parts)
            return picks[picks.seed.isin(set.intersection(*(set(part.seed) for part in parts)))]
        picks = self._checkpoints
        picks = picks[(picks.method == variant.method) & (picks.variant == variant.name)]
        picks = picks[picks.selected_by == variant.selection if variant.selection else picks.primary]
        return picks[picks.groupby("seed").run.transform("size") == picks.folds]

    def logged(self, variant: Variant, split: str | None, metric: str) -> pd.DataFrame:
        """`run, seed, fold, step, value`: each run's score at its selected checkpoint."""
        scores = self.results[(self.results.split == split) & (self.results.metric == metric)]
        return scores.merge(self.picks(variant)[["run", "variant", "selected_by"]])

    @_remembered
    def counts(self, variant: Variant, split: str) -> dict[int, pd.DataFrame]:
        """Each seed's counts of (domain, region, label, prediction), with its folds pooled."""
        return {
            seed: pd.concat(self._confusion[pick.run, pick.step, split] for pick in picks.itertuples())
            for seed, picks in self.picks(variant).groupby("seed")
        }

    @_remembered
    def by_seed(self, variant: Variant, split: str = "test", metric: str | None = None) -> pd.Series:
        """Each seed's folds are pooled. AUROC ranks one model's outputs, so its folds are averaged."""
        if metric == "auroc":
            return self.logged(variant, split, metric).groupby("seed").value.mean()
        counts = self.counts(variant, split).items()
        return pd.Series({seed: metrics.score(metric or self.metric, n) for seed, n in counts}, dtype=float)

    def log(self, variant: Variant) -> pd.DataFrame:
        """`run, step, epoch_end, split, metric, value`, at every evaluation."""
        return self.curves[self.curves.run.isin(self.picks(variant).run)]

    def settings(self, run: str) -> dict[str, Any]:
        """Those that shaped it. Empty if they were not recorded before its folder went."""
        recorded = self.runs.settings[self.runs.run == run].dropna()
        return json.loads(recorded.iloc[0]) if len(recorded) else {}

    def tried(self, variant: Variant, winners: bool = False) -> pd.DataFrame:
        """The settings of its search, with a row for each trial of each fold."""
        if self.trials.empty:
            return pd.DataFrame()
        trials = self.trials[(self.trials.method == variant.method) & (self.trials.variant == variant.name)]
        trials = trials[trials.winner] if winners else trials
        return trials.drop(columns=_OF_A_TRIAL, errors="ignore").dropna(axis="columns", how="all")

    def compute(self, variant: Variant) -> pd.Series:
        """A run's `steps`, and the `images` that it and its earlier stages trained on."""
        return self.runs.loc[self.runs.run.isin(self.picks(variant).run), ["steps", "images"]].mean()

    # Choices, on validation alone

    def validation(self, variant: Variant) -> pd.Series:
        """The mean validation score in each fold. It is empty if there is no split to choose on."""
        scores = self.logged(variant, selecting_split(self.splits), self.metric)
        return scores.groupby(scores.fold % self.folds).value.mean()

    def best(self, variants: Sequence[Variant]) -> Variant | None:
        """In each fold, the variant with the highest validation score.

        One fold's validation domains are another's test domains, so a choice made on all folds together
        would have seen test.
        """
        means = pd.DataFrame(map(self.validation, variants))
        winners = {int(fold): variants[means[fold].argmax()] for fold in means}
        if len(set(winners.values())) > 1:
            return Variant("", by_fold=tuple(winners.items()))
        return next(iter(winners.values()), None)

    def choice(self, variants: Sequence[Variant]) -> Variant:
        """The one that most folds choose, and of those the best on validation; or else the reference."""
        best = self.best(variants) or min(variants, key=lambda each: each != self.reference)
        winners = [variant for _, variant in best.by_fold] or [best]
        return max(winners, key=lambda each: (winners.count(each), self.validation(each).mean()))

    @cached_property
    def chosen(self) -> Variant:
        return self.choice(self.variants)

    def best_run(self, variant: Variant) -> tuple[str, int]:
        """The variant's run with the highest validation score, and its selected step."""
        scores = self.logged(variant, selecting_split(self.splits), self.metric)
        best = scores.loc[scores.value.idxmax()] if len(scores) else self.picks(variant).iloc[0]
        return best.run, int(best.step)

    # Differences

    @_remembered
    def domains(self, split: str) -> Domains:
        firsts = [next(iter(self.counts(variant, split).values())) for variant in self.variants]
        counts = pd.concat(firsts, ignore_index=True)
        return Domains(self.metric, counts.assign(n=counts.n / len(firsts)), self.noun)

    def by_domain(self, variant: Variant) -> pd.Series:
        """Its score at each test domain by itself, as the mean over seeds."""
        alone = self.resampled(variant, "test", self.shared_seeds(variant)).alone
        return pd.Series(alone.mean(axis=0), self.domains("test").sizes.index)

    def scope(self, split: str = "test") -> str:
        return self.domains(split).scope

    def shared_seeds(self, *variants: Variant) -> tuple[int, ...]:
        return tuple(sorted(set.intersection(*(set(self.picks(each).seed) for each in variants))))

    @_remembered
    def resampled(self, variant: Variant, split: str, seeds: tuple[int, ...]) -> Resampled:
        return self.domains(split).resample([self.counts(variant, split)[seed] for seed in seeds])

    def difference(
        self, one: Variant, other: Variant, split: str = "test", *, seeds_alone: bool = False
    ) -> Difference:
        """Over the seeds that both have, and with ten domains or more over those too."""
        if not (seeds := self.shared_seeds(one, other)):
            return Difference(np.nan, scope="", by_domain=pd.Series(), without=pd.Series())
        gap = self.resampled(one, split, seeds) - self.resampled(other, split, seeds)
        return self.domains(split).difference(gap, seeds_alone=seeds_alone)

    @cached_property
    def _checkpoints(self) -> pd.DataFrame:
        checkpoints = self.results.drop_duplicates(["run", "variant", "selected_by"])
        return checkpoints.merge(self.runs[["run", "variant", "folds"]])

    @cached_property
    def _confusion(self) -> dict[tuple, pd.DataFrame]:
        return dict(iter(self.confusion.groupby(["run", "step", "split"])))
