"""Opening a user's images and masks, and settling how many bits their 16-bit files use."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from tdlib.data.verify import FileInfo, verify
from tdlib.own.images import bits_for, decode, read_mask, read_peak
from tdlib.own.listing import ImageRow, Listing
from tdlib.own.tiff import FIRST_PAGE

_STEPS = {
    "over-white": "Images whose transparent parts are read as white",
    "channels": "Images whose three pages are read as the channels red, green and blue",
    FIRST_PAGE: "Images with several pages, of which only the first is read",
}
_NEVER_DEEP = (".jpg", ".jpeg", ".jfif")


def verify_images(listing: Listing, rows: Sequence[ImageRow]) -> dict[str, FileInfo | str]:
    """What each image holds, or else what is wrong with it. The listing is told how they were read."""
    found = verify(listing.folder, {row.path for row in rows}, "images", _inspect)
    whole = {name: file for name, file in found.items() if isinstance(file, FileInfo)}
    for step, what in _STEPS.items():
        listing.warn(what, [name for name, file in whole.items() if step in file.steps])
    _settle(listing, rows, {name: file.peak for name, file in whole.items()})
    return found


def verify_masks(listing: Listing, rows: Sequence[ImageRow]) -> dict[str, FileInfo | str]:
    names = {row.mask for row in rows if row.mask}
    return verify(listing.folder, names, "masks", lambda path: read_mask(path).size)


def identity(row: ImageRow, image: FileInfo, mask: FileInfo | str | None) -> str:
    """Changes whenever the pixels do: with the files' bytes, and with how the image is read."""
    steps = [step for step in image.steps.split() if step != FIRST_PAGE]
    steps += [f"{row.bits}-bit"] * (image.peak is not None and row.bits != 16)
    return " ".join([image.sha256[:32], mask.sha256[:32] if isinstance(mask, FileInfo) else "", *steps])


def settle_depths(listing: Listing) -> None:
    """For images that are not verified first. Only 16-bit files are decoded."""
    names = [r.path for r in listing.rows if not (r.bits or r.path.lower().endswith(_NEVER_DEEP))]
    _settle(listing, listing.rows, {name: read_peak(listing.folder / name) for name in names})


def _settle(listing: Listing, rows: Sequence[ImageRow], peaks: Mapping[str, int | None]) -> None:
    """A domain's images share one depth, so that a dark image stays darker than the others."""
    unsettled = [row for row in rows if peaks.get(row.path) is not None and not row.bits]
    highest: dict[str, int] = defaultdict(int)
    for row in unsettled:
        highest[row.domain] = max(highest[row.domain], peaks[row.path] or 0)
    for row in unsettled:
        row.bits = bits_for(highest[row.domain])
    for bits in sorted({bits_for(peak) for peak in highest.values()} - {16}):
        listing.warn(
            f"Images whose values fill only {bits} of 16 bits, so that {2**bits - 1:,} is read as white; "
            "`bits` in a description file sets another depth",
            [row.path for row in unsettled if row.bits == bits],
        )


def _inspect(path: Path) -> tuple[int, int, str, str, int | None]:
    image, steps, peak = decode(path)
    picture = hashlib.sha256(image.tobytes())
    picture.update(str(image.size).encode())
    return *image.size, picture.hexdigest()[:32], " ".join(steps), peak
