"""Whether a study may take over a folder, and where it goes if it may not.

A study that is run again after an edit replaces its own report. Another survey, or a smoke test, must not.
"""

import hashlib
import re
from math import prod

from tdlib.folder import RunRow, StudyFolder
from tdlib.ledger import NotOurs
from tdlib.record import Run
from tdlib.study.plan import Plan, Task

_MUCH = 2
"""A run that sees this many times fewer pixels than the one that it would replace is a smoke test."""


def given(plan: Plan) -> dict[str, str]:
    """`--data` and `--set`, as hashes, since a study's folder is shared and these may hold private paths."""
    values = {"data": str(plan.data.expanduser().resolve()) if plan.data else "", "set": _typed(plan)}
    return {key: value and hashlib.sha256(value.encode()).hexdigest()[:8] for key, value in values.items()}


def usual_or_beside(plan: Plan) -> Plan:
    """With no `--out`: the plan's own folder, or else one beside it, named for `--data` and `--set`."""
    words = re.findall(r"\w+", f"{plan.data.stem if plan.data else ''} {_typed(plan)}")
    code = hashlib.sha256(str(given(plan)).encode()).hexdigest()[:4]
    name = "-".join(filter(None, [plan.folder.path.name, "-".join(words)[:40], code]))
    beside = plan.moved_to(plan.folder.path.with_name(name))
    reason = objection(plan, chosen=False)
    if not reason and not beside.folder.path.exists():
        return plan
    plan.notes[f"{reason} This study goes to {beside.folder.path}.".strip()] = None
    return beside


def check(plan: Plan) -> None:
    """Refuse a folder in which the study would replace what is not its own."""
    folder, ledger = plan.folder, plan.folder.ledger
    ledger.check(path for path in folder.outputs if not ledger.wrote(path))
    if plan.data and plan.data.expanduser().resolve() in [path.resolve() for path in folder.outputs]:
        raise NotOurs(f"The study would write over its own data, {plan.data}. Give another --out.")
    if reason := objection(plan, chosen=True):
        raise NotOurs(f"{reason} Give another --out.")


def displaced(folder: StudyFolder, tasks: list[Task]) -> list[RunRow]:
    """The results in the folder that these tasks would take out of its report, or train again."""
    rows, recorded = folder.entries if folder.about_if_any else [], folder.recorded
    kept = {task.name for task in tasks if task.role == "run" and (task.run.finished or not task.asked_for)}
    return [
        row for row in rows if row.run not in kept and (row.run in recorded or folder.run(row.run).finished)
    ]


def objection(plan: Plan, chosen: bool) -> str:
    """Why the folder's results must stay, if they must. `chosen` says that the user named the folder."""
    if not (about := plan.folder.about_if_any):
        return ""
    tasks = [task for task in plan.tasks() if task.role == "run"]
    names, holds = {task.name for task in tasks}, f"{plan.folder.path} holds"
    changed = {key for key, code in given(plan).items() if about.get("given", {}).get(key, "") != code}
    for row in (row for row in displaced(plan.folder, tasks) if row.run not in names):
        run = plan.folder.run(row.run)
        successors = [task for task in tasks if task.config.key == row[1:4]]
        successors = successors or [task for task in tasks if task.config.dataset == row.dataset]
        if not run.metadata_path.exists():
            return f"{holds} results whose runs are gone, so they cannot be made again."
        if not successors:
            return f"{holds} a study of {row.dataset}."
        if not run.finished:
            continue
        if _of_other_data(run, successors, moved="data" in changed):
            return f"{holds} a study of other images."
        growth = max(map(_pixels_seen, successors)) / _pixels_seen_by(run)
        if growth <= 1 / _MUCH:
            return f"{holds} longer runs than these."
        if "set" in changed and growth < _MUCH and (about.get("final") or not chosen):
            return f"{holds} a study with other values of --set."
    return ""


def _of_other_data(run: Run, successors: list[Task], moved: bool) -> bool:
    """Labels that were corrected in place, or a few more images, leave it the same data."""
    datasets = {task.prepared.dataset for task in successors}
    if run.metadata["data"]["fingerprint"] in {dataset.fingerprint for dataset in datasets}:
        return False
    scored = run.predictions(run.selected_steps["last"]).image
    return moved or scored.isin(datasets.pop().table.image).mean() < 0.5


def _pixels_seen(task: Task) -> int:
    settings, dataset = task.settings, task.prepared.dataset
    return settings.count_steps(len(dataset.rows("train"))) * settings.batch_size * prod(dataset.size)


def _pixels_seen_by(run: Run) -> int:
    facts = run.metadata
    return facts["steps"] * facts["settings"]["batch_size"] * prod(facts["data"]["size"])


def _typed(plan: Plan) -> str:
    forced = plan.study.forced.model_dump(include={"trials"}, exclude_none=True) | plan.study.pinned
    return " ".join(f"{key}={value}" for key, value in sorted(forced.items()))
