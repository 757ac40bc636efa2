import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("this machine has no CUDA device")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Keep the tests out of the user's cache and data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TDLIB_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def samples():
    """The folder of real samples, which the repository does not hold."""
    folder = Path(os.environ.get("TDLIB_SAMPLES", ROOT.parent / "shared" / "data"))
    if not (folder / "cct-night").is_dir():
        pytest.skip("the real samples are absent; set TDLIB_SAMPLES to the folder that holds them")
    return folder


@pytest.fixture(scope="session")
def tdlib():
    """Run the installed command, as a user does."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("tdlib"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run
