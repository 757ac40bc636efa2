"""A lesson's answer: what the published studies found, read from their tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tdlib.analyse.claims import readable
from tdlib.analyse.intervals import Interval
from tdlib.course.plots import show_table
from tdlib.errors import InputError
from tdlib.files import read_table
from tdlib.methods import METHODS
from tdlib.table import Table

PUBLISHED = Path(__file__).parents[2] / "outputs" / "published"
_STUDIES = ("real-cells", "real-hospitals", "real-cameras", "real-land", "simulated")
_VERDICTS = {"supported": "ahead", "contradicted": "behind", "inconclusive": "cannot tell"}


def published(study: str) -> Path:
    """The folder of a published study, which a checkout has and an installed package does not."""
    if not (folder := PUBLISHED / study).is_dir():
        raise InputError(f"The published study {study} is in a checkout of the project, and this is none.")
    return folder


def show_evidence(*methods: str, claims: Sequence[str] = ()) -> None:
    """The methods' gains on OOD test, and the verdicts on these claims, wherever they were run."""
    gains, verdicts = _gains(methods), _verdicts(claims)
    if gains:
        header = ["Method", "Against", "Data", "Seeds", "Gain", "Verdict", "Scope", "By domain"]
        show_table(Table("", "Published gains on OOD test, in points, with 95% intervals.", header, gains))
    if verdicts:
        header = ["Claim", "Data", "The paper (quoted)", "Ours", "Verdict", "Scope"]
        show_table(Table("", "Published verdicts, with 95% intervals.", header, verdicts))
    if not (gains or verdicts):
        print(
            "No published study has run this."
            if PUBLISHED.is_dir()
            else "A checkout has the published studies."
        )


def _gains(methods: Sequence[str]) -> list[list[str]]:
    return [
        [
            METHODS[row.method].title + (f", {row.variant}" if row.variant != "default" else ""),
            METHODS[row.against].title,
            f"{row.dataset} ({row.evidence})",
            str(row.seeds),
            (gain := Interval(row.estimate, row.low, row.high)).text(),
            _VERDICTS[gain.verdict()],
            row.scope,
            row.beside if isinstance(row.beside, str) else "",
        ]
        for table in (_tables("tables/differences.csv") if methods else ())
        for row in table[table.method.isin(methods) & (table.split == "test")].itertuples()
    ]


def _verdicts(claims: Sequence[str]) -> list[list[str]]:
    return [
        [row.statement, f"{row.dataset} ({row.evidence})", row.published, row.ours, row.verdict, row.scope]
        for table in (_tables("claims.csv") if claims else ())
        for row in readable(table[table.claim.isin(claims) & (table.verdict != "not run")]).itertuples()
    ]


def _tables(name: str) -> list[pd.DataFrame]:
    """Each study's table, if it has one that says where its findings hold."""
    tables = (read_table(path) for study in _STUDIES if (path := PUBLISHED / study / name).exists())
    return [table for table in tables if "scope" in table]
