"""A manifest: a row for each image, in CSV, TSV or xlsx."""

from difflib import get_close_matches
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from tdlib.data.manifest import read_manifest
from tdlib.data.own.listing import Entry, Listing, Numbers

COLUMNS = ("path", "label", "domain", "split", "group", "region", "mask", "boxes", "width", "height")
_BOXES: TypeAdapter[list[Numbers] | Numbers | None] = TypeAdapter(list[Numbers] | Numbers | None)


def read(path: Path, labelled: bool) -> Listing:
    listing, needed = Listing(path.parent, "a manifest", [path]), 3 if labelled else 1
    table = read_manifest(path, COLUMNS[:needed], COLUMNS[needed:], listing.faults)
    for column in ("split", "group", "mask", "boxes"):
        near = get_close_matches(column, [name.lower() for name in table.attrs["unread"]], n=1)
        if near and not any(table[column]):
            listing.warnings.append(f"The column '{near[0]}' is not read. Should it be named '{column}'?")

    for line, image, label, domain, split, group, region, mask, boxes, width, height in table.itertuples():
        entry = Entry(listing.name(image), f"line {line}", label, domain, split, group, region)
        entry.mask = listing.name(mask)
        listing.entries.append(entry)
        try:
            found = _BOXES.validate_json(boxes) if boxes else None
            entry.boxes = [found] if isinstance(found, tuple) else found or ()
            if entry.boxes and (width or height):
                entry.frame = float(width), float(height)
                if not all(1 <= side < 1e9 for side in entry.frame):
                    raise ValueError
        except ValidationError:
            entry.box_fault = (
                f"has the boxes {boxes[:60]!r}, which are not a JSON list of [x, y, width, height]"
            )
        except ValueError:
            entry.box_fault = f"has the width {width!r} and height {height!r}, which are not sizes in pixels"
    return listing
