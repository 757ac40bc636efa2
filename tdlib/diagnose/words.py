"""A diagnosis in sentences and tables, which claim no more than its intervals allow; and as JSON."""

import json
import textwrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdlib.analyse.domains import NEW_DOMAINS
from tdlib.analyse.intervals import Interval, points
from tdlib.diagnose.diagnosis import Diagnosis
from tdlib.diagnose.sample import LEAST_IMAGES
from tdlib.kinds import KINDS
from tdlib.metrics import TITLES
from tdlib.table import Table

_NOTABLE = 0.02


class Answer(NamedTuple):
    question: str
    sentences: list[str]
    table: Table | None = None


class Words:
    def __init__(self, found: Diagnosis) -> None:
        self.found = found
        usual = KINDS[found.dataset.kind].domain_noun
        self.noun, self.nouns = found.dataset.noun or (usual.replace("ies", "y").removesuffix("s"), usual)
        self.answers = [
            Answer("Is there a gap?", self._gap()),
            Answer("What is it made of?", [*self._parts(), self._shortcuts()], self._properties()),
            Answer("Would an augmentation help?", self._caveat(), self._augmentations()),
        ]

    @property
    def about(self) -> str:
        dataset, table = self.found.dataset, self.found.table
        count = table.domain.nunique()
        said = (
            f"{len(table):,} training and validation images ({dataset.evidence.replace('-', ' ')}) "
            f"from {count} {self.nouns if count > 1 else self.noun}, "
            f"at {dataset.size[0]}×{dataset.size[1]} pixels."
        )
        if dataset.folds > 1:
            said += (
                f" The {self.nouns} that the first of {dataset.folds} folds tests were left out. The other"
                " folds test these, so what you design from this page may score too well there."
                " Fixed splits avoid that."
            )
        return said

    def as_json(self) -> dict[str, Any]:
        found, gap = self.found, self.found.gap
        parts = {"gap": gap.whole, "class_mix": gap.class_mix, "appearance": gap.appearance} if gap else {}
        facts = {
            "metric": found.dataset.metric,
            "evidence": found.dataset.evidence,
            "images": len(found.table),
            "id": gap and gap.id_score,
            "ood": gap and gap.ood_score,
            **{name: gap and parts[name].estimate for name in ("gap", "class_mix", "appearance")},
            "intervals": {name: [each.low, each.high] for name, each in parts.items()},
            "scope": gap and gap.scope,
            "by_domain": gap.by_domain.to_dict("index") if gap else {},
            "properties": found.properties.to_dict("index"),
            "shortcuts": found.shortcuts,
            "augmentations": found.augmentations.to_dict("index"),
            "answers": [" ".join(answer.sentences) for answer in self.answers],
        }
        return json.loads(pd.Series(facts).to_json(double_precision=6))  # NaN becomes null.

    def text(self) -> str:
        blocks = [textwrap.fill(self.about, 100)]
        for question, sentences, table in self.answers:
            blocks.append(f"{question}\n{textwrap.fill(' '.join(sentences), 100)}")
            blocks += [f"{table.text()}\n{textwrap.fill(table.caption, 100)}"] if table else []
        return "\n\n".join(blocks)

    def _gap(self) -> list[str]:
        if not (gap := self.found.gap):
            if self.found.table.domain.nunique() < 2:
                return [
                    f"That cannot be told: test images aside, all come from one {self.noun}."
                    f" Add images from another {self.noun}, and if you give splits, mark them as validation."
                ]
            return [
                f"That cannot be told. It takes two labels, {LEAST_IMAGES} images from held-out {self.nouns},"
                f" and as many from training {self.nouns} that each have two groups or more."
            ]
        verdicts = {"supported": "Yes.", "contradicted": "No, the reverse.", "inconclusive": "None is shown."}
        if np.isnan(gap.whole.low) and gap.whole.estimate:
            verdicts = dict.fromkeys(verdicts, "There are too few groups to be sure.")
        said = [
            verdicts[gap.whole.verdict() if gap.whole.estimate else "inconclusive"],
            f"A quick model has {gap.id_score:.1%} {TITLES[self.found.dataset.metric]} on new images from "
            f"its training {self.nouns} (ID), and {gap.ood_score:.1%} at held-out {self.nouns} (OOD): "
            f"a gap of {_points(gap.whole)}.",
        ]
        if gap.scope != NEW_DOMAINS:
            said.append(
                f"With only {len(gap.by_domain)} held out, that says nothing sure of other {self.nouns}."
            )
        return said

    def _parts(self) -> list[str]:
        if not (gap := self.found.gap):
            return []
        said = [
            f"Class mix, which is how common each label is, accounts for {_points(gap.class_mix)}.",
            f"Appearance, which is how the images of one label look, accounts for {_points(gap.appearance)}.",
        ]
        if gap.class_mix.estimate >= _NOTABLE and gap.class_mix.low > 0 and not gap.appearance.low > 0:
            return [
                "The gap that is shown is one of class mix: no augmentation of appearance will close it.",
                *said,
            ]
        if gap.class_mix.estimate >= _NOTABLE:
            said.append("No augmentation of appearance will close a part that is class mix.")
        return said

    def _shortcuts(self) -> str:
        if self.found.properties.validation.isna().all():
            return "Whether a plain property is a shortcut cannot be told from these images."
        return (
            "A property is a shortcut if what it says of the label in training fails in validation. "
            f"Of the plain ones, that is shown for {', '.join(self.found.shortcuts) or 'none'}."
        )

    def _caveat(self) -> list[str]:
        said = [
            f"A targeted augmentation hides the {self.noun} and keeps the label.",
            "These two measures are not shown to predict which one trains best, so they are no advice. "
            "Only a study tells that: name them in a params file, and run that with tdlib replicate.",
        ]
        untold = self.found.augmentations[["domain", "label"]].isna().all()
        names = [name for name, lacks in zip([self.noun, "label"], untold, strict=True) if lacks]
        return said + [f"These images are too few, or too alike, to tell the {name} by." for name in names]

    def _properties(self) -> Table | None:
        caption = (
            "Each property's skill, by itself: 0% is chance, 100% is perfect, and below 0% it misleads. "
            f"The {self.noun} is told among images of one label."
        )
        titles = [f"Tells the {self.noun}", "Tells the label in training", "In validation"]
        return _skills("properties", caption, "Property", self.found.properties.iloc[:, :3], titles)

    def _augmentations(self) -> Table | None:
        caption = (
            "The skill that is left when every image is augmented. "
            f"The {self.noun} is told among images of one label, "
            f"and the label among images of one {self.noun}."
        )
        titles = [
            f"Tells the {self.noun}",
            "Tells the label",
            *map("Shortcut: {}".format, self.found.shortcuts),
        ]
        return _skills("augmentations", caption, "Augmentation", self.found.augmentations, titles)


def _points(part: Interval) -> str:
    bounds = f" (95% interval {points(part.low)} to {points(part.high)})"
    return f"{points(part.estimate)} points{bounds * (not np.isnan(part.low))}"


def _skills(name: str, caption: str, what: str, skills: pd.DataFrame, titles: list[str]) -> Table | None:
    cells = skills.map(lambda skill: points(skill, ".1%", 1)).set_axis(titles, axis=1).reset_index(names=what)
    return Table.of(name, caption, cells.to_dict("records")) if skills.notna().any(axis=None) else None
