"""What an extension hands the report."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from tdlib.table import Table


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


class Section(NamedTuple):
    sentences: list[str]
    """They open the page: the choice in bold, how good it is, and after the command the rest."""
    command: str = ""
    """That labels new images."""
    summary: str = ""
    """Both, for a terminal."""
    items: Sequence[Table | Plot] = ()
    """Shown after the scores, and saved with the other tables and figures."""
