"""Opening a user's images and masks, and settling how many bits their 16-bit files use."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tdlib.data.verify import THREADS as THREADS
from tdlib.data.verify import FileInfo, verify
from tdlib.errors import InputError
from tdlib.own.depth import bits_for
from tdlib.own.images import FIRST_PAGE, decode, read_mask, read_peak
from tdlib.own.listing import Entry, Listing

_STEPS = {
    "over-white": "Images whose transparent parts are read as white",
    "channels": "Images whose three pages are read as the channels red, green and blue",
    FIRST_PAGE: "Images with several pages, of which only the first is read",
}
_NEVER_DEEP = (".jpg", ".jpeg", ".jfif")


def verify_images(listing: Listing, entries: Sequence[Entry]) -> dict[str, FileInfo | str]:
    """What each image holds, or else what is wrong with it. The listing is told how they were read."""
    found = verify(listing.folder, {entry.path for entry in entries}, "images", _inspect)
    sound = {name: file for name, file in found.items() if isinstance(file, FileInfo)}
    for step, what in _STEPS.items():
        listing.warn(what, [name for name, file in sound.items() if step in file.steps])
    _settle(listing, entries, {name: file.peak for name, file in sound.items() if file.peak is not None})
    return found


def verify_masks(listing: Listing, entries: Sequence[Entry]) -> dict[str, FileInfo | str]:
    names = {entry.mask for entry in entries if entry.mask}
    return verify(listing.folder, names, "masks", lambda path: read_mask(path).size)


def identity(entry: Entry, image: FileInfo, mask: FileInfo | str | None) -> str:
    """Changes whenever the pixels do: with the files' bytes, and with how the image is read."""
    steps = [step for step in image.steps.split() if step != FIRST_PAGE]
    steps += [f"{entry.bits}-bit"] * (image.peak is not None and entry.bits != 16)
    return " ".join([image.sha256[:32], mask.sha256[:32] if isinstance(mask, FileInfo) else "", *steps])


def settle_depths(listing: Listing) -> None:
    """For images that are not verified first. Only 16-bit files are decoded."""

    def peak(name: str) -> int | None:
        try:
            return read_peak(listing.folder / name)
        except InputError:  # Whoever reads the image names the fault.
            return None

    names = [e.path for e in listing.entries if not (e.bits or e.path.lower().endswith(_NEVER_DEEP))]
    peaks: dict[str, int] = {}
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(names), 256):
            chunk = names[start : start + 256]
            peaks |= {n: top for n, top in zip(chunk, pool.map(peak, chunk), strict=True) if top is not None}
    _settle(listing, listing.entries, peaks)


def _settle(listing: Listing, entries: Sequence[Entry], peaks: Mapping[str, int]) -> None:
    """A domain's images share one depth, so that a dark image stays darker than the others."""
    unsettled = [entry for entry in entries if entry.path in peaks and not entry.bits]
    highest: dict[str, int] = defaultdict(int)
    for entry in unsettled:
        highest[entry.domain] = max(highest[entry.domain], peaks[entry.path])
    for entry in unsettled:
        entry.bits = bits_for(highest[entry.domain])
    for bits in sorted({bits_for(peak) for peak in highest.values()} - {16}):
        listing.warn(
            f"Images whose values fill only {bits} of 16 bits, so that {2**bits - 1:,} is read as white; "
            "`bits` in a description file sets another depth",
            [entry.path for entry in unsettled if entry.bits == bits],
        )


def _inspect(path: Path) -> tuple[int, int, str, str, int | None]:
    image, steps, peak = decode(path)
    picture = hashlib.sha256(image.tobytes())
    picture.update(str(image.size).encode())
    return *image.size, picture.hexdigest()[:32], " ".join(steps), peak
