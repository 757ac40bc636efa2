"""A folder of images, laid out as `domain/label/image` if they are labelled."""

import os
from collections.abc import Iterator
from pathlib import Path

from tdlib.data.manifest import MAX_ROWS, limit
from tdlib.data.own.listing import Entry, Listing
from tdlib.data.own.megadetector import is_output
from tdlib.errors import InputError, some

MAX_DEPTH = 32
IMAGES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".avif")
_LISTINGS = (".csv", ".tsv", ".xlsx", ".json")
_IGNORED = ("__macosx", "@eadir", "thumbs.db", "desktop.ini")


def read(folder: Path, labelled: bool) -> Listing:
    listing, others, unread = Listing(folder, "a folder tree"), [], []
    for count, name in enumerate(_walk(folder, "", ()), 1):
        limit(folder, count, MAX_ROWS, "files and folders")
        if labelled and "/" not in name and name.lower().endswith(_LISTINGS) and not is_output(folder / name):
            unread.append(name)
        if name.lower().endswith(("/", *_LISTINGS)) or (labelled and name.startswith("outputs/")):
            continue  # Folders, listings, and what a study that was started from here has written.
        if not name.lower().endswith(IMAGES):
            others.append(name)
        elif not labelled:
            listing.entries.append(Entry(name))
        elif len(parts := name.split("/")) == 3:
            listing.entries.append(Entry(name, domain=parts[0].strip(), label=parts[1].strip()))
        else:
            listing.faults.append(f"{name} does not lie at domain/label/image.")
    listing.entries.sort(key=lambda entry: entry.path)
    listing.faults.sort()
    if listing.faults and not listing.entries:
        raise InputError(
            f"No image in {folder} lies at domain/label/image; {listing.faults[0]} "
            f"Arrange them so, or give the file that lists them: {some(sorted(unread)) or 'a manifest'}."
        )
    listing.warn("Files left out, since they are not named like images", others)
    listing.warn("Files left unread; if one lists the images, give it in place of the folder", unread)
    return listing


def _walk(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    """All that is not hidden. A folder's name ends in a slash."""
    limit(folder, len(above), MAX_DEPTH, "folders above it")
    if (real := folder.resolve()) in above:  # A link back to a folder that holds it.
        return
    with os.scandir(folder) as found:
        for each in found:
            if each.name.startswith(".") or each.name.lower() in _IGNORED:
                continue
            if each.is_dir():
                yield f"{prefix}{each.name}/"
                yield from _walk(folder / each.name, f"{prefix}{each.name}/", (*above, real))
            else:
                yield prefix + each.name
