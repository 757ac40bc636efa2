"""Rewrite the tables of docs/settings.md from `Settings` and the tables of methods and datasets.

Each stands between `<!-- its name -->` and `<!-- end -->`.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from tdlib.data.sources import SOURCES, dataset_names, source
from tdlib.kinds import KINDS
from tdlib.methods import HPARAMS, METHODS, REFERENCE, Method
from tdlib.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_ORIGINS = {"sim": "Simulated", "samples": "Real samples", "wilds": "WILDS", "own": "Your own"}
"""By the package that reads a dataset."""


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _code(*values: Any) -> str:
    return ", ".join(f"`{str(value).lower()}`" for value in values if value is not None)


def _meaning(name: str) -> str:
    """A field's description, and its choices if that does not name them all."""
    field = Settings.model_fields[name]
    options = [
        each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal
    ]
    choices = [choice for option in options for choice in get_args(option)]
    meaning = " ".join(str(field.description).split())
    return (
        meaning if all(_code(each) in meaning for each in choices) else f"{meaning} One of {_code(*choices)}."
    )


def settings() -> str:
    rows = (
        [_code(name), "" if field.is_required() else _code(field.default), _meaning(name)]
        for name, field in Settings.model_fields.items()
        if name not in HPARAMS
    )
    return _table(["Setting", "Default", "Meaning"], rows)


def hyperparameters() -> str:
    rows = ([_code(name), _meaning(name)] for name in Settings.model_fields if name in HPARAMS)
    return _table(["Hyperparameter", "Meaning"], rows)


def datasets() -> str:
    def names(kind: str, origin: str) -> list[str]:
        of_kind = [name for name in dataset_names() if source(name).kind == kind]
        return [name for name in of_kind if origin_of(name) == origin]

    def origin_of(name: str) -> str:
        return str(SOURCES[name].reader).split(".")[2] if name in SOURCES else "own"

    rows = ([kind, *(_code(*names(kind, origin)) for origin in _ORIGINS)] for kind in KINDS)
    return _table(["Kind", *_ORIGINS.values()], rows)


def _default(method: Method, name: str, kinds: list[str]) -> str:
    """Such as "`p` 1.0 (cameras 0.57)": the commonest value, and the kinds of dataset that have another."""
    values = {kind: str(method.defaults(kind)[name]).lower() for kind in kinds}
    usual = max(values.values(), key=list(values.values()).count)
    others = ", ".join(f"{kind} {value}" for kind, value in values.items() if value != usual)
    return _code(name) + ("" if usual == "none" else f" {usual}") + (f" ({others})" if others else "")


def methods() -> str:
    rows = []
    for name, method in METHODS.items():
        kinds = [kind for kind in KINDS if method.suits(kind)]
        rows.append(
            [
                f"[`{name}`](../notebooks/{method.notebook}.ipynb)",
                "all" if len(kinds) == len(KINDS) else ", ".join(kinds),
                "" if name == REFERENCE else _code(method.control or REFERENCE),
                "; ".join(_default(method, each, kinds) for each in method.parameters),
            ]
        )
    return _table(["Method", "Suits", "Control", "Hyperparameters, with their defaults"], rows)


def rewritten() -> str:
    tables = {table.__name__: table for table in (settings, hyperparameters, datasets, methods)}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda block: f"<!-- {block[1]} -->\n\n{tables[block[1]]()}\n\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(rewritten(), encoding="utf-8")
