"""A download from Wildlife Insights: `images.csv`, `deployments.csv` and perhaps `sequences.csv`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from tdlib.data.dataset import EMPTY
from tdlib.own.listing import MISSING, DrawnBox, ImageRow, Listing
from tdlib.own.paths import IMAGES, walk
from tdlib.own.tables import MAX_ROWS, column_key, limit, named_rows

FORMAT = "a download from Wildlife Insights"
COLUMNS = ["deployment_id", "image_id", "location"]
_IDENTIFICATION = ["project_id", "is_blank", "common_name", "genus", "species", "identified_by"]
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
        for row in named_rows(
            listing, path, COLUMNS, ["sequence_id", "filename", "bounding_boxes", *_IDENTIFICATION]
        ):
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

    files, absent = _Files(listing.folder, firsts), []
    for rows in images.values():
        deployment = named(first := rows[0], first.deployment_id)
        if not (name := files.find(first)):
            absent.append(f"{deployment}/{first.filename or first.image_id}")
            continue
        identified = sequences.get(named(first, first.sequence_id)) or rows
        for each in identified:
            row = ImageRow(
                name, first.where, _label(each), named(first, places.get(deployment) or first.deployment_id)
            )
            row.group = first.sequence_id and f"{deployment}/{first.sequence_id}"
            row.by_model, row.by_sequence = (
                each.identified_by.lower() == "computer vision",
                identified is not rows,
            )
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


class _Files:
    """The table gives only addresses in the cloud, and downloaders lay the files out in several ways."""

    def __init__(self, folder: Path, rows: list[Any]) -> None:
        self.claims = Counter(key for row in rows for key in set(self._keys(row)))
        self.named: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path in (path for path in walk(folder) if path.lower().endswith(IMAGES)):
            *above, name = normalize("NFC", path).split("/")
            keys = {
                (name,),
                (name.rpartition(".")[0],),
                (*above[-2:], name),
                *((each, name) for each in above),
            }
            for key in keys:
                self.named[key].append(path)

    def find(self, row: Any) -> str | None:
        """By a name that one file and one image have: every camera has an IMG_0001.JPG."""
        found = (self.named.get(key, ()) for key in self._keys(row) if self.claims[key] == 1)
        return next((paths[0] for paths in found if len(paths) == 1), None)

    @staticmethod
    def _keys(row: Any) -> list[tuple[str, ...]]:
        stored, uploaded = unquote(row.location).split("/"), [row.project_id, row.deployment_id, row.filename]
        keys = stored[-1:], uploaded, uploaded[1:], [row.image_id], stored[-2:], [row.filename]
        return [tuple(normalize("NFC", part) for part in key) for key in keys]
