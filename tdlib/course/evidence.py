"""A lesson's answer: what the published studies found, read from their tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.analyse.claims import readable
from tdlib.analyse.intervals import Interval
from tdlib.course.plots import show_markdown, show_table
from tdlib.errors import InputError
from tdlib.files import read_table
from tdlib.methods import METHODS
from tdlib.table import Table

_FOLDER = "outputs/published"
PUBLISHED = Path(__file__).parents[2] / _FOLDER
_STUDIES = ("real-cells", "real-hospitals", "real-cameras", "real-land", "simulated")
_VERDICTS = {"supported": "ahead", "contradicted": "behind", "inconclusive": "cannot tell"}


def published(study: str) -> Path:
    """The folder of a published study, which a checkout has and an installed package does not."""
    if not (folder := PUBLISHED / study).is_dir():
        raise InputError(f"The published study {study} is in a checkout of the project, and this is none.")
    return folder


def show_evidence(*methods: str, claims: Sequence[str] = ()) -> None:
    """The methods' gains on OOD test, and the verdicts on these claims, wherever they were run."""
    gains = _rows("tables/differences.csv", "method", methods).query("split == 'test'")
    verdicts = _rows("claims.csv", "claim", claims).query("verdict != 'not run'")
    if len(gains):
        header = ["Method", "Against", "Data", "Seeds", "Gain", "Verdict", "Scope", "By domain"]
        cells = list(map(_gain, gains.itertuples()))
        show_table(Table("", "Published gains on OOD test, in points, with 95% intervals.", header, cells))
    if len(verdicts):
        header = ["Claim", "Data", "The paper (quoted)", "Ours", "Verdict", "Scope"]
        cells = readable(verdicts)[
            ["statement", "data", "published", "ours", "verdict", "scope"]
        ].values.tolist()
        show_table(Table("", "Published verdicts, with 95% intervals.", header, cells))
    if studies := dict.fromkeys([*gains.study, *verdicts.study]):
        links = (f"[{study}](../{_FOLDER}/{study}/report.html)" for study in studies)
        show_markdown(f"The reports, with every run: {', '.join(links)}.")
    else:
        print(
            "No published study has run this."
            if PUBLISHED.is_dir()
            else "A checkout has the published studies."
        )


def _gain(row: Any) -> list[str]:
    gain = Interval(row.estimate, row.low, row.high)
    method = METHODS[row.method].title + (f", {row.variant}" if row.variant != "default" else "")
    found = [
        gain.text(),
        _VERDICTS[gain.verdict()],
        row.scope,
        row.beside if isinstance(row.beside, str) else "",
    ]
    return [method, METHODS[row.against].title, row.data, str(row.seeds), *found]


def _rows(name: str, column: str, wanted: Sequence[str]) -> pd.DataFrame:
    """Those of every study's table that have one of these values."""
    paths = {study: path for study in _STUDIES if (path := PUBLISHED / study / name).exists()}
    tables = [read_table(path).assign(study=study) for study, path in paths.items() if wanted]
    if not tables:
        return pd.DataFrame(columns=["study", "split", "verdict"])
    table = pd.concat(tables)
    return table.assign(data=table.dataset + " (" + table.evidence.str.replace("-", " ") + ")")[
        table[column].isin(wanted)
    ]
