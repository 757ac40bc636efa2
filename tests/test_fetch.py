"""Fetching the samples from a local server that stands in for their host."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tdlib.data import load_dataset
from tdlib.data.samples import fetch as fetching
from tdlib.data.samples.fetch import fetch
from tdlib.errors import InputError, MissingData

IMAGES = {f"deer/{number}.jpg": bytes([number]) * 2000 for number in range(4)}


def digest(content):
    return hashlib.sha256(content).hexdigest()


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.server.paths.get(self.path)
        self.server.asked.append(name)
        content, fault = self.server.files.get(name, b""), self.server.faults.get(name)
        self.send_response(404 if name is None else fault if isinstance(fault, int) else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:100], "other": content[::-1][1:] + b"?"}.get(fault, content))

    def log_message(self, *_):
        pass


class Host(ThreadingHTTPServer):
    request_queue_size = 32

    def offer(self, sample, files):
        self.files, self.faults, self.asked = files, {}, []
        self.paths = {f"/{fetching.ORIGINS[sample]}/{name}": name for name in files}


@pytest.fixture(autouse=True)
def host(monkeypatch):
    with Host(("127.0.0.1", 0), Handler) as server:
        server.offer("cct-night", {})
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("TDLIB_FETCH_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fetching, "RETRIES", 0)
        yield server
        server.shutdown()


@pytest.fixture
def tiny(host, tmp_path_factory, monkeypatch):
    """A cct-night of four files."""
    listing = "".join(f"{name},{digest(content)}\n" for name, content in IMAGES.items())
    manifest = f"filename,checksum\n{listing}".encode()
    monkeypatch.setattr(fetching, "REGISTRY", tmp_path_factory.mktemp("registry") / "samples.sha256")
    fetching.REGISTRY.write_text(f"{digest(manifest)}  cct-night/manifest.csv\n")
    host.offer("cct-night", {"manifest.csv": manifest, **IMAGES})
    return host.files


@pytest.mark.parametrize("name", ["camelyon16-tiles", "fmow-erm-logs"])
def test_a_real_sample_arrives_whole(name, samples, host, tmp_path):
    host.offer(name, files_in(samples / name))
    assert files_in(fetch(name, tmp_path)) == host.files


def test_the_real_frames_match_their_pinned_manifest(samples, host, tmp_path):
    frames = files_in(samples / "cct-night")
    host.offer("cct-night", frames)
    for name in sorted(frames.keys() - {"manifest.csv"})[5:]:
        (tmp_path / "cct-night" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "cct-night" / name).write_bytes(frames[name])
    assert files_in(fetch("cct-night", tmp_path)) == frames
    assert len(host.asked) == 6


def test_two_at_once_download_each_file_once(tiny, host, tmp_path, monkeypatch):
    monkeypatch.setenv("TDLIB_DATA", str(tmp_path / "new"))
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(fetch, ["real-cameras", "cct-night"])) == {tmp_path / "new/cct-night"}
    assert files_in(tmp_path / "new/cct-night") == tiny
    assert sorted(host.asked) == sorted(tiny)


@pytest.mark.parametrize("file", ["manifest.csv", "deer/3.jpg"])
@pytest.mark.parametrize(
    ("fault", "message"), [(404, "404"), (500, "500"), ("cut", "IncompleteRead"), ("other", "SHA256")]
)
def test_a_failure_is_named_leaves_no_dataset_and_resumes(file, fault, message, tiny, host, tmp_path):
    host.faults[file] = fault
    with pytest.raises(InputError, match=f"{file}: .*{message}.*again"):
        fetch("cct-night", tmp_path)
    with pytest.raises(MissingData):
        load_dataset("cct-night", tmp_path)
    host.faults.clear()
    (tmp_path / ".partial-cct-night/tmp-left-by-a-kill").touch()
    assert files_in(fetch("cct-night", tmp_path)) == tiny
    assert sorted(host.asked) == sorted([*tiny, file])


def test_a_damaged_folder_is_mended(tiny, host, tmp_path):
    (tmp_path / "cct-night").mkdir()
    folder = fetch("cct-night", tmp_path)
    (folder / "deer/0.jpg").unlink()
    (folder / "deer/1.jpg").write_bytes(b"half")
    (folder / "notes.txt").write_bytes(b"mine")
    host.asked.clear()
    assert files_in(fetch("cct-night", tmp_path)) == tiny | {"notes.txt": b"mine"}
    assert sorted(host.asked) == ["deer/0.jpg", "deer/1.jpg"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("iwildcam", "Bring iwildcam_v2.0"),
        ("baselines-fmow", "Bring fmow_v1.1"),
        ("cct-nihgt", "'cct-night'"),
    ],
)
def test_other_names_download_nothing(name, message, host, tmp_path):
    with pytest.raises(InputError, match=message):
        fetch(name, tmp_path)
    assert not host.asked
    assert not list(tmp_path.iterdir())
