"""Running a study from Python, in the caller's own process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tdlib.report.page import Report
from tdlib.study.params import read_study
from tdlib.study.plan import Planner
from tdlib.study.replicate import Replication


def run_study(
    study: str | Path | Mapping[str, Any] = "quick",
    methods: Any = None,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    seeds: int | None = None,
    **settings: Any,
) -> Report:
    """What `tdlib replicate` does, one run after another and without notebooks.

    `study` is a name, a params file, or a mapping of what such a file holds. `methods` chooses among the
    study's methods and the built-in ones. As a mapping it may define more, with classes in place of
    references. `settings` are those of `--set`. If a run fails, the rest finish, and then it raises.
    """
    params = read_study(study, methods, seeds, settings)
    folder = Path(out or Path("outputs", params.name)).expanduser()
    planner = Planner(folder, Path(data) if data else None, notebooks=False)
    report, whole = Replication(params, planner, None, "local").replicate()
    if not whole:
        raise RuntimeError(f"Some runs failed, as printed above. The report of the others is {report.path}.")
    return report
