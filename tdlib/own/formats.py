"""Telling which format a path is in."""

from pathlib import Path
from unicodedata import normalize

from tdlib.data.dataset import EMPTY
from tdlib.errors import InputError, MissingData
from tdlib.own import camtrap_dp, coco, columns, megadetector, spreadsheet, tree, wildlife_insights, yolo
from tdlib.own.compressed import inner_suffix
from tdlib.own.description import COLUMNS, SUFFIXES, Description, describe
from tdlib.own.listing import Entry, Listing, load_json
from tdlib.own.verify import settle_depths

_LISTINGS = ("datapackage.json", "manifest.csv", "manifest.tsv", "manifest.xlsx")


def read_listing(path: Path, labelled: bool = True) -> Listing:
    """The images that `path` lists. Unless they are `labelled`, a folder stands for all that it holds."""
    path = path.expanduser()
    if not (path.is_file() or path.is_dir()):
        raise MissingData(f"There is no file or folder {path}.")
    description = describe(path.absolute())
    listing = _read(description, labelled)
    listing.simulated = description.simulated
    if not listing.entries:
        raise InputError(
            " ".join([f"There are no images in {path}.", *listing.faults[:5], *listing.warnings])
        )
    if description.source != path.absolute():
        listing.files.append(path.absolute())
    if labelled:
        _rename(listing, description.rename)
    bare = [entry for entry in listing.entries if not entry.boxes and not entry.box_fault]
    megadetector.add_boxes(listing, yolo.add_boxes(listing, bare, description.threshold), description)
    for entry in listing.entries:
        entry.bits = description.bits
    if labelled:
        _doubt_sequences(listing, description.sequence_frames == "boxed")
    else:
        settle_depths(listing)
    return listing


def _read(description: Description, labelled: bool) -> Listing:
    path = description.source

    def start(form: str, files: list[Path], *keys: str) -> Listing:
        description.refuse(form, *keys)
        return Listing(description.images or (path if path.is_dir() else path.parent), form, files)

    if path.is_dir() and labelled and "layout" not in description.model_fields_set:
        if len(inside := [name for name in _LISTINGS if (path / name).is_file()]) > 1:
            raise InputError(f"{path} holds {' and '.join(inside)}. Give the one that you mean.")
        if inside:
            path /= inside[0]
        elif (tables := wildlife_insights.tables_in(path)) and _is_download(tables[0], description):
            listing = start(wildlife_insights.FORMAT, tables, "box_order")
            return wildlife_insights.read(listing, description.box_order)
    if path.is_dir():
        return tree.read(start("a folder tree", [], "layout"), description.layout if labelled else None)
    if path.suffix.lower() in tree.IMAGES:
        if labelled:
            raise InputError(f"{path} is one image. Give a manifest, or a folder of domain/label/image.")
        return Listing(path.parent, "one image", entries=[Entry(path.name)])
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"The source {path} is YAML. Name a table, a JSON file or a folder.")
    archive = path.suffix.lower() == ".zip" and inner_suffix(path) not in (".csv", ".tsv", ".json")
    if archive or inner_suffix(path) in (".tar", ".tgz", ".xls", ".ods", ".numbers"):
        raise InputError(f"Cannot read {path}. Unpack an archive, and save a spreadsheet as xlsx or CSV.")
    if inner_suffix(path) != ".json":
        needed = COLUMNS[: 3 if labelled else 1]
        header = columns.header_of(path, description, needed)
        if wildlife_insights.is_header(header) and not (description.columns or description.join):
            listing = start(wildlife_insights.FORMAT, [path], "box_order")
            return wildlife_insights.read(listing, description.box_order)
        listing = start("a manifest", [path], "columns", "join")
        return spreadsheet.read(listing, columns.read(listing, header, description, needed))
    content = load_json(path)
    keys = content if isinstance(content, dict) else ()
    if "resources" in keys:
        return camtrap_dp.read(start("Camtrap DP", [path]), content)
    if "detection_categories" in keys or ("predictions" in keys and "images" not in keys):
        raise InputError(
            f"{path} is {'MegaDetector' if 'detection_categories' in keys else 'SpeciesNet'}'s output, which "
            "gives only boxes. Leave it beside your manifest or in your folder of images, and give that."
        )
    if "images" in keys:
        return coco.read(start("COCO Camera Traps", [path]), content, labelled)
    raise InputError(
        f"{path} has neither the 'images' of COCO Camera Traps nor the 'resources' of Camtrap DP."
    )


def _is_download(table: Path, description: Description) -> bool:
    try:
        return wildlife_insights.is_header(columns.header_of(table, description, ()))
    except InputError:  # Any other table of that name leaves the folder a tree.
        return False


def _rename(listing: Listing, names: dict[str, str]) -> None:
    names = {normalize("NFC", old): new for old, new in names.items()}
    unused = set(names)
    for entry in listing.entries if names else ():
        if (label := normalize("NFC", entry.label)) in names:
            unused.discard(label)
            entry.label = names[label]
            entry.unusable = entry.unusable or ("" if entry.label else "whose label is renamed to nothing")
    listing.warn("Labels under `rename` that no image has", list(unused))


def _doubt_sequences(listing: Listing, leave_out: bool) -> None:
    """A whole sequence gets an animal's label even if the animal has left before its last frames."""
    shared = [e for e in listing.entries if e.by_sequence and not e.unusable and e.label.lower() != EMPTY]
    doubtful = [entry for entry in shared if not entry.boxes]
    if leave_out:
        for entry in doubtful:
            entry.unusable = "with an animal's sequence-level label and no box"
    elif doubtful:
        boxed = any(entry.boxes for entry in listing.entries)
        listing.warn(
            f"The labels are sequence-level, so {len(doubtful):,} frames with an animal's label have no box "
            f"and may be empty; {'' if boxed else 'with boxes from a detector, '}`sequence_frames: boxed` "
            "in a description file leaves them out",
            [entry.path for entry in doubtful],
        )
