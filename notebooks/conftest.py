"""How nbval checks the notebooks: as a reader runs them, and with a tolerance for trained scores.

Processors round differently, and training amplifies that. So a score, which is any percentage with one
decimal, may differ from the saved one by a few points. `nbval.cfg` masks it for the exact comparison.
"""

import os
import re
import tempfile

import pytest
from nbval import kernel, plugin

LAST_STEP, SELECTED = 5, 10
"""The tolerances, in points. Rounding can also change which checkpoint is selected, so those get more.

A notebook's metadata may give one `tolerance` for both. Noisy Student's does: its rate never falls to 0.
"""
_FOLDER = "TDLIB_NBVAL_FOLDER"


def pytest_configure(config):
    """All workers train into one new folder, so a control that several notebooks share trains once."""
    if _FOLDER not in os.environ:
        folder = tempfile.TemporaryDirectory()
        os.environ[_FOLDER] = folder.name
        config.add_cleanup(folder.cleanup)
    plugin.RunningKernel = lambda name, cwd, startup_timeout: _kernel(config, name, startup_timeout)
    plugin.IPyNbCell.compare_outputs = _compare_outputs


class _Shared(kernel.RunningKernel):
    """Importing torch takes as long as a short run, so a worker has one kernel, cleared for each notebook."""

    def execute_cell_input(self, cell_input, allow_stdin=None):
        return super().execute_cell_input(cell_input, allow_stdin=True)

    def stop(self):
        if self.is_alive():
            self.await_reply(self.execute_cell_input("%reset -f"), timeout=60)


_KERNEL = pytest.StashKey[_Shared]()


def _kernel(config, name, timeout):
    if _KERNEL not in config.stash or not config.stash[_KERNEL].is_alive():
        started = config.stash[_KERNEL] = _Shared(name, os.environ[_FOLDER], timeout)
        config.add_cleanup(lambda: kernel.RunningKernel.stop(started))
    return config.stash[_KERNEL]


_exactly = plugin.IPyNbCell.compare_outputs


def _compare_outputs(cell, test, ref, **options):
    if not _exactly(cell, test, ref, **options):
        return False
    wider = cell.parent.nb.metadata.get("tolerance")
    cell.comparison_traceback = [
        f"A score is {now}%, and {saved}% was saved: over {wider or tolerance} points apart, in: {line}"
        for (now, tolerance, line), (saved, _, _) in zip(_scores(test), _scores(ref), strict=False)
        if abs(now - saved) > (wider or tolerance)
    ]
    return not cell.comparison_traceback


def _scores(outputs):
    tables = [each.get("data", {}).get("text/markdown", "") for each in outputs]
    text = "\n".join([*tables, *(each.get("text", "") for each in outputs)])
    return [
        (float(score), LAST_STEP if line.startswith("After the last step") else SELECTED, line)
        for line in re.sub("Once trained:.*", "", text).splitlines()
        for score in re.findall(r"(\d+\.\d)%", line)
    ]
