"""A table of text, and the one place that lays it out for a terminal, Markdown or LaTeX."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from tabulate import tabulate

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"} | {"−": "$-$", "–": "--", "’": "'"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}
_LATEX |= {"×": r"$\times$", "σ": r"$\sigma$", "α": r"$\alpha$", "λ": r"$\lambda$"}


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    cells: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()
    """The row and the column of each cell that stands out."""
    leading: Sequence[str] = ()
    """The first cells of the rows that a page shows first. It folds the others away."""

    @classmethod
    def of(cls, name: str, caption: str, rows: Iterable[dict[str, str]], best: Iterable[str] = ()) -> "Table":
        """Without the columns that are empty. In the columns `best`, the highest leading number is bold."""
        frame = pd.DataFrame(rows, dtype=object).fillna("")
        frame = frame.loc[:, (frame != "").any()]
        numbers = frame.filter(best).map(lambda cell: float(cell.partition(" ")[0] or "nan"))
        tops = (numbers == numbers.max()).reindex(columns=frame.columns, fill_value=False)
        bold = frozenset((row, column) for row, column in np.argwhere(tops).tolist())
        return cls(name, caption, list(frame), frame.values.tolist(), bold)

    @property
    def width(self) -> int:
        """In letters, if the header and the first column are wrapped at their spaces."""
        names, *columns = zip(*self.cells, strict=True)
        columns.insert(0, tuple(" ".join(names).split()))
        return sum(
            2 + max(map(len, ["", *name.split(), *column]))
            for name, column in zip(self.header, columns, strict=True)
        )

    def folded(self) -> tuple[list[int], list[int]]:
        """The numbers of the rows to show, and of those to fold away. A few are not worth folding."""
        first = [n for name in self.leading for n, row in enumerate(self.cells) if row[0] == name]
        rest = [n for n in range(len(self.cells)) if n not in first]
        return (first, rest) if first and len(rest) > 2 else (first + rest, [])

    def _rows(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        rows = [[escape(cell) for cell in cells] for cells in [self.header, *self.cells]]
        for row, column in self.bold:
            rows[1 + row][column] = bold % rows[1 + row][column]
        return rows

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_|<>$&~]|\](?=\())", r"\\\1", " ".join(text.split()))

        header, *rows = self._rows(escape, "**%s**")
        lines = [f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows]]
        return "".join(lines) + f"\n{escape(self.caption)}\n"

    def latex(self) -> str:
        """Needs the package booktabs, and no other. A letter that pdfLaTeX lacks is written as its number."""

        def escape(text: str) -> str:
            plain = " ".join(text.split()).translate(str.maketrans(_LATEX))
            return re.sub(r"[^ -~À-Ïà-ïÑ-Ýñ-ýß]|[×÷]", lambda found: f"U+{ord(found[0]):04X}", plain)

        header, *rows = (" & ".join(row) + r" \\" for row in self._rows(escape, r"\textbf{%s}"))
        size = r"\small" if len(self.header) < 6 else r"\scriptsize\setlength{\tabcolsep}{3pt}"
        opening = [r"\begin{table}", r"\centering", size, rf"\caption{{{escape(self.caption)}}}"]
        top = [rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}", r"\toprule", header, r"\midrule"]
        return "\n".join([*opening, *top, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def text(self) -> str:
        return tabulate([self.header, *self.cells], tablefmt="plain", disable_numparse=True)
