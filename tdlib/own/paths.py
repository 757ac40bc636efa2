"""The third step: the image that each row means. Its path may have been written on another machine."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from os.path import lexists, relpath
from pathlib import Path
from unicodedata import normalize

from tdlib.errors import InputError, some
from tdlib.own.listing import Listing
from tdlib.own.tables import MAX_ROWS, limit

MAX_DEPTH = 32
IMAGES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".avif")
_IGNORED = ("__macosx", "@eadir", "thumbs.db", "desktop.ini")
_ABSOLUTE = re.compile("/|[A-Za-z]:/")


def tidy(path: str) -> str:
    return path and posixpath.normpath(normalize("NFC", path).replace("\\", "/"))


def match(given: Iterable[str], ours: Mapping[str, str]) -> tuple[dict[str, str], set[str]]:
    """Which of our images each given path means; and the paths that could mean several, or share one.

    `ours` has each spelling of an image's path, with the image. Two paths match if one ends with the whole
    of the other, in any letter case. A path with no extension matches any.
    """

    def endings(path: str) -> list[str]:
        parts = [part for part in path.lower().split("/")[-2 * MAX_DEPTH :] if part not in ("", "..")]
        return ["/".join(parts[start:]) for start in range(len(parts))]

    @cache
    def index(stems: bool, whole: bool) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, image in exact.items():
            ends = endings(posixpath.splitext(path)[0] if stems else path)
            for ending in ends[:1] if whole else ends[1:]:
                found[ending].append(image)
        return found

    def fits(path: str) -> list[str]:
        ends = endings(path) or [""]
        for stems in (False,) if ends[0].endswith(IMAGES) else (False, True):
            longest = next(filter(None, map(index(stems, True).get, ends)), None)
            if found := longest or index(stems, False).get(ends[0]):
                return found if len(found) > 2 else list(set(found))
        return []

    exact = {tidy(path): image for path, image in ours.items()}
    given = set(given)
    pairs = {path: exact[path] for path in given if path in exact}
    taken = set(pairs.values())
    rest = {path: found for path in given - pairs.keys() if (found := fits(path))}
    claims = Counter(found[0] for found in rest.values() if len(found) == 1)
    single = {path: found[0] for path, found in rest.items() if len(found) == 1 and found[0] not in taken}
    unclear = {path for path, found in rest.items() if len(found) > 1 or claims[single.get(path, "")] > 1}
    return pairs | {path: image for path, image in single.items() if claims[image] == 1}, unclear


def match_listed(given: Iterable[str], listing: Listing) -> tuple[dict[str, str], set[str]]:
    return match(given, listing.moved | {row.path: row.path for row in listing.rows})


def locate(listing: Listing) -> None:
    """Make each path relative to the listing's folder, and give each tile of a listed folder a row."""
    masks = _find(listing, {row.mask for row in listing.rows} - {""})
    images, rows, folders = _find(listing, {row.path for row in listing.rows} - {""}), [], set()
    for row in (row for row in listing.rows if not row.path or row.path in images):
        row.path, row.mask = images.get(row.path, ""), masks.get(row.mask, row.mask)
        folder = row.path and not row.path.lower().endswith(IMAGES) and (listing.folder / row.path).is_dir()
        if folder and (tiles := images_in(listing.folder / row.path)):
            folders.add(row.path)
            rows += [replace(row, path=f"{row.path}/{each}", group=row.group or row.path) for each in tiles]
        else:
            rows.append(row)
    listing.rows = rows
    listing.warn("Rows that name a folder, all of whose images get the row's label", folders)


def _in_place(listing: Listing, path: str) -> str | None:
    """A spelling that stays the same when the folder moves. macOS may store accents apart from letters."""
    path = posixpath.normpath(path.replace("\\", "/"))
    if _ABSOLUTE.match(path) and Path(path).is_absolute():
        with suppress(ValueError):  # On Windows, another drive.
            path = Path(relpath(path, listing.folder)).as_posix()
    forms = [path] if path.isascii() else [path, normalize("NFC", path), normalize("NFD", path)]
    start = "" if _ABSOLUTE.match(path) else f"{listing.folder}/"  # A Path costs more than the look-up.
    return next((form for form in forms if lexists(start + form)), None)


def _find(listing: Listing, given: Collection[str]) -> dict[str, str]:
    """Where each path is. One that is not there is looked for below the folder, if it is absolute or has no
    extension, or if none is there. Otherwise its file is missing, and a namesake must not stand in for it.
    """
    found = {path: name for path in given if (name := _in_place(listing, path))}
    lost = {path: tidy(path) for path in given if path not in found}
    sought = {n for n in lost.values() if not found or _ABSOLUTE.match(n) or not posixpath.splitext(n)[1]}
    if not sought:
        return found | lost
    there: list[str] = []
    with suppress(InputError, OSError):  # A folder too large to search leaves the files missing.
        there = images_in(listing.folder)
    there += {posixpath.dirname(name) for name in there} - {""}
    moved, unclear = match([*sought, *map(tidy, found.values())], {name: name for name in there})
    moved = {name: moved[name] for name in sorted(sought & moved.keys())}
    listing.moved |= moved
    listing.warn("Paths found in another place or with an extension", [" at ".join(p) for p in moved.items()])
    if unclear:
        listing.faults.append(
            f"{len(unclear):,} paths each fit several files below {listing.folder}, or share one: "
            f"{some(sorted(unclear), 3)}. In a description file, name the folder that they start from, as in "
            "`images: photos`, or the column that holds each one's, as in `columns: {path: [Folder, File]}`."
        )
    return found | {path: moved.get(name, name) for path, name in lost.items() if name not in unclear}


def images_in(folder: Path) -> list[str]:
    return sorted(name for name in walk(folder) if name.lower().endswith(IMAGES))


def walk(folder: Path) -> Iterator[str]:
    """The paths of all the files that are not hidden. A link back to a folder above is not followed."""
    waiting, count = [("", tuple[Path, ...]())], 0
    while waiting:
        prefix, above = waiting.pop()
        limit(folder / prefix, len(above), MAX_DEPTH, "folders above it")
        if (real := (folder / prefix).resolve()) in above:
            continue
        with os.scandir(real) as found:
            for each in (each for each in found if each.name[0] != "." and each.name.lower() not in _IGNORED):
                limit(folder, count := count + 1, MAX_ROWS, "files and folders")
                if each.is_dir():
                    waiting.append((f"{prefix}{each.name}/", (*above, real)))
                else:
                    yield prefix + each.name
