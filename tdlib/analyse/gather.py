"""Making one study of runs that had none, and one comparison of several studies."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tdlib.analyse.scores import Scores
from tdlib.definition import Definition
from tdlib.errors import Damaged, InputError
from tdlib.folder import DEFAULT_VARIANT, FACTS, Entry, StudyFolder, method_facts
from tdlib.record import Run
from tdlib.settings import Settings

_NO_VARIANT = {"dataset", "method", "seed", "fold", "select", "device", "workers", "store", "compile"}
_TABLES = ("runs", "results", "curves", "confusion")


def adopt(folder: StudyFolder) -> None:
    """Describe the runs that `train` left in a folder as a study. A real study is left as it is."""
    if (folder.path / "study.json").exists() and not folder.about.get("adopted"):
        return
    runs = [Run(path.parent) for path in sorted(folder.runs_path.glob("*/run.json"))]
    if damage := [each for run in runs if (each := run.corruption)]:
        raise Damaged(" ".join(damage[:5]))
    if not (runs := [run for run in runs if run.finished and run.about["data"]["splits"]]):
        raise InputError(f"{folder.path} is not a study's folder: it has no study.json, and no finished run.")
    abouts = {run: run.about for run in runs}
    settings = pd.DataFrame([_described(about["settings"]) for about in abouts.values()], dtype=object)
    entries: dict[tuple, Entry] = {}
    census, datasets, methods = {}, {}, {}
    for (run, about), (_, own) in zip(abouts.items(), settings.iterrows(), strict=True):
        alike = settings[(settings.dataset == own.dataset) & (settings.method == own.method)]
        differing = [key for key in alike if key not in _NO_VARIANT and alike[key].map(repr).nunique() > 1]
        variant = ", ".join(f"{key} {own[key]}" for key in differing) or DEFAULT_VARIANT
        key = own.dataset, own.method, variant, own.seed, own.fold
        if key in entries:
            raise InputError(
                f"{run.folder.name} and {entries[key].run} have the same settings, but other data or "
                "another release of the method. Move one of them away."
            )
        folds = settings.fold[(settings.dataset == own.dataset) & (settings.staged == own.staged)].nunique()
        entries[key] = Entry(run.folder.name, *key, folds, run.rule())
        counts = run.predictions(run.selected_steps["last"]).groupby(["split", "domain", "label"]).size()
        if not own.staged or (own.dataset, own.fold) not in census:
            census[own.dataset, own.fold] = counts.rename("n")
        facts = {fact: about["data"][fact] for fact in FACTS if fact in about["data"]}
        datasets[own.dataset] = facts | {"own_images": False}
        if definition := about["settings"].get("definition"):
            methods[own.method] = method_facts(Definition(**definition).method(own.method))
    folder.write_record("census", pd.concat(census, names=["dataset", "fold"]).reset_index())
    about = {"title": folder.path.resolve().name, "about": "", "line": None, "adopted": True}
    folder.write(list(entries.values()), **about, datasets=datasets, methods=methods)


def _described(settings: dict) -> dict:
    """With a user's own parameters, and the version of their code, as settings."""
    later = {
        name: field.default for name, field in Settings.model_fields.items()
    }  # Earlier releases lack some.
    flat = later | settings
    flat["staged"] = bool(
        Settings.model_validate(settings).spec.pretrain_stage
    )  # Such a method may run each fold twice.
    for number, part in enumerate((flat.pop("definition", None) or {"parts": []})["parts"]):
        flat |= part["parameters"] | {"code" + "'" * number: part["source"][:6] or part["target"]}
    return flat


def combine(studies: Sequence[tuple[str, Scores]]) -> list[Scores]:
    """Join the studies' scores on one dataset where they can stand in one table, and else keep them apart.

    They can if they have the same splits, and any method that both have is the very same runs.
    """
    joined: list[tuple[list[str], Scores]] = []
    for study, scores in studies:
        place = next((n for n, (_, other) in enumerate(joined) if _agree(scores, other)), None)
        if place is None:
            joined.append(([study], scores))
            continue
        names, first = joined[place]
        new = set(scores.runs.run).difference(first.runs.run)
        tables = {
            name: pd.concat(
                [getattr(first, name), getattr(scores, name).loc[lambda t, new=new: t.run.isin(new)]]
            )
            for name in _TABLES
        }
        joined[place] = (
            [*names, study],
            replace(first, custom_methods=first.custom_methods | scores.custom_methods, **tables),
        )
    every = []
    for names, scores in joined:
        apart = sum(other.name == scores.name for _, other in joined) > 1
        source = f"The runs are from {' and '.join(names)}" + (
            ", whose settings and budgets may differ." if len(names) > 1 else "."
        )
        name = f"{scores.name}.{names[0]}" if apart else scores.name
        every.append(replace(scores, name=name, about=f"{scores.about} {source}"))
    return every


def _agree(one: Scores, other: Scores) -> bool:
    def scored(scores: Scores) -> list:
        return sorted(scores.census[scores.census.split != "train"].values.tolist())

    if (one.name, one.classes, scored(one)) != (other.name, other.classes, scored(other)):
        return False
    rows = one.runs.merge(other.runs, on=["method", "variant"])[["method", "variant"]].drop_duplicates()
    both = one.runs.merge(other.runs, on=["method", "variant", "seed", "fold"])
    same = both[both.run_x == both.run_y]
    return len(same) == len(both) and len(same[["method", "variant"]].drop_duplicates()) == len(rows)
