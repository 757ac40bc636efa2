"""What a TIFF file says of its pages and its bit depth, in its tags, ImageJ's notes or OME's XML."""

import re
import struct
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, IMAGEDESCRIPTION, SAMPLESPERPIXEL, TiffImageFile

from tdlib.errors import InputError

_SUBFILE_TYPE, _MAX_SAMPLE, _HIGHEST_SAMPLE, _IMAGEJ_LENGTHS, _IMAGEJ_DATA = 254, 281, 341, 50838, 50839
_THUMBNAIL_OR_MASK = 0b101
_MOST_PAGES = 100
_PRIMARIES = {(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue"}


def full_pages(image: TiffImageFile, path: Path) -> list[int]:
    """The pages of the first one's size, which leaves out thumbnails and the lower levels of a pyramid."""
    pages = [0]
    if image.is_animated:
        # Pillow raises at the end, and at a page of a kind that it cannot decode.
        with suppress(Exception), TiffImageFile(path) as file:
            for page in range(1, _MOST_PAGES):
                file.seek(page)
                if file.size == image.size and not file.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                    pages.append(page)
    return pages


def colour_pages(image: TiffImageFile, pages: list[int]) -> list[int]:
    """The pages that hold red, green and blue; none if the first page is a whole picture."""
    if len(image.getbands()) > 1:
        return []
    if (pixels := _ome_pixels(image)) is not None:
        channels, colours = int(pixels.get("SizeC", 1)), _ome_colours(pixels)
        for plane in pixels.iterfind("{*}TiffData"):
            if len(pages) == 3 and int(plane.get("PlaneCount", 1)) == 1 and "IFD" in plane.attrib:
                pages = [*pages]
                pages[int(plane.get("FirstC", 0))] = int(plane.attrib["IFD"])
    else:
        stated = re.search(r"(?ms)\AImageJ=.*^channels=(\d+)", _description(image))
        channels, colours = int(stated[1]) if stated else 1, _imagej_colours(image)
    channels = max(channels, image.tag_v2.get(SAMPLESPERPIXEL, 1))
    if channels == len(pages) == len(set(pages)) == 3:
        order = list(_PRIMARIES.values())
        return [pages[colours.index(each)] for each in order] if sorted(colours) == sorted(order) else pages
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
    return []


def stated_bits(image: Image.Image) -> int | None:
    """How many of 16 bits are used. Writers that do not know say 16, so that counts as no statement."""
    if not isinstance(image, TiffImageFile):
        return None
    pixels = _ome_pixels(image)
    stated = [int(np.max(image.tag_v2.get(BITSPERSAMPLE, 16)))]
    stated.append(16 if pixels is None else int(pixels.get("SignificantBits", 16)))
    tops = [int(np.max(image.tag_v2.get(tag, 0))) for tag in (_MAX_SAMPLE, _HIGHEST_SAMPLE)]
    stated += [top.bit_length() for top in tops if top & (top + 1) == 0]  # Any other is a mere statistic.
    return next((bits for bits in stated if 8 <= bits < 16), None)


def _description(image: TiffImageFile) -> str:
    return str(image.tag_v2.get(IMAGEDESCRIPTION, ""))


def _ome_pixels(image: TiffImageFile) -> ElementTree.Element | None:
    if "openmicroscopy.org" not in (text := _description(image)):
        return None
    try:
        return ElementTree.fromstring(text.encode("latin-1")).find("{*}Image/{*}Pixels")
    except ElementTree.ParseError:
        return None


def _ome_colours(pixels: ElementTree.Element) -> list[str]:
    """A channel's colour is a signed 32-bit RGBA number. With none, its name may be a colour's."""
    names = {spelling: name for name in _PRIMARIES.values() for spelling in (name, name[0])}
    colours = []
    for channel in pixels.iterfind("{*}Channel"):
        red, green, blue, _ = (int(channel.get("Color", -1)) % 2**32).to_bytes(4)
        colours.append(_PRIMARIES.get((red, green, blue)) or names.get(channel.get("Name", "").lower(), ""))
    return colours


def _imagej_colours(image: TiffImageFile) -> list[str]:
    """The bright end of each look-up table. A header gives the kind and count of the blocks after it."""
    data, lengths = image.tag_v2.get(_IMAGEJ_DATA), image.tag_v2.get(_IMAGEJ_LENGTHS)
    if not isinstance(data, bytes) or not isinstance(lengths, tuple):
        return []
    header = struct.iter_unpack(">II" if data.startswith(b"IJIJ") else "<II", data[4 : lengths[0]])
    ends, first = np.cumsum(lengths), 1
    for kind, count in header:
        if kind.to_bytes(4) == b"luts":
            tops = [(data[end - 513], data[end - 257], data[end - 1]) for end in ends[first : first + count]]
            return [_PRIMARIES.get(top, "") for top in tops]
        first += count
    return []
