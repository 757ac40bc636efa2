"""A user's own method, as data that a run can store. It becomes one more entry of the table of methods."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from tdlib.kinds import Need
from tdlib.methods import ANY_METHOD, METHODS, REFERENCE, Method

FOR_AUGMENTATIONS = ("targets", "rows", "rng")
FOR_OBJECTIVES = ("logits", "features", "targets", "domains", "step", "model", "images")
"""What a user's code may ask for at each step, by naming it."""
SIZES = ("width", "classes", "training_domains")
"""What an objective's constructor may ask for, to size layers of its own by."""


class Part(BaseModel, frozen=True):
    role: Literal["built-in", "augmentation", "objective"]
    target: str
    """A built-in method's name, or a reference that `tdlib.usercode` can load."""
    source: str = ""
    """A hash of the user's code."""
    takes: tuple[str, ...] = ()
    """The names of that code's parameters."""
    parameters: dict[str, Any] = {}
    at_evaluation: bool = False
    replaced: tuple[Literal["augmentation", "objective"], ...] = ()
    """What of a built-in method another part stands in for."""

    @property
    def name(self) -> str:
        return self.target.rpartition(":")[2]

    @property
    def method(self) -> Method:
        if self.role == "built-in":
            return replace(METHODS[self.target], **{role: getattr(Method, role) for role in self.replaced})
        custom = Method("", "", "custom", arguments=self.parameters, source=self.source)
        if self.role == "objective":
            return replace(custom, objective=self.target)
        gate = {} if self.at_evaluation or "p" in self.takes else {"p": 1.0}
        return replace(custom, augmentation=self.target, at_evaluation=self.at_evaluation, parameters=gate)

    def without(self, role: Literal["augmentation", "objective"]) -> "Part":
        has = self.role == "built-in" and getattr(self.method, role) != getattr(Method, role)
        return self.model_copy(update={"replaced": (*self.replaced, role)}) if has else self


class Definition(BaseModel, frozen=True):
    parts: tuple[Part, ...]
    """Its augmentations, in the order in which they apply, and at most one objective."""
    sampler: str | None = None
    """The built-in method whose batches it draws."""
    needs: tuple[Need, ...] = ()
    control: str | None = None

    def method(self, name: str) -> Method:
        parts = [part.method for part in self.parts]
        trained = next((part for part in parts if part.objective != Method.objective), METHODS[REFERENCE])
        sampled = next((part for part in parts if part.sampler != Method.sampler), METHODS[REFERENCE])
        sampled = METHODS[self.sampler] if self.sampler else sampled
        needs = tuple(dict.fromkeys([*self.needs, *(n for part in [*parts, sampled] for n in part.needs)]))
        layers = [layer for part in parts for layer in part.layers] + ["foregrounds"] * (
            "foregrounds" in self.needs
        )
        return Method(
            name,
            ANY_METHOD,
            "custom",
            parts=tuple(parts),
            at_evaluation=any(part.at_evaluation for part in parts),
            n_inputs=max(part.n_inputs for part in parts),
            objective=trained.objective,
            sampler=sampled.sampler,
            collate=next((part.collate for part in parts if part.collate != Method.collate), Method.collate),
            pretrain_stage=next((part.pretrain_stage for part in parts if part.pretrain_stage), None),
            schedule=next((part.schedule for part in parts if part.schedule), None),
            parameters={key: value for part in [sampled, *parts] for key, value in part.parameters.items()},
            needs=needs,
            layers=tuple(dict.fromkeys(layers)),
            control=self.control or self.sampler,
            adapter=any(part.adapter for part in [*parts, sampled]),
        )

    @property
    def takes(self) -> set[str]:
        return {name for part in self.parts for name in part.takes}

    @property
    def identity(self) -> list[Any]:
        """What decides its results: the code and not where it lies."""
        parts = [
            (part.role, part.name, part.source, part.parameters, part.at_evaluation, *part.replaced)
            for part in self.parts
        ]
        return [parts, self.sampler]


def method_named(name: str, definition: Definition | Mapping[str, Any] | None = None) -> Method:
    """A built-in method; or with its definition, even as a run stored that, a custom one."""
    return Definition.model_validate(definition).method(name) if definition else METHODS[name]
