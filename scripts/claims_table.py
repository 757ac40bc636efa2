"""Print the README's table of claims, judged afresh from the published records."""

from pathlib import Path

import pandas as pd

from tdlib.analyse import claims
from tdlib.analyse.collect import load
from tdlib.folder import StudyFolder

PUBLISHED = Path(__file__).parents[1] / "outputs" / "published"
STUDIES = ("real-cameras", "real-hospitals", "simulated")


def judged(study: str) -> pd.DataFrame:
    return pd.concat(map(claims.judge, load(StudyFolder(PUBLISHED / study))), ignore_index=True)


def table() -> str:
    rows = claims.readable(pd.concat(map(judged, STUDIES)).query("verdict != 'not run'"))
    lines = [
        "| Claim | The paper (quoted) | Ours [95% interval] | Verdict | Evidence |",
        "|---|---|---|---|---|",
    ]
    for name in claims.CLAIMS:
        for place, row in enumerate(rows[rows.claim == name].itertuples()):
            about = ("", "") if place else (row.statement, row.published)
            lines.append(
                f"| {' | '.join([*about, row.ours, row.verdict])} | {row.evidence}: `{row.dataset}` |"
            )
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
