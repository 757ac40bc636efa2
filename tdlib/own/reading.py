"""The one way in for listings, true labels, predictions and boxes.

A file becomes rows (`tables.py`, `formats/`), its columns get their roles (`roles.py`), each row finds its
image (`paths.py`), and each image gets one answer (`answers.py`).
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tdlib.data.dataset import EMPTY
from tdlib.data.detections import is_animal
from tdlib.errors import InputError, MissingData, some
from tdlib.own import answers, paths, roles, tables
from tdlib.own.description import SUFFIXES, Description, describe
from tdlib.own.formats import camtrap_dp, coco, detectors, manifest, tree, wildlife_insights, yolo
from tdlib.own.listing import MISSING, ImageRow, Listing
from tdlib.own.verify import settle_depths

_LABELLED, _NEW, _PREDICTED = ("path", "label", "domain"), ("path",), ("path", "prediction")
_LISTINGS = ("datapackage.json", "manifest.csv", "manifest.tsv", "manifest.xlsx")
_TEXTS, _BOX_WORDS = (".json", ".jsonl", ".csv", ".tsv"), f"(?i){manifest.BOX_WORDS}".encode()
_UNREAD = (".tar", ".tgz", ".xls", ".ods", ".numbers", ".parquet")


def read_listing(path: Path, labelled: bool = True) -> Listing:
    """The images that `path` lists. Unless they are `labelled`, a folder stands for all that it holds."""
    description, listing = _open(path, _LABELLED if labelled else _NEW)
    if listing.detected:
        raise InputError(
            f"{path} is {listing.format}, which gives only boxes. Leave it beside your manifest or "
            "in your folder of images, and give that."
        )
    paths.locate(listing)
    if not listing.rows:
        raise InputError(" ".join([f"{path} gives no images.", *listing.faults[:5], *listing.warnings]))
    answers.respell(listing, description.rename if labelled else {})
    answers.merge(listing, answers.true_label)
    _add_boxes(listing, description)
    for row in listing.rows:
        row.bits = description.bits
    if labelled:
        answers.settle(listing, description)
    else:
        settle_depths(listing)
    return listing


def read_predictions(path: Path, truth: Listing) -> Listing:
    """A tool's label for each image, under the image's path in `truth` if it has one there."""
    description, listing = _open(path, _PREDICTED)
    for row in listing.rows:  # `predict` writes an apostrophe before what looks like a formula.
        row.path = paths.tidy(row.path.removeprefix("'"))
        row.label = detectors.common_name(row.label.removeprefix("'"), listing)
    answers.respell(listing, description.rename)
    if listing.faults:
        raise InputError(" ".join(listing.faults[:5]))
    if not {row.label for row in listing.rows} - {"", MISSING, "NA"}:
        why = "Was only a detector run?" if listing.detected else "Its column of predictions has no values."
        raise InputError(" ".join([f"{path} classifies no image.", why, *listing.columns]))
    images, unclear = paths.match_listed([row.path for row in listing.rows], truth)
    if count := sum(row.path in unclear for row in listing.rows):
        cause = "they end alike" if "/" in "".join(unclear) else "their names have no folder"
        raise InputError(
            f"{count:,} predictions of {path} each fit several of the images, or share one, since "
            f"{cause}: {some(sorted(unclear), 3)}. Have the tool write whole paths; or if a column holds the "
            "folder, give a description file with `columns: {path: [ITS_FOLDER, ITS_FILE]}`."
        )
    for row in listing.rows:
        row.path = images.get(row.path, row.path)
    answers.merge(listing, answers.prediction)
    return listing


def _open(path: Path, needed: Sequence[str]) -> tuple[Description, Listing]:
    path = path.expanduser().absolute()
    if not (path.is_file() or path.is_dir()):
        raise MissingData(f"There is no file or folder {path}.")
    description = describe(path)
    listing = _rows(description, needed)
    listing.simulated, listing.noun = description.simulated, description.domain_word or listing.noun
    listing.files += [path] * (description.source != path)
    return description, listing


def _rows(description: Description, needed: Sequence[str]) -> Listing:
    """Tell the format, and let its adapter fill a listing."""
    path, labelled = description.source, needed == _LABELLED
    listing = Listing(description.images or (path if path.is_dir() else path.parent))

    def start(form: str, files: list[Path], *keys: str) -> None:
        description.refuse(form, *keys)
        listing.format, listing.files = form, files

    if path.is_dir() and labelled and "layout" not in description.model_fields_set:
        if len(inside := [name for name in _LISTINGS if (path / name).is_file()]) > 1:
            raise InputError(f"{path} holds {' and '.join(inside)}. Give the one that you mean.")
        if inside:
            path /= inside[0]
        elif files := _with_columns(wildlife_insights.tables_in(path), wildlife_insights.COLUMNS):
            start(wildlife_insights.FORMAT, files, "box_order")
            return wildlife_insights.read(listing, description.box_order)
        elif files := _with_columns([*path.glob("metadata.*"), *path.glob("*/metadata.*")], ["file_name"]):
            start("a Hugging Face image folder", files, "columns", "join")
            return _image_folder(listing, description)
    if path.is_dir():
        start("a folder tree", [], "layout")
        return tree.read(listing, description.layout if labelled else None)
    if path.suffix.lower() in paths.IMAGES:
        if labelled:
            raise InputError(f"{path} is one image. Give a manifest, or a folder of domain/label/image.")
        return Listing(path.parent, "one image", rows=[ImageRow(path.name)])
    suffix = tables.inner_suffix(path)
    if suffix in SUFFIXES:
        raise InputError(f"The source {path} is YAML. Name a table, a JSON file or a folder.")
    if suffix in _UNREAD or (path.suffix.lower() == ".zip" and suffix not in (*tables.TABLES, ".json")):
        raise InputError(f"Cannot read {path}. Unpack an archive, and save a table as xlsx or CSV.")

    content = tables.load_json(path) if suffix == ".json" else None
    if isinstance(content, dict) and "resources" in content:
        start("Camtrap DP", [path])
        return camtrap_dp.read(listing, content)
    if isinstance(content, dict) and (tool := detectors.tool_of(content)):
        start(tool, [path])
        return detectors.read(listing, content, description.threshold)
    if isinstance(content, dict) and "images" in content:
        start("COCO Camera Traps", [path])
        return coco.read(listing, content, needed != _NEW)
    cells = tables.read_table(path, roles.names_of_roles(description), faults := list[str]())
    if wildlife_insights.is_header(cells) and not (description.columns or description.join):
        start(wildlife_insights.FORMAT, [path], "box_order")
        return wildlife_insights.read(listing, description.box_order)
    start("a manifest", [path], "columns", "join")
    listing.faults += faults
    listing.rows = manifest.read(listing, path, cells, description, needed)
    return listing


def _with_columns(files: list[Path], names: list[str]) -> list[Path]:
    """The tables, if one of them has these columns. Any others of their name leave a folder a tree."""
    files = sorted(file for file in files if tables.inner_suffix(file) in tables.TABLES)
    for file in files:
        with suppress(InputError):
            return files if tables.named_rows(Listing(file.parent), file, names, []) else []
    return []


def _image_folder(listing: Listing, description: Description) -> Listing:
    """Each table lists the images below it. A folder that is named like a split is one."""
    for path in list(listing.files):
        cells = tables.read_table(path, roles.names_of_roles(description), listing.faults)
        folder, split = path.parent.relative_to(description.source), ""
        with suppress(InputError):
            split = "" if "split" in description.columns else answers.split_named(folder.name)
        for row in manifest.read(listing, path, cells, description, _LABELLED):
            row.path, row.mask = (name and f"{folder.as_posix()}/{name}" for name in (row.path, row.mask))
            row.split = row.split or split
            listing.rows.append(row)
    return listing


def _add_boxes(listing: Listing, description: Description) -> None:
    """Give the images that have no boxes those of a YOLO file, or else of a detector's output."""
    bare = [row for row in listing.rows if not row.boxes and not row.box_fault]
    bare = yolo.add_boxes(listing, bare, description.threshold)
    outputs, others = (description.detections, []) if description.detections else _beside(listing)
    if any(row.label != EMPTY for row in bare):
        what = "Files that seem to hold boxes, and are not read; `detections` in a description file names one"
        listing.warn(what, [path.name for path in others])
    if not outputs:
        if description.threshold is not None and not listing.detected:
            listing.warnings.append("`threshold` has no effect, since no detector's output was found.")
        return
    found = _detections(listing, outputs, description.threshold)
    listing.files += outputs
    listing.detected |= bool(found)
    for row in (row for row in bare if row.path in found):
        row.boxes, row.box_fault = found[row.path].boxes, found[row.path].box_fault
    missed = [row.path for row in bare if row.path not in found]
    listing.warn("Images that the detector failed on, or that match no single path in its output", missed)
    unseen = [row for row in bare if row.path in found and not row.boxes]
    listing.warn(
        "Images with a label in which the detector is sure of no animal; "
        "`threshold` in a description file sets how sure it must be",
        [row.path for row in unseen if row.label.lower() not in ("", EMPTY, "blank")],
    )


def _beside(listing: Listing) -> tuple[list[Path], list[Path]]:
    """The detectors' outputs that lie beside the listing, and the other files there that speak of boxes."""
    folders = {listing.folder, *(file.parent for file in listing.files[:1])}
    files = sorted(path for folder in folders for path in folder.iterdir() if path not in listing.files)
    outputs = list(filter(detectors.is_output, files))
    texts = (path for path in files if tables.inner_suffix(path) in _TEXTS and path not in outputs)
    return outputs, [path for path in texts if re.search(_BOX_WORDS, tables.head(path, 2**20))]


def _detections(listing: Listing, files: list[Path], threshold: float | None) -> dict[str, ImageRow]:
    """Each image's animals. SpeciesNet runs MegaDetector first, so any other output outranks its own."""
    ranks: tuple[dict[str, ImageRow], dict[str, ImageRow]] = {}, {}
    for path in files:
        try:
            output = _rows(Description.model_construct(source=path, threshold=threshold), _NEW)
            if not (output.detected or any(row.boxes for row in output.rows)):
                raise InputError(f"{path} holds no boxes that can be read.")
        except InputError as error:
            listing.faults.append(f"{error} It is taken for a detector's output: mend it, or move it away.")
            continue
        for row in output.rows:
            sure = row.confidence is None or row.confidence >= (threshold or 0)
            keep = output.detected or (sure and is_animal(row.label))
            row.path, row.boxes = paths.tidy(row.path), row.boxes if keep else []
        answers.merge(output, lambda rows: rows[0])
        listing.format += f", with boxes from {path.name} ({output.format})"
        listing.faults += output.faults
        listing.columns += output.columns
        rows = {row.path: row for row in output.rows if not row.unusable}
        rank = ranks["SpeciesNet" not in output.format]
        for name, image in paths.match_listed(rows, listing)[0].items():
            if rank.setdefault(image, rows[name]).boxes != rows[name].boxes:
                listing.faults.append(f"{rows[name]} has other detections elsewhere. Keep one set.")
    return ranks[0] | ranks[1]
