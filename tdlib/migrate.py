"""The door for what earlier releases stored. Nothing else knows that there were other formats.

`migrate` gives a stored file's content as the present format has it. The files themselves stay as they are.
`earlier_names` decides which stored runs a study need not train again.
"""

import hashlib
import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from tdlib import backbones, codehash
from tdlib.data.dataset import Dataset
from tdlib.definition import Part
from tdlib.errors import Damaged, InputError
from tdlib.files import read_json, read_table
from tdlib.selection import select
from tdlib.settings import NOT_IDENTITY, Settings

FORMAT = 3
UNCHANGED = {
    "erm": "ac507453a2ab4a07",
    "flip": "f59170bdf070b046",
    "copy_paste_same_y": "343b4781709a4bfa",
    "copy_paste_all": "8c8670ddfbcd2dd2",
    "foreground_only": "c6ecb2100337cad4",
    "stain_jitter": "f4b0b388036f6781",
    "colour_jitter": "4493ba0a0f10e047",
    "randaugment": "c63fc97795157ba4",
    "cutout": "47c020efe7f4f873",
    "mixup": "2b760b167b51c8fe",
    "cutmix": "7597d4d482fd5579",
    "lisa": "c0358dc586b27190",
    "dann": "c0d94ae1681f2fd6",
    "cdan": "9b23e9108a4237dc",
    "coral": "0e36a245eae62699",
    "irm": "fb7fa006ae576e4f",
    "group_dro": "7cd2ec6c3b187913",
    "erm_by_domain": "b49f3fa0c284730c",
    "erm_balanced": "75fc9a918f32abaa",
    "erm_domain_by_domain": "fe4806f7adaa601b",
    "crop": "45ef3d2395ac2f45",
    "crop_and_frame": "b7cebe00de0feb71",
    "small_cnn": "d489622bd3f3b4fe",
    "sim-cameras": "8855cf79405a5c23",
    "sim-hospitals": "a9c44bee7f01ae91",
    "sim-land": "3d3af3cae35765dc",
    "sim-smears": "ec70c37779167004",
}
"""The hashes of the methods, the network and the simulators that still compute what they did in format 2."""
_REVISED_IN_FORMAT_2 = ("coral", "group_dro")
_WRITTEN_WITHOUT_A_LEDGER = [
    *(
        "study.json",
        "results.csv",
        "claims.csv",
        "tuning.csv",
        "splits.csv",
        "report.html",
        "leaderboard.zip",
    ),
    *("records/*", "tables/*", "figures/*", "pictures/*", "leaderboard/*/*_epoch:best_pred.csv"),
]


def read(kind: str, path: Path) -> Any:
    stored = read_json(path, FORMAT) if path.suffix == ".json" else read_table(path)
    if kind == "study" and stored["format"] < FORMAT and (rows := path.parent / "records/rows.json").exists():
        stored["rows"] = read_json(rows, FORMAT)  # Format 2 counted them, to notice a record that was cut.
    return migrate(kind, stored)


def migrate(kind: str, stored: Any) -> Any:
    """`kind` is `run` or `study`, for their JSON files, or else the name of a study's record."""
    if kind == "run":
        defaults = {name: field.default for name, field in Settings.model_fields.items()}
        run = stored | {"settings": defaults | stored["settings"]}
        return run if run["format"] == FORMAT else _run(run)
    if kind == "study" and stored["format"] < FORMAT:
        return (
            {"methods": {}, "line": None, "inherited": _WRITTEN_WITHOUT_A_LEDGER}
            | stored
            | {"format": FORMAT}
        )
    if kind == "runs":
        return stored.assign(**{column: np.nan for column in ("steps", "images") if column not in stored})
    return stored


def _run(run: dict[str, Any]) -> dict[str, Any]:
    really = {"size": "{}x{}".format(*run["data"]["size"]), "precision": run["precision"]}
    if "val" not in run["data"]["splits"]:  # `id_val` selected only when it was asked to.
        really["select"] = run["settings"]["select"] or "last"
    settings = Settings.model_validate(run["settings"] | really)
    made_of = [*settings.built_in, *UNCHANGED.keys() & {settings.model}]
    absent = {
        "files": None,
        "folds": None,
        "stages": [],
        "fitted": {},
        "images": run["steps"] * settings.batch_size,
        "input_scale": backbones.IMAGENET._asdict(),
        "code": {name: UNCHANGED.get(name, f"format {run['format']}") for name in made_of},
        "backbone": "",
    }
    return absent | run | {"format": FORMAT, "settings": settings.model_dump(mode="json")}


def earlier_names(settings: Settings, dataset: Dataset, code: dict[str, str]) -> list[str]:
    """What formats 1 and 2 may have called this run; nothing, if it would no longer compute the same.

    Their names hold neither the size nor the precision that was really used, so the caller compares those.
    They do not tell which of a hub model's versions was trained either, so such a run is never reused.
    """
    if not code.items() <= UNCHANGED.items() or (
        settings.model.startswith(backbones.HUB) and settings.pretrained
    ):
        return []
    if dataset.content in UNCHANGED.values():
        dataset = dataset.derived("format 2", lambda: replace(dataset, content="1"))
    decisive = settings.model_dump(exclude_defaults=True, exclude={*NOT_IDENTITY, "size", "precision"})
    if settings.model.startswith(backbones.LOCAL):
        decisive["model"] = backbones.LOCAL + "".join(backbones.local_hashes(settings.model))
    methods = [settings.method]
    if settings.definition:
        parts = tuple(part.model_copy(update={"source": _source(part)}) for part in settings.definition.parts)
        decisive["definition"] = settings.definition.model_copy(update={"parts": parts}).identity
        methods = [part.target for part in parts]
    revision = sum(name in _REVISED_IN_FORMAT_2 for name in methods)
    corrections = {
        f"revision {revision}": revision,
        "frozen statistics": settings.frozen,
        "own input scale": backbones.input_scale(settings.model, settings.pretrained) != backbones.IMAGENET,
    }
    rest = [dataset.fingerprint, *(name for name, holds in corrections.items() if holds)]
    start = f"{settings.dataset}-{settings.method}-seed{settings.seed}" + f"-fold{settings.fold}" * bool(
        settings.fold
    )
    described = [
        json.dumps([decisive | size | precision, *rest], sort_keys=True)
        for size, precision in product([{}, {"size": settings.size}], [{}, {"precision": settings.precision}])
    ]
    return [f"{start}-{hashlib.sha256(each.encode()).hexdigest()[:10]}" for each in described]


def _source(part: Part) -> str:
    """Format 2 hashed the bytes of a user's files. It missed their packages, so those never match."""
    try:
        files = codehash.files_of(part.target.rpartition(":")[0]) if part.source else {}
    except InputError:
        return part.source
    return (
        _of_bytes(list(files.values())) if files and codehash.of_files(files) == part.source else part.source
    )


def is_source(source: str, files: dict[str, Path]) -> bool:
    """Whether a run of format 2 that stored this `source` was trained with these files."""
    paths = list(files.values())
    beside = [path for path in paths[1:] if path.parent == paths[0].parent and path.stem != "__init__"]
    return source == _of_bytes(paths[:1] + beside)


def _of_bytes(paths: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes().replace(b"\r\n", b"\n") for path in paths)).hexdigest()


def check_unlisted_files(folder: Path, run: dict[str, Any]) -> None:
    """Format 1 lists no sizes, so a finished run's files must bear each other out."""
    log = read_table(folder / "log.csv")
    scored = log[log.split != "train"]
    if (scored.step == run["steps"]).sum() != len(run["data"]["splits"]) * max(scored.metric.nunique(), 2):
        raise Damaged(f"{folder / 'log.csv'} ends before the run did.")
    for step in set(select(log).values()):
        table = read_table(path := folder / "predictions" / f"step-{step}.csv")
        logged = log[(log.step == step) & (log.metric == "accuracy")]
        found = (table.label == table.prediction).groupby(table.split).mean().reindex(logged.split)
        if not np.allclose(found, logged.value, rtol=0, atol=1e-9):
            raise Damaged(f"{path} does not give the logged scores.")
        try:
            if (path := folder / "weights" / f"step-{step}.safetensors").exists():
                safe_open(path, "numpy")
        except SafetensorError as error:
            raise Damaged(f"Cannot read {path}: {error}.") from None
