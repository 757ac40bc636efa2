"""A download from Wildlife Insights: `images.csv`, `deployments.csv` and perhaps `sequences.csv`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tdlib.data.dataset import EMPTY
from tdlib.own.listing import MISSING, DrawnBox, ImageRow, Listing
from tdlib.own.paths import images_in, match, tidy
from tdlib.own.tables import MAX_ROWS, column_key, limit, named_rows

FORMAT = "a download from Wildlife Insights"
COLUMNS = ["deployment_id", "image_id", "location"]
_IDENTIFICATION = ["project_id", "is_blank", "common_name", "genus", "species", "identified_by"]
_OF_IMAGE = ["sequence_id", "filename", "bounding_boxes"]
_FILE_NAMES = ["{1}", "{0.project_id}/{0.deployment_id}/{0.filename}", "{0.deployment_id}/{0.filename}"]
_FILE_NAMES += ["{0.image_id}", "{2}/{1}", "{0.filename}"]
"""Made from a row, and then the parts of its address, from the last."""
_UNIDENTIFIED = ("", "no cv result", "unknown")


def is_header(header: Iterable[str]) -> bool:
    keys = set(map(column_key, header))
    return set(map(column_key, COLUMNS)) <= keys and not {"path", "label", "domain"} & keys


def tables_in(folder: Path, name: str = "images") -> list[Path]:
    """A large download comes as several tables of each kind."""
    return sorted(path for path in folder.iterdir() if re.fullmatch(rf"{name}(_[\d_]+)?\.csv", path.name))


def read(listing: Listing, box_order: str | None) -> Listing:
    home, images = listing.files[0].parent, defaultdict(list)
    unread = [path.name for path in tables_in(home) if path not in listing.files and len(tables_in(home)) > 1]
    listing.warn("Tables of images that are not read; give their folder to read them all", unread)
    for path in list(listing.files):
        for row in named_rows(listing, path, COLUMNS, [*_OF_IMAGE, *_IDENTIFICATION]):
            images[row.image_id or row.where].append(row)  # An image has a row for each identification.
        limit(path, len(images), MAX_ROWS, "images")
    firsts = [rows[0] for rows in images.values()]
    several = len({row.project_id for row in firsts}) > 1

    def named(row: Any, name: str) -> str:
        """Each project names its own deployments, places and sequences."""
        return f"{row.project_id}/{name}" if several else name

    sequences, places = defaultdict(list), {}
    for path in tables_in(home, "sequences?"):
        for row in named_rows(listing, path, ["sequence_id"], _IDENTIFICATION):
            sequences[named(row, row.sequence_id)].append(row)
    for path in tables_in(home, "deployments"):
        for row in named_rows(listing, path, ["deployment_id"], ["project_id", "placename"]):
            places[named(row, row.deployment_id)] = row.placename

    files, absent = _files(listing.folder, firsts), []
    for rows in images.values():
        deployment = named(first := rows[0], first.deployment_id)
        if first.where not in files:
            absent.append(f"{deployment}/{first.filename or first.image_id}")
            continue
        identified, place = sequences.get(named(first, first.sequence_id)) or rows, places.get(deployment)
        for each in identified:
            row = ImageRow(files[first.where], first.where, _label(each), by_sequence=identified is not rows)
            row.domain = named(first, place) if place else deployment
            row.group = first.sequence_id and f"{deployment}/{first.sequence_id}"
            row.by_model = each.identified_by.lower() == "computer vision"
            if box_order:
                _add_boxes(row, rows, box_order)
            if each.genus and each.species:
                listing.synonyms[f"{each.genus} {each.species}"] = row.label
            listing.rows.append(row)

    listing.warn(f"Images left out, since no one file under {listing.folder} has their name", absent)
    listing.warn(
        "Deployments with no placename in deployments.csv, each of which is read as a domain",
        {name for row in firsts if not places.get(name := named(row, row.deployment_id))},
    )
    if not box_order and any("[" in row.bounding_boxes for rows in images.values() for row in rows):
        listing.warnings.append(
            "The column bounding_boxes is not read, since it does not say whether x or y comes first. "
            "Compare one box with its image, and set `box_order: xyxy` or `yxyx` in a description file."
        )
    return listing


def _label(row: Any) -> str:
    """A name outranks `is_blank`, as it does in MegaDetector's converter."""
    if row.common_name.lower() in ("blank", "misfire"):
        return EMPTY
    if row.common_name.lower() not in _UNIDENTIFIED:
        return row.common_name
    name = " ".join(name for name in (row.genus, row.species) if name.lower() not in _UNIDENTIFIED)
    return name or (EMPTY if row.is_blank.lower() in ("1", "1.0", "true", "yes") else MISSING)


def _add_boxes(row: ImageRow, records: list[Any], order: str) -> None:
    """Each box is a list of two corners, as fractions, within some nested quotes and braces."""
    try:
        lists = [found for each in records for found in re.findall(r"\[([^][]+)]", each.bounding_boxes)]
        corners = [[float(number) for number in found.split(",")] for found in lists]
        corners = corners if order == "xyxy" else [[x, y, x2, y2] for y, x, y2, x2 in corners]
        row.boxes = [DrawnBox.of_fractions((x, y, x2 - x, y2 - y)) for x, y, x2, y2 in corners]
    except ValueError:
        row.box_fault = "has bounding_boxes that are not lists of four numbers"


def _files(folder: Path, rows: list[Any]) -> dict[str, str]:
    """Each row's file. The table gives addresses in the cloud, and downloaders lay files out in several ways.

    A name counts if one file and one image have it: every camera has an IMG_0001.JPG.
    """
    there, found = {name: name for name in images_in(folder)}, dict[str, str]()
    for form in _FILE_NAMES:
        names = [tidy(form.format(row, *unquote(row.location).split("/")[::-1], "")) for row in rows]
        files = match([name for name, count in Counter(names).items() if count == 1], there)[0]
        found = {row.where: files[n] for row, n in zip(rows, names, strict=True) if n in files} | found
    return found
