"""Playing a notebook's cells in this process, as a reader or a study would in a kernel."""

import re
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import nbformat

FOLDER = Path(__file__).parents[1] / "notebooks"
BOOKS = {path.stem: nbformat.read(path, 4).cells for path in sorted(FOLDER.glob("*.ipynb"))}


class Reader:
    """Holds the variables between cells, and all that the cells have printed or shown."""

    def __init__(self, name):
        self.cells = [cell for cell in BOOKS[name] if cell.cell_type == "code"]
        self.variables, self.said = {"__name__": "__main__"}, ""

    def run(self, source):
        with redirect_stdout(StringIO()) as printed:
            exec(source, self.variables)
        self.said += printed.getvalue()
        return printed.getvalue()

    def play(self, parameters=(), edit=None, until=None):
        """`edit` is a text and its replacement. It stops after the first cell that holds `until`."""
        assert not edit or any(edit[0] in cell.source for cell in self.cells)
        for cell in self.cells:
            self.run(cell.source.replace(*edit) if edit else cell.source)
            if "parameters" in cell.metadata.get("tags", []):
                self.variables.update(parameters)
            if until and until in cell.source:
                break
        return self

    def __getitem__(self, name):
        return self.variables[name]


def solution_of(name):
    text = "\n".join(cell.source for cell in BOOKS[name] if cell.cell_type == "markdown")
    (code,) = re.findall(r"<summary>A solution</summary>\s+```python\n(.*?)```", text, re.DOTALL)
    return code, re.match(r"def (\w+)", code)[1]
