"""Execute notebooks in place, to refresh the outputs that readers see and nbval compares with."""

import argparse
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def to_execute(cells: list[nbformat.NotebookNode], only_published: bool) -> list[int]:
    """Every code cell; or those that show the published studies, which need only the imports."""
    code = [place for place, cell in enumerate(cells) if cell.cell_type == "code"]
    if not only_published or any("published(" in cells[place].source for place in code):
        return code
    return [code[0], *(place for place in code if "published" in cells[place].metadata.get("tags", []))]


def refresh(client: NotebookClient, path: Path, only_published: bool) -> None:
    client.nb = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("%reset -f")])
    client.execute_cell(client.nb.cells[0], 0)
    client.nb = notebook = nbformat.read(path, 4)
    client.reset_execution_trackers()
    for place in to_execute(notebook.cells, only_published):
        client.execute_cell(notebook.cells[place], place)
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        cell.execution_count = count
        for output in cell.outputs:
            # A saved widget shows as an error until its cell runs. Its text says what to do instead.
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--published", action="store_true", help="only what outputs/published decides")
    given = parser.parse_args()
    client = NotebookClient(
        nbformat.v4.new_notebook(), kernel_name="python3", record_timing=False, coalesce_streams=True
    )
    with tempfile.TemporaryDirectory() as scratch, client.setup_kernel(cwd=scratch):
        assert client.kc
        client.kc.allow_stdin = True  # As when a reader runs the cells, so that the controls train.
        for path in given.notebooks:
            print(path, flush=True)
            refresh(client, path, given.published)


if __name__ == "__main__":
    main()
