"""The TIFF files that Pillow misreads: colour channels as separate pages, and 16 bits a sample."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray

from tdlib.errors import InputError

FIRST_PAGE = "first-page"
_MOST_PAGES = 100
_PRIMARIES = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def read_samples(path: Path, bands: int, deep: bool, steps: list[str]) -> tuple[NDArray | None, int | None]:
    """The samples, unless Pillow's reading of the first page is the picture; and the bits said to be used.

    `bands` is how many Pillow sees, and `deep` whether they have 16 bits.
    """
    with tifffile.TiffFile(path) as file:
        first, ome = file.pages.first, _ome_pixels(file)
        pages = [page.aspage() for page in file.pages[:_MOST_PAGES]]
        full = [first, *(p for p in pages[1:] if p.shape == first.shape and not (p.is_reduced or p.is_mask))]
        values = _channels(full, file.imagej_metadata or {}, ome) if bands == 1 else None
        steps += ["channels"] if values is not None else [FIRST_PAGE] * (len(full) > 1)
        if values is None and deep:
            values, planar = first.asarray(), first.axes == "SYX"
            values = np.moveaxis(values, 0, -1) if planar else values
            values = values[..., :bands] if bands > 1 else values
            steps += ["planes"] * (planar and first.compression == tifffile.COMPRESSION.NONE)
        return values, _stated_bits(first, ome)


def _channels(pages: list[tifffile.TiffPage], imagej: dict[str, Any], ome: Any) -> NDArray | None:
    """Red, green and blue, if the grey pages of full size are those."""
    stated = imagej.get("channels", 1) if ome is None else int(ome.get("SizeC", 1))
    if (channels := max(stated, pages[0].samplesperpixel)) == len(pages) == 3:
        planes = [] if ome is None else ome.findall("{*}TiffData[@IFD]")
        channel = {int(plane.get("IFD")): int(plane.get("FirstC", 0)) for plane in planes}
        pages = sorted(pages, key=lambda page: channel.get(page.index, page.index))
        colours, wanted = _colours(imagej, ome), list(_PRIMARIES.values())
        pages = [pages[colours.index(each)] for each in wanted] if set(colours) == set(wanted) else pages
        return np.dstack([page.asarray() for page in pages])
    if channels > 1:
        raise InputError(
            f"has {channels} channels as separate pages or planes, in {len(pages)} page(s) of full size; "
            "only three channels in three pages make a colour picture, so save it as one RGB image"
        )
    if len(pages) > 1:
        raise InputError(
            "is a stack of separate pages, and does not say that they are colour channels; "
            "save it as one RGB image, or save one page"
        )
    return None


def _ome_pixels(file: tifffile.TiffFile) -> ElementTree.Element | None:
    try:
        return ElementTree.fromstring(file.ome_metadata or "").find("{*}Image/{*}Pixels")
    except ElementTree.ParseError:
        return None


def _colours(imagej: dict[str, Any], ome: Any) -> list[tuple[int, ...]]:
    """The bright ends of ImageJ's look-up tables; or OME's colours, as signed RGBA numbers or as names."""
    if ome is None:
        return [tuple(table[:, -1].tolist()) for table in imagej.get("LUTs", [])]
    named = {spelling: colour for name, colour in _PRIMARIES.items() for spelling in (name, name[0])}
    colours = []
    for channel in ome.iterfind("{*}Channel"):
        colour = tuple((int(channel.get("Color", -1)) % 2**32).to_bytes(4)[:3])
        colours.append(colour if colour in named.values() else named.get(channel.get("Name", "").lower(), ()))
    return colours


def _stated_bits(page: tifffile.TiffPage, ome: Any) -> int | None:
    """Writers that do not know say 16, so that counts as no statement."""
    stated = [int(np.max(page.bitspersample)), 16 if ome is None else int(ome.get("SignificantBits", 16))]
    tops = [int(np.max(page.tags.valueof(tag, 0))) for tag in ("MaxSampleValue", "SMaxSampleValue")]
    stated += [top.bit_length() for top in tops if top & (top + 1) == 0]  # Any other is a mere statistic.
    return next((bits for bits in stated if 8 <= bits < 16), None)
