"""The one plot style, and sheets of images in it."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib import font_manager
from matplotlib.figure import Figure

from tdlib.data.dataset import Pixels
from tdlib.data.pictures import grid
from tdlib.kinds import KINDS
from tdlib.methods import METHODS

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555"]
BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = COLOURS
FAINT = "#a8a8a8"
"""For the methods that a figure is not about."""
_FAMILIES = {
    "baseline": ("#000000", "s"),
    "targeted": (RED, "*"),
    "control": (SKY, "X"),
    "standard": (GREEN, "o"),
    "invariance": (GREEN, "^"),
    "ablation": (ORANGE, "D"),
    "custom": (BLUE, "h"),
}
_MARKERS = {
    **{"cutout": "p", "mixup": "<", "cutmix": ">", "dann": "v", "cdan": "d"},
    **{"copy_paste_all": "p", "stain_norm": "o", "noisy_student": "<", "swav": ">"},
}
"""A family shares a colour, so these tell apart the members that a report can show side by side."""
NARROW = 5
"""The width in inches of a report's figures. At that, a phone shows them whole and their text can be read."""

_FONT = "DejaVu Sans"
_STYLE: dict[str, Any] = {
    "font.family": [_FONT],
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "figure.titlesize": 11,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "font.size": 10,
    "text.parse_math": False,  # A label such as $x_1$ stays that text.
    "pdf.fonttype": 42,
}


def figure(width: float = 7, height: float = 3.5) -> Figure:
    matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
    return Figure((width, height), layout="constrained")


def look(name: str) -> tuple[str, str]:
    """A method's colour and marker, which are the same in every figure of every report."""
    family = METHODS[name].family if name in METHODS else "custom"
    for targeted in filter(None, (kind.targeted for kind in KINDS.values())):
        family = (
            "targeted" if name == targeted else "control" if name == METHODS[targeted].control else family
        )
    colour, marker = _FAMILIES.get(family, (PINK, "P"))
    return colour, _MARKERS.get(name, marker)


def short(name: object, most: int = 28) -> str:
    """A name for a figure. A letter that no installed font has is written as its Unicode number."""
    text = "".join(each if _font_for(each) else f"U+{ord(each):04X} " for each in " ".join(str(name).split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def find_fonts(names: Iterable[str]) -> None:
    """Let the figures that follow fall back on installed fonts that have these names' letters."""
    fonts = filter(None, map(_font_for, sorted(set("".join(names)))))
    _STYLE["font.family"] = list(dict.fromkeys([*_STYLE["font.family"], *fonts]))


@cache
def _font_for(letter: str) -> str | None:
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != _FONT, font.name))
    upright = (font for font in fonts if font.style == "normal" and font.weight in (400, "normal"))
    plain = (font for font in upright if "Last Resort" not in font.name)
    return next((f.name for f in plain if font_manager.get_font(f.fname).get_char_index(ord(letter))), None)


def sheet(images: Pixels, rows: Sequence[str] = (), columns: Sequence[str] = ()) -> Figure:
    """Images of shape (rows, columns, 3, H, W), with a name beside each row and above each column."""
    count, across, _, height, width = images.shape
    names = [short(name) for name in rows]
    left, top = 0.1 + 0.09 * max(map(len, names), default=0), 0.4 * bool(columns)
    tall = count * height / width
    find_fonts([*rows, *columns])
    columns = [short(name, 22).replace(" ", "\n", 1) for name in columns]
    result = figure(left + across, top + tall)
    result.set_layout_engine("none")
    axes = result.add_axes((left / (left + across), 0, across / (left + across), tall / (top + tall)))
    edges = -0.5, across - 0.5, count - 0.5, -0.5
    axes.imshow(np.asarray(grid(images)), extent=edges, aspect=height / width)
    axes.set_yticks(range(len(rows)), names)
    axes.set_xticks(range(len(columns)), columns, fontsize=8)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    return result
