"""A folder of images, whose levels give their labels and domains."""

from collections.abc import Sequence

from tdlib.errors import InputError, some
from tdlib.own.formats.detectors import is_output
from tdlib.own.listing import ImageRow, Listing
from tdlib.own.paths import IMAGES, walk
from tdlib.own.tables import TABLES

_LISTINGS = (*TABLES, ".json")
_COMPANIONS = (".txt", ".names", ".yaml", ".yml")
_USUAL_LABELS = ("empty", "blank", "normal", "tumor", "tumour", "benign", "malignant")


def read(listing: Listing, layout: Sequence[str] | None) -> Listing:
    """`layout` names each level of the images' paths, or is None if they are not labelled."""
    folder, shown = listing.folder, "/".join(layout or ())
    others, unread = [], []
    for name in walk(folder):
        if layout and "/" not in name and name.lower().endswith(_LISTINGS) and not is_output(folder / name):
            unread.append(name)
        if name.lower().endswith((*_LISTINGS, *_COMPANIONS)) or (layout and name.startswith("outputs/")):
            continue  # Listings, boxes, and what a study that was started from here has written.
        if not name.lower().endswith(IMAGES):
            others.append(name)
        elif not layout:
            listing.rows.append(ImageRow(name))
        elif len(parts := name.split("/")) == len(layout):
            listing.rows.append(_row(name, layout, parts))
        else:
            listing.faults.append(f"{name} does not lie at {shown}.")
    listing.rows.sort(key=lambda row: row.path)
    listing.faults.sort()
    if listing.faults and not listing.rows:
        raise InputError(
            f"No image in {folder} lies at {shown}; {listing.faults[0]} Arrange them so, name their levels "
            "in a description file (as in `layout: domain/label/group/image`), "
            f"or give the file that lists them: {some(sorted(unread)) or 'a manifest'}."
        )
    listing.warn("Files left out, since they are not named like images", others)
    listing.warn("Files left unread; if one lists the images, give it in place of the folder", unread)
    if layout:
        listing.format += f" of {shown}"
        _doubt_layout(listing, shown)
    return listing


def _row(name: str, layout: Sequence[str], parts: list[str]) -> ImageRow:
    """Sequences may be numbered afresh in every folder, so a group's name includes the folders above it."""
    row = ImageRow(name)
    for place, level in enumerate(layout):
        if level not in ("image", "*"):
            setattr(row, level, "/".join(parts[: place + 1]) if level == "group" else parts[place].strip())
    return row


def _doubt_layout(listing: Listing, shown: str) -> None:
    """Nothing in a folder's name says what its level is, but a wrong guess shows in the counts."""
    pairs = {(row.domain, row.label) for row in listing.rows}
    domains, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    odd, usual = ([n for n in sorted(each) if n.lower() in _USUAL_LABELS] for each in (domains, labels))
    if len(domains) > 1 and len(labels) == len(pairs):
        listing.faults.append(
            f"The folders were read as {shown}, but no label occurs in two domains, so the layout looks like "
            "label/sequence/image. A study needs each image's domain: list the images in a "
            "manifest with the columns path, label, domain and group."
        )
    elif odd and not usual:
        listing.warnings.append(
            f"The folders were read as {shown}, which makes {some(odd)} a domain. If that is a label, "
            "write the levels in a description file, as in `layout: label/domain/image`."
        )
