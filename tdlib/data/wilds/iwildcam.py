"""iWildCam, with the masks and boxes that Gao et al. published for it."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd
from PIL import Image

from tdlib.data.boxes import Box
from tdlib.data.dataset import EMPTY, Dataset, Unlabelled
from tdlib.data.detections import is_animal, usual_threshold
from tdlib.data.images import read_rgb
from tdlib.data.verify import verified_content
from tdlib.data.wilds.release import Release, read_columns, require
from tdlib.errors import InputError

RELEASE = Release(
    name="iwildcam",
    version="2.0",
    table="metadata.csv",
    images="train",
    counts={"train": 129_809, "id_val": 7_314, "id_test": 8_154, "val": 14_961, "test": 42_791},
    credit="iWildCam (Beery, Cole and Gjoka, 2020; CDLA-Permissive), as split by WILDS (Koh et al., 2021).",
)
UNLABELLED = RELEASE._replace(name="iwildcam_unlabeled", version="1.0", images="images")
_UNUSED_LABEL = 99999
_OVERRUN = 0.02


def read(data: Path, images: bool = True) -> Dataset:
    folder = RELEASE.find(data) if images else RELEASE.find_tables(data)
    classes, path = _classes(folder / "categories.csv"), folder / RELEASE.table
    rows = read_columns(path, ["split", "filename"], ["y", "location_remapped", "sequence_remapped"])
    require(path, rows.split, rows.split.isin(list(RELEASE.counts)), "one of WILDS's splits")
    require(path, rows.y, rows.y < len(classes), "in categories.csv")
    table = pd.DataFrame(
        {
            "image": rows.filename,
            "label": rows.y,
            "domain": rows.location_remapped.astype(str),
            "split": rows.split,
            "group": rows.sequence_remapped.astype(str),
        }
    )
    names = table.image.tolist()
    ids = [name.rpartition(".")[0] for name in names]
    beside = [folder.parent, folder, data.absolute(), *([data.absolute().parent] if data.is_file() else [])]

    boxed = 0
    results = [path for place in beside if (path := place / "megadetector_results.json").is_file()]
    if results and images:
        table["boxes"], table["confidence"] = zip(*_detections(results[0], ids), strict=True)
        boxed = sum(map(bool, table.boxes))
    mask_folder, masks = _masks(beside, dict(zip(names, ids, strict=True))) if images else (folder, {})

    def read_mask(name: str) -> Image.Image | None:
        if name not in masks:
            return None
        with Image.open(mask_folder / masks[name]) as mask:
            return mask.copy() if len(mask.getbands()) == 1 else mask.convert("L")

    content = [verified_content(folder / RELEASE.images, names)] if images else []
    if masks:
        content += [verified_content(mask_folder, list(masks.values())), *masks]
    return Dataset(
        name=RELEASE.name,
        kind="cameras",
        evidence="wilds",
        metric="macro_f1",
        classes=classes,
        size=(448, 448),
        table=table,
        read_image=lambda name: read_rgb(folder / RELEASE.images / name),
        read_mask=read_mask if masks else None,
        content=" ".join(content),
        credit=RELEASE.describe(
            table, *[f"{len(masks):,} frames have a mask, and {boxed:,} a MegaDetector box."] * images
        ),
        read_unlabelled=UNLABELLED.unlabelled(data, _unlabelled),
    )


def _unlabelled(folder: Path) -> Unlabelled:
    """Frames from further cameras. The table's `y` is never read."""
    rows, images = (
        read_columns(folder / UNLABELLED.table, ["uid", "location_remapped"]),
        folder / UNLABELLED.images,
    )
    table = pd.DataFrame({"image": rows.uid + ".jpg", "domain": rows.location_remapped})
    return Unlabelled(
        table, lambda name: read_rgb(images / name), verified_content(images, table.image.tolist())
    )


def _classes(path: Path) -> tuple[str, ...]:
    rows = read_columns(path, ["name"], ["y"])
    rows = rows[rows.y != _UNUSED_LABEL].sort_values("y")
    if rows.y.tolist() != list(range(len(rows))) or rows.name.tolist()[:1] != [EMPTY]:
        raise InputError(f"{path} must number its classes from 0 without a gap, and 0 must be '{EMPTY}'.")
    return tuple(rows.name)


def _masks(places: list[Path], ids: dict[str, str]) -> tuple[Path, dict[str, str]]:
    """The first folder with a mask for any of these images, and its file for each image that has one."""
    for folder in (place / "instance_masks" for place in places):
        files = {path.name for path in folder.glob("*.png")}
        if masks := {name: file for name, image_id in ids.items() if (file := f"{image_id}.png") in files}:
            break
    return folder, masks


def _detections(path: Path, ids: list[str]) -> list[tuple[list[Box], float]]:
    """Each image's boxes, and the confidence of the best."""
    found, where = [], ""
    try:
        output = json.loads(path.read_bytes())
        if all("id" in entry for entry in output["images"]):
            entries = {entry["id"]: entry for entry in output["images"]}
        elif not (entries := _from_standard(output, path)).keys() & set(ids):
            raise ValueError("none of its files is an image of this dataset")
        for image_id in ids:
            entry, where = entries.get(image_id, {}), f", image {image_id}"
            boxes = [_clipped(*each["bbox"]) for each in entry.get("detections") or []]
            confidence = float(entry["max_detection_conf"]) if boxes else 0.0
            found.append(([box for box in boxes if min(box[2:]) > 0], confidence))
    except KeyError as error:
        raise InputError(f"{path}{where}: there is no {error}.") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read {path}{where}: {error}.") from None
    return found


def _from_standard(output: dict[str, Any], path: Path) -> dict[str, dict[str, Any]]:
    """MegaDetector's own output names files, and includes people and the faintest of detections.

    Those that are kept have passed the file's own threshold, so they count as certain.
    """
    categories = output.get("detection_categories", {"1": "animal"})
    animals = {key for key, name in categories.items() if is_animal(name)}
    threshold, entries = usual_threshold(output, path), {}
    for entry in output["images"]:
        found = entry.get("detections") or []
        sure = [each for each in found if str(each["category"]) in animals and each["conf"] >= threshold]
        entries[PureWindowsPath(entry["file"]).stem] = {"detections": sure, "max_detection_conf": 1.0}
    return entries


def _clipped(x: float, y: float, width: float, height: float) -> Box:
    if not max(-x, -y, x + width - 1, y + height - 1) <= _OVERRUN:
        raise ValueError(f"the box {[x, y, width, height]} is not in fractions of the image")
    left, top = max(x, 0.0), max(y, 0.0)
    return left, top, min(width - (left - x), 1 - left), min(height - (top - y), 1 - top)
