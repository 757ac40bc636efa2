import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tdlib.data import load_dataset, store
from tdlib.data.splits import resplit

ROWS = np.array([31, 0, 7, 7, 39])


@pytest.fixture(scope="module")
def sample():
    dataset = load_dataset("sim-cameras", size=(24, 16))
    return replace(dataset, table=dataset.table.sample(40, random_state=0).reset_index(drop=True))


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(store, "_CHUNK_BYTES", 8000)


def watched(dataset, watch):
    """The dataset, calling `watch` before it reads each image."""
    return replace(dataset, read_image=lambda name: watch(name) or dataset.read_image(name))


@pytest.mark.parametrize("layer", ["images", "foregrounds", "crops"])
def test_the_store_has_the_pixels_of_streaming_and_reads_no_file(sample, layer, tmp_path, monkeypatch):
    store.build(sample, tmp_path, layer, workers=3)
    stored = store.attach(replace(sample, read_image=None, read_mask=None), tmp_path)
    assert isinstance(stored.stored[layer], np.memmap)
    cached = getattr(sample, layer)(ROWS)
    monkeypatch.setattr("tdlib.data.pixels._CACHE_BYTES", 0)
    streamed = getattr(replace(sample), layer)(ROWS, workers=2)
    assert streamed.any() and np.array_equal(cached, streamed)
    assert np.array_equal(getattr(stored, layer)(ROWS), streamed)
    assert np.array_equal(stored.stored[layer], getattr(sample, layer)(range(40)))


def test_folds_share_a_store_and_other_sizes_or_pixels_do_not(sample, tmp_path):
    store.build(sample, tmp_path, "images", 1)
    assert list(store.attach(resplit(sample, 3, 1), tmp_path).stored) == ["images"]
    assert not store.attach(replace(sample, size=(16, 24)), tmp_path).stored
    assert not store.attach(replace(sample, content="retouched"), tmp_path).stored


def test_a_killed_build_is_never_read_and_the_next_clears_it_away(sample, tmp_path):
    def kill(name):
        if name == sample.table.image[30]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.build(watched(sample, kill), tmp_path, "images", 1)
    assert not list(tmp_path.glob(".partial-*"))
    (tmp_path / ".partial-left-by-a-kill.npy").touch()
    assert not store.attach(sample, tmp_path).stored
    store.build(sample, tmp_path, "foregrounds", 1)
    assert not list(tmp_path.glob(".partial-*"))
    store.build(sample, tmp_path, "images", 1)
    assert np.array_equal(store.attach(sample, tmp_path).stored["images"], sample.images(range(40)))


def test_a_second_builder_waits_and_decodes_nothing(sample, tmp_path):
    begun, go_on, read_again = threading.Event(), threading.Event(), []

    def pause(name):
        begun.set()
        go_on.wait()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(store.build, watched(sample, pause), tmp_path, "images", 1)
        try:
            assert begun.wait(60)
            second = pool.submit(store.build, watched(sample, read_again.append), tmp_path, "images", 1)
            with pytest.raises(TimeoutError):
                second.result(0.2)
        finally:
            go_on.set()
        first.result(), second.result()
    assert not read_again
    assert np.array_equal(store.attach(sample, tmp_path).stored["images"], sample.images(range(40)))


def test_without_room_nothing_is_written(sample, tmp_path, monkeypatch):
    free = store.SPARE_BYTES + 40 * 3 * 24 * 16 - 1
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(store.NoRoom, match=r"images of sim-cameras need .* 1\.1 GB free"):
        store.build(sample, tmp_path, "images", 1)
    assert not list(tmp_path.glob("*.npy"))
    store.build(sample, tmp_path, "foregrounds", 1)
    assert list(store.attach(sample, tmp_path).stored) == ["foregrounds"]
