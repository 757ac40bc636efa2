"""A table of text, and the one place that lays it out for a terminal, Markdown or LaTeX."""

import re
from typing import NamedTuple

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "−": "$-$",
        "–": "--",
    },
}


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    cells: list[list[str]]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_|<>$&~]|\](?=\())", r"\\\1", " ".join(text.split()))

        rows = [self.header, ["---"] * len(self.header), *self.cells]
        return (
            "".join(f"| {' | '.join(map(escape, row))} |\n" for row in rows) + f"\n{escape(self.caption)}\n"
        )

    def latex(self) -> str:
        """Needs the package booktabs."""
        escape = str.maketrans(_LATEX)
        rows = [
            " & ".join(cell.translate(escape) for cell in row) + r" \\" for row in [self.header, *self.cells]
        ]
        opening = [r"\begin{table}", rf"\caption{{{self.caption.translate(escape)}}}"]
        body = [
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            r"\toprule",
            rows[0],
            r"\midrule",
            *rows[1:],
        ]
        return "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.cells, strict=True)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [self.header, *self.cells]]
        return "\n".join(rows)
