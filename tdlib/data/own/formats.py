"""Telling which format a path is in."""

from pathlib import Path

from tdlib.data.own import camtrap_dp, coco, megadetector, spreadsheet, tree
from tdlib.data.own.listing import Entry, Listing, load_json
from tdlib.data.own.verify import settle_depths
from tdlib.errors import InputError, MissingData

_LISTINGS = ("datapackage.json", "manifest.csv", "manifest.tsv", "manifest.xlsx")


def read_listing(path: Path, labelled: bool = True) -> Listing:
    """The images that `path` lists. Unless they are `labelled`, a folder stands for all that it holds."""
    path = path.expanduser()
    if not (path.is_file() or path.is_dir()):
        raise MissingData(f"There is no file or folder {path}.")
    if labelled and (inside := [name for name in _LISTINGS if (path / name).is_file()]):
        if len(inside) > 1:
            raise InputError(f"{path} holds {' and '.join(inside)}. Give the one that you mean.")
        path /= inside[0]
    listing = _read(path.absolute(), labelled)
    if not listing.entries:
        raise InputError(
            " ".join([f"There are no images in {path}.", *listing.faults[:5], *listing.warnings])
        )
    megadetector.add_boxes(listing)
    if not labelled:
        settle_depths(listing)
    return listing


def _read(path: Path, labelled: bool) -> Listing:
    if path.is_dir():
        return tree.read(path, labelled)
    if path.suffix.lower() in tree.IMAGES:
        if labelled:
            raise InputError(f"{path} is one image. Give a manifest, or a folder of domain/label/image.")
        return Listing(path.parent, "one image", entries=[Entry(path.name)])
    if path.suffix.lower() in (".zip", ".xls", ".ods", ".numbers"):
        raise InputError(f"Cannot read {path}. Unpack an archive, and save a spreadsheet as xlsx or CSV.")
    if path.suffix.lower() != ".json":
        return spreadsheet.read(path, labelled)
    content = load_json(path)
    keys = content if isinstance(content, dict) else ()
    if "resources" in keys:
        return camtrap_dp.read(path, content)
    if "detection_categories" in keys:
        raise InputError(
            f"{path} is MegaDetector's output, which gives only boxes. Leave it beside your manifest or "
            "in your folder of images, and give that."
        )
    if "images" in keys:
        return coco.read(path, content, labelled)
    raise InputError(
        f"{path} has neither the 'images' of COCO Camera Traps nor the 'resources' of Camtrap DP."
    )
