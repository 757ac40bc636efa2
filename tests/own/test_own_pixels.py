"""Image files as scanners, microscopes and cameras write them. The tests build them byte by byte."""

import hashlib
import struct
import zlib

import numpy as np
import pytest
import tifffile
from own_surveys import picture, survey, write_csv
from PIL import Image, ImageOps

from tdlib.data.verify import check_images
from tdlib.errors import InputError
from tdlib.own.check import check
from tdlib.own.dataset import read
from tdlib.own.images import read_mask, read_upright
from tdlib.own.reading import read_listing

RGB = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
RGB[0, 0] = 255


def directory(tags, start, order="<", following=0):
    """A TIFF directory that will lie at `start`. A tag's value is (type, count, bytes)."""
    entries, heap, after = b"", b"", start + 2 + 12 * len(tags) + 4
    for tag, (kind, count, data) in sorted(tags.items()):
        inline = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack(f"{order}I", after + len(heap))
        heap += data if len(data) > 4 else b""
        entries += struct.pack(f"{order}HHI", tag, kind, count) + inline
    return struct.pack(f"{order}H", len(tags)) + entries + struct.pack(f"{order}I", following) + heap


def write_tiff(path, pages, extra=None, order="<", deflate=False, planar=False):
    def field(value):
        if isinstance(value, str | bytes):
            data = value.encode() + b"\0" if isinstance(value, str) else value
            return (2 if isinstance(value, str) else 1), len(data), data
        return 4, len(value), struct.pack(f"{order}{len(value)}I", *value)

    body, following = b"", 0
    for number, page in reversed(list(enumerate(map(np.atleast_3d, pages)))):
        stored = page.astype(page.dtype.newbyteorder(order))
        strips = [plane.tobytes() for plane in (stored.transpose(2, 0, 1) if planar else [stored])]
        strips = [zlib.compress(strip) if deflate else strip for strip in strips]
        height, width, bands = page.shape
        tags = {256: [width], 257: [height], 258: [8 * page.itemsize] * bands, 259: [8 if deflate else 1]}
        tags |= {262: [1 + (bands > 1)], 277: [bands], 278: [height], 284: [1 + planar]}
        tags |= {273: 8 + len(body) + np.cumsum([0, *map(len, strips[:-1])]), 279: [*map(len, strips)]}
        tags |= (extra or {}) if number == 0 else {}
        body += b"".join(strips)
        start = 8 + len(body)
        body += directory({tag: field(value) for tag, value in tags.items()}, start, order, following)
        following = start
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, following) + body)
    return path


def write_png(path, values, **chunks):
    header = struct.pack(
        ">IIBBBBB", *values.shape[1::-1], 8 * values.itemsize, 2 * (values.ndim == 3), 0, 0, 0
    )
    lines = b"".join(b"\0" + row.astype(values.dtype.newbyteorder(">")).tobytes() for row in values)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(lines), "IEND": b""}
    named = [name.encode() + data for name, data in parts.items()]
    body = b"".join((len(each) - 4).to_bytes(4) + each + zlib.crc32(each).to_bytes(4) for each in named)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    return path


def deepened(pixels, bits):
    return np.rint(pixels / 255 * (2**bits - 1)).astype(np.uint16)


def ome(inside="", attributes='SizeC="3"'):
    space = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return {270: f'<OME xmlns="{space}"><Image Name="µ"><Pixels {attributes}>{inside}</Pixels></Image></OME>'}


def imagej_tables(colours):
    tables = [np.outer(colour, np.arange(256)).astype(np.uint8).tobytes() for colour in colours]
    blocks = [b"JIJI" + b"gnar" + struct.pack("<I", 1) + b"stul" + struct.pack("<I", 3), bytes(48), *tables]
    return {270: "ImageJ=1.54f\nimages=3\nchannels=3\n", 50838: [*map(len, blocks)], 50839: b"".join(blocks)}


@pytest.mark.parametrize("chunk", ["iCCP", "zTXt"])
def test_a_png_with_megabytes_of_metadata(tmp_path, chunk):
    path = write_png(tmp_path / "a.png", RGB, **{chunk: b"scanner\0\0" + zlib.compress(bytes(13_000_000))})
    assert np.array_equal(read_upright(path), RGB)


@pytest.mark.parametrize("name", ["RGBA.png", "RGBA.tif", "RGBA.webp", "LA.png", "P.png", "P.gif", "RGB.png"])
def test_what_is_transparent_is_white(tmp_path, name):
    grey, mode = np.array([[0, 100], [100, 100]], np.uint8), name.split(".")[0]
    image, options = Image.fromarray(grey).convert(mode), {"lossless": True}
    if "A" in mode:
        image.putalpha(Image.fromarray(np.where(grey, 255, 0).astype(np.uint8)))
    else:
        options = {"transparency": 0 if mode == "P" else (0, 0, 0)}
    image.save(tmp_path / name, **options)
    assert np.asarray(read_upright(tmp_path / name)).tolist() == [[[255] * 3, [100] * 3], [[100] * 3] * 2]


def test_what_is_half_transparent_is_blended(tmp_path):
    Image.new("RGBA", (2, 2), (55, 155, 255, 51)).save(tmp_path / "a.png")
    assert read_upright(tmp_path / "a.png").getpixel((0, 0)) == (215, 235, 255)


@pytest.mark.parametrize(
    "odd", [{305: (5, 1, struct.pack("<II", 21, 10))}, {282: (2, 3, b"72\0")}, {283: (5, 1, bytes(8))}]
)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_odd_exif_tag_does_not_stop_the_rotation(tmp_path, odd, orientation):
    turn = {274: (3, 1, struct.pack("<H", orientation))}
    for name, tags in {"plain.jpg": turn, "odd.jpg": turn | odd}.items():
        picture(tmp_path / name, 0, exif=b"Exif\0\0II*\0\x08\0\0\0" + directory(tags, 8))
    with Image.open(tmp_path / "plain.jpg") as plain:
        expected = ImageOps.exif_transpose(plain)
    assert np.array_equal(read_upright(tmp_path / "odd.jpg"), expected)
    assert read_mask(tmp_path / "odd.jpg").size == expected.size


def test_exif_that_cannot_be_parsed_is_ignored(tmp_path):
    assert np.array_equal(read_upright(write_png(tmp_path / "a.png", RGB, eXIf=b"not a directory")), RGB)


@pytest.mark.parametrize("bits", [8, 12])
def test_a_tiff_is_turned_once(tmp_path, bits):
    path = write_tiff(tmp_path / "a.tif", [RGB if bits == 8 else deepened(RGB, bits)], {274: [6]})
    assert np.array_equal(read_upright(path), np.rot90(RGB, -1))


@pytest.mark.parametrize(
    ("stored", "tags"),
    [
        ([0, 1, 2], {270: "ImageJ=1.54f\nimages=3\nchannels=3\nmode=composite\n"}),
        ([2, 0, 1], imagej_tables([(0, 0, 1), (1, 0, 0), (0, 1, 0)])),
        ([0, 1, 2], imagej_tables([(1, 1, 1)] * 3)),
        ([0, 1, 2], ome("<Channel/>" * 3)),
        ([2, 1, 0], ome('<Channel Color="65535"/><Channel Color="16711935"/><Channel Color="-16776961"/>')),
        ([1, 2, 0], ome('<Channel Name="Green"/><Channel Name="B"/><Channel Name="red"/>')),
        ([1, 2, 0], ome("".join(f'<TiffData IFD="{n}" FirstC="{(n + 1) % 3}"/>' for n in range(3)))),
    ],
)
@pytest.mark.parametrize("bits", [8, 12])
def test_channels_in_separate_pages(tmp_path, stored, tags, bits):
    pixels = RGB if bits == 8 else deepened(RGB, bits)
    pages = [*(pixels[..., channel] for channel in stored), pixels[::2, ::2, 0]]
    assert np.array_equal(read_upright(write_tiff(tmp_path / "a.tif", pages, tags, deflate=True)), RGB)


@pytest.mark.parametrize(
    ("pages", "tags", "message"),
    [
        (3, {}, "does not say that they are colour channels"),
        (3, {270: "ImageJ=1.54f\nimages=3\nslices=3\n"}, "stack of separate pages"),
        (6, {270: "ImageJ=1.54f\nimages=6\nchannels=3\nslices=2\n"}, "3 channels .* 6 page"),
        (4, ome(attributes='SizeC="4"'), "4 channels as separate pages"),
        (1, ome(), "3 channels .* 1 page"),
    ],
)
def test_pages_that_make_no_one_picture_are_refused(tmp_path, pages, tags, message):
    with pytest.raises(InputError, match=message):
        read_upright(write_tiff(tmp_path / "a.tif", [RGB[..., 0]] * pages, tags))


def test_a_pyramid_is_its_first_page(tmp_path):
    path = write_tiff(tmp_path / "a.tif", [RGB[..., 0], RGB[::2, ::2, 0]])
    assert np.array_equal(read_upright(path), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "options",
    [None, {}, {"order": ">"}, {"deflate": True}, {"order": ">", "deflate": True}, {"planar": True}],
)
def test_every_depth_in_16_bits(tmp_path, bits, colour, options):
    values = deepened(RGB if colour else RGB[..., 0], bits)
    if options is None:
        path = write_png(tmp_path / "a.png", values)
    else:
        path = write_tiff(tmp_path / "a.tif", [values], **options if colour else options | {"planar": False})
    assert np.array_equal(read_upright(path), RGB if colour else RGB[..., [0, 0, 0]])


@pytest.mark.parametrize(("kind", "stored"), [(1, 20), (2, 100)], ids=["premultiplied", "straight"])
def test_transparency_in_16_bits(tmp_path, kind, stored):
    values = deepened(np.array([[[stored] * 3 + [51], [255] * 4]]), 12)
    path = write_tiff(tmp_path / "a.tif", [values], {338: [kind]})
    assert read_upright(path).getpixel((0, 0)) == (20 + 204,) * 3


@pytest.mark.parametrize("bits", [12, 16])
def test_compressed_planes(tmp_path, bits):
    path = write_tiff(tmp_path / "a.tif", [deepened(RGB, bits)], planar=True, deflate=True)
    assert np.array_equal(read_upright(path), RGB)
    tifffile.imwrite(path, deepened(RGB, bits), compression="lzw")
    assert np.array_equal(read_upright(path), RGB)


@pytest.mark.parametrize(
    ("tags", "value", "shown"),
    [
        ({281: [4095]}, 803, 50),
        (ome(attributes='SignificantBits="12"'), 803, 50),
        (ome(attributes='SignificantBits="12"'), 200 * 257, 200),  # Shifted up to fill the 16 bits.
        ({281: [803]}, 803, 200),
        ({262: [0]}, 200 * 257, 55),
    ],
)
def test_what_a_tiff_says_of_its_range(tmp_path, tags, value, shown):
    path = write_tiff(tmp_path / "a.tif", [np.full((2, 2), value, np.uint16)], tags)
    assert read_upright(path).getpixel((0, 0)) == (shown,) * 3


def deep_survey(folder, depths):
    """Each domain has a bright image, and one that is dark enough to pass for fewer bits."""
    rows = []
    for domain, bits in depths.items():
        for label, grey in {"bright": 250 - len(rows), "dark": 10 + len(rows)}.items():
            write_tiff(folder / domain / f"{label}.tif", [deepened(np.full((4, 4), grey), bits)])
            rows.append({"path": f"{domain}/{label}.tif", "label": label, "domain": domain, "grey": grey})
    return rows


def test_a_domain_s_images_share_one_depth(tmp_path):
    rows = deep_survey(tmp_path, {"east": 12, "west": 16})
    dataset = read(write_csv(tmp_path / "a.csv", rows), "histology")
    assert [dataset.read_image(row["path"]).getpixel((0, 0))[0] for row in rows] == [250, 10, 248, 12]
    assert "only 12 of 16 bits" in dataset.credit and "(2): east/bright.tif" in dataset.credit
    assert [entry.bits for entry in read_listing(tmp_path / "east", labelled=False).rows] == [12, 12]


def test_the_user_can_state_the_depth(tmp_path):
    write_csv(tmp_path / "a.csv", rows := deep_survey(tmp_path, {"east": 12, "west": 12}))
    (tmp_path / "a.yaml").write_text("source: a.csv\nbits: 14")
    stated, inferred = (read(tmp_path / name, "histology") for name in ("a.yaml", "a.csv"))
    assert stated.read_image(rows[2]["path"]).getpixel((0, 0))[0] == 248 / 4
    assert stated.content != inferred.content and "of 16 bits" not in stated.credit
    assert {entry.bits for entry in read_listing(tmp_path / "a.yaml", labelled=False).rows} == {14}
    (tmp_path / "a.yaml").write_text("source: a.csv\nbits: 10")
    assert (
        "(line 2) has values up to 4,015, which do not fit in 10 bits" in check(tmp_path / "a.yaml").faults[0]
    )


def bytes_alone(folder, rows):
    digests = [hashlib.sha256((folder / row["path"]).read_bytes()).hexdigest()[:32] for row in rows]
    return hashlib.sha256("".join(f"{digest} \n" for digest in digests).encode()).hexdigest()


@pytest.mark.parametrize(
    ("write", "plain"),
    [
        (lambda path: Image.new("RGBA", (40, 32), (1, 2, 3, 255)).save(path), True),
        (lambda path: write_png(path, deepened(RGB, 16)), True),
        (lambda path: write_tiff(path, [RGB, RGB]), True),
        (lambda path: Image.new("RGBA", (40, 32)).save(path), False),
        (lambda path: write_png(path, deepened(RGB, 12)), False),
        (lambda path: write_tiff(path, [deepened(RGB, 12)], {281: [4095]}), False),
        (lambda path: write_tiff(path, [deepened(RGB, 16)], planar=True), False),
        (lambda path: write_tiff(path, list(RGB.transpose(2, 0, 1)), ome()), False),
    ],
)
def test_the_content_is_the_bytes_alone_only_where_pillow_gives_the_picture(tmp_path, write, plain):
    rows = [row | {"boxes": []} for row in survey(tmp_path, 2)]
    write(tmp_path / rows[0]["path"])
    found = check(write_csv(tmp_path / "a.csv", rows))
    assert not found.faults and (found.content == bytes_alone(tmp_path, rows)) == plain


def test_a_published_dataset_s_files_are_hashed_and_measured_as_stored(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    picture(tmp_path / "a.jpg", 0, exif=exif)
    expected = hashlib.sha256((tmp_path / "a.jpg").read_bytes()).hexdigest(), (40, 32)
    for _ in ("decoded", "remembered"):
        assert [(file.sha256, file.size) for file in check_images(tmp_path, ["a.jpg"] * 2)] == [expected] * 2
