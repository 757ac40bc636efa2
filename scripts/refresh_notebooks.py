"""Execute notebooks in place, to refresh the outputs that readers see and nbval compares with."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tdlib.study.warm_kernel import Slot, manager


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    options: dict = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    with tempfile.TemporaryDirectory() as scratch:
        kernel = manager(Slot(threads=1), Path(scratch), Path(scratch, "log"), lambda process: None)
        NotebookClient(
            notebook, kernel_manager_class=kernel, shutdown_kernel="immediate", **options
        ).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # A saved widget shows as an error until its cell runs. Its text says what to do instead.
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, flush=True)
        refresh(Path(name))
