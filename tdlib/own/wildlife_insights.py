"""A download from Wildlife Insights: `images.csv`, `deployments.csv` and perhaps `sequences.csv`."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from tdlib.data.dataset import EMPTY
from tdlib.own import tree
from tdlib.own.listing import PERCENT, Entry, Listing, percent
from tdlib.own.manifest import MAX_ROWS, column_key, limit, read_manifest

FORMAT = "a download from Wildlife Insights"
_IDENTIFICATION = ["is_blank", "common_name", "genus", "species", "identified_by"]
_IMAGE = ["project_id", "sequence_id", "filename", "location", "bounding_boxes"]
_UNIDENTIFIED = ("", "no cv result", "unknown", "na")


def is_header(header: list[str]) -> bool:
    keys = set(map(column_key, header))
    return {"deploymentid", "imageid", "location"} <= keys and not {"path", "label", "domain"} & keys


def tables_in(folder: Path) -> list[Path]:
    """A large download comes as several tables of images."""
    return sorted(path for path in folder.iterdir() if re.fullmatch(r"images(_[\d_]+)?\.csv", path.name))


def read(listing: Listing, box_order: str | None) -> Listing:
    home, images = listing.files[0].parent, defaultdict(list)
    listing.warn(
        "Tables of images that are not read; give their folder to read them all",
        [path.name for path in tables_in(home) if path not in listing.files and len(tables_in(home)) > 1],
    )
    for path in list(listing.files):
        for row in _rows(listing, path, ["deployment_id", "image_id"], _IMAGE + _IDENTIFICATION):
            images[row.image_id or row.where].append(row)  # An image has a row for each identification.
        limit(path, len(images), MAX_ROWS, "images")
    sequences = defaultdict(list)
    for row in _rows(listing, home / "sequences.csv", ["sequence_id"], _IDENTIFICATION):
        sequences[row.sequence_id].append(row)
    deployments = _rows(listing, home / "deployments.csv", ["deployment_id"], ["placename"])
    places = {row.deployment_id: row.placename for row in deployments}

    files, absent, automatic = _Files(listing.folder, [rows[0] for rows in images.values()]), [], []
    for rows in images.values():
        if not (name := files.find(row := rows[0])):
            absent.append(f"{row.deployment_id}/{row.filename or row.image_id}")
            continue
        entry = Entry(name, row.where, domain=places.get(row.deployment_id) or row.deployment_id)
        entry.group = f"{row.deployment_id}/{row.sequence_id}" if row.sequence_id not in ("", "NA") else ""
        identified = sequences.get(row.sequence_id) or rows
        entry.take_label({_label(each) for each in identified})
        entry.by_sequence = identified is not rows
        automatic += [name] * any(each.identified_by.lower() == "computer vision" for each in identified)
        if box_order:
            _add_boxes(entry, rows, box_order)
        listing.entries.append(entry)

    listing.warn(f"Images left out, since no one file under {listing.folder} has their name", absent)
    listing.warn("Images that only Wildlife Insights' model has labelled", automatic)
    listing.warn(
        "Deployments with no placename in deployments.csv, each of which is read as a domain",
        list({rows[0].deployment_id for rows in images.values() if not places.get(rows[0].deployment_id)}),
    )
    if not box_order and any("[" in row.bounding_boxes for rows in images.values() for row in rows):
        listing.warnings.append(
            "The column bounding_boxes is not read, since it does not say whether x or y comes first. "
            "Compare one box with its image, and set `box_order: xyxy` or `yxyx` in a description file."
        )
    return listing


def _rows(listing: Listing, path: Path, needed: list[str], optional: list[str]) -> list[Any]:
    if not path.is_file():
        return []
    table = read_manifest(path, needed, optional, listing.faults)
    listing.files += [path] * (path not in listing.files)
    return list(table.assign(where=[f"{path.name}, line {line}" for line in table.index]).itertuples(False))


def _label(row: Any) -> str:
    if row.is_blank.lower() in ("1", "1.0", "true", "yes") or row.common_name.lower() == "blank":
        return EMPTY
    if row.common_name.lower() not in _UNIDENTIFIED:
        return row.common_name
    return " ".join(name for name in (row.genus, row.species) if name.lower() not in _UNIDENTIFIED)


def _add_boxes(entry: Entry, rows: list[Any], order: str) -> None:
    """Each box is a list of two corners, as fractions, within some nested quotes and braces."""
    try:
        lists = [found for row in rows for found in re.findall(r"\[([^][]+)]", row.bounding_boxes)]
        corners = [[float(number) for number in found.split(",")] for found in lists]
        corners = corners if order == "xyxy" else [[x, y, x2, y2] for y, x, y2, x2 in corners]
        entry.boxes, entry.frame = [percent((x, y, x2 - x, y2 - y)) for x, y, x2, y2 in corners], PERCENT
    except ValueError:
        entry.box_fault = "has bounding_boxes that are not lists of four numbers"


class _Files:
    """The table gives only addresses in the cloud, and downloaders lay the files out in several ways."""

    def __init__(self, folder: Path, rows: list[Any]) -> None:
        self.uploaded = Counter(row.filename for row in rows)
        self.named: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path in tree.walk(folder):
            if path.lower().endswith(tree.IMAGES):
                *above, name = normalize("NFC", path).split("/")
                for key in {(name,), (name.rpartition(".")[0],), *((each, name) for each in above)}:
                    self.named[key].append(path)

    def find(self, row: Any) -> str | None:
        keys: list[tuple[str, ...]] = [(row.deployment_id, row.filename), (row.image_id,)]
        if (stored := unquote(row.location).rpartition("/")[2]) != row.filename:
            keys.insert(0, (stored,))
        else:
            keys.append(tuple(row.location.split("/")[-2:]))
        if self.uploaded[row.filename] == 1:  # Every camera has an IMG_0001.JPG.
            keys.append((row.filename,))
        found = (self.named.get(tuple(normalize("NFC", part) for part in key), ()) for key in keys)
        return next((paths[0] for paths in found if len(paths) == 1), None)
