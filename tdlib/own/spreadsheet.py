"""A manifest: a row for each image, in CSV, TSV or xlsx."""

from difflib import get_close_matches

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from tdlib.own.listing import Entry, Listing, Numbers
from tdlib.own.manifest import column_key

_BOXES: TypeAdapter[list[Numbers] | Numbers | None] = TypeAdapter(list[Numbers] | Numbers | None)
_GROUPS = ("sequence", "sequenceid", "seqid", "burst", "event", "eventid", "slide", "slideid", "patient")


def read(listing: Listing, table: pd.DataFrame) -> Listing:
    """`table` is what `columns.read` gives."""
    unread = [name.lower() for name in table.attrs["unread"]]
    for column in ("split", "group", "mask", "boxes"):
        near = get_close_matches(column, unread, n=1)
        near += [name for name in unread if column == "group" and column_key(name) in _GROUPS]
        if near and not any(table[column]):
            listing.warnings.append(f"The column '{near[0]}' is not read. Should it be named '{column}'?")

    for line, image, *texts, mask, boxes, width, height, unusable in table.itertuples():
        entry = Entry(listing.name(image), f"line {line}", *texts)
        entry.mask, entry.unusable = listing.name(mask), unusable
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
