"""Fetching the samples from a local server that stands in for their host."""

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from tdlib.cli import app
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
        self.files, self.faults, self.asked, origin = files, {}, [], fetching.ORIGINS[sample]
        self.paths = {f"/{origin.folder}/{name.removeprefix(origin.within)}": name for name in files}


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
        assert set(pool.map(fetch, ["cct-night", "CCT night"])) == {tmp_path / "new/cct-night"}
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


def test_a_folder_is_mended_and_what_was_edited_in_it_is_kept(tiny, host, tmp_path, capsys):
    (tmp_path / "cct-night").mkdir()
    folder = fetch("cct-night", tmp_path)
    (folder / "deer/0.jpg").unlink()
    (folder / "deer/1.jpg").write_bytes(b"half")
    (folder / "notes.txt").write_bytes(b"mine")
    host.asked.clear()
    assert files_in(fetch("cct-night", tmp_path)) == tiny | {"notes.txt": b"mine"}
    assert sorted(host.asked) == ["deer/0.jpg", "deer/1.jpg"]
    assert str(tmp_path / "cct-night-kept") in capsys.readouterr().err
    (folder / "deer/1.jpg").write_bytes(b"again")
    fetch("cct-night", tmp_path)
    assert set(files_in(tmp_path / "cct-night-kept" / "deer").values()) == {b"half", b"again"}


def command(*arguments):
    return CliRunner().invoke(app, ["fetch", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_study_says_which_samples_it_needs(tiny, host, tmp_path):
    (tmp_path / "mine.yaml").write_text("{datasets: [sim-cameras, cct-night], methods: [erm]}")
    for study in ("real-cameras", tmp_path / "mine.yaml"):
        assert command(study, "--data", tmp_path / "data") == f"{tmp_path / 'data' / 'cct-night'}\n"
    assert files_in(tmp_path / "data" / "cct-night") == tiny


def test_eurosats_archive_is_the_one_that_torchvision_pins(tmp_path, monkeypatch):
    from torchvision.datasets import eurosat

    asked = []
    monkeypatch.setattr(
        eurosat, "download_and_extract_archive", lambda url, md5, **_: asked.append((url, f"md5:{md5}"))
    )
    with pytest.raises(RuntimeError, match="not found"):
        eurosat.EuroSAT(tmp_path, download=True)
    assert asked == [fetching.ORIGINS["eurosat"].archive]


def offer_eurosat(host, monkeypatch, places, images):
    with ZipFile(archive := io.BytesIO(), "w") as packed:
        for name, content in images.items():
            packed.writestr(name, content)
    origin = fetching.ORIGINS["eurosat"]
    url, checksum = origin.archive[0], f"md5:{hashlib.md5(archive.getvalue()).hexdigest()}"
    monkeypatch.setitem(fetching.ORIGINS, "eurosat", origin._replace(archive=(url, checksum)))
    host.offer("eurosat", places | {"archive": archive.getvalue()})
    host.paths[urlsplit(url).path] = "archive"


def test_eurosat_is_its_places_and_the_archives_images(host, tmp_path, monkeypatch):
    places = {"places/val_index.csv": b"image_path\nMS/River/River_1.jpg\nMS/Forest/Forest_1.jpg\n"}
    images = {"2750/River/River_1.jpg": b"river", "2750/Forest/Forest_1.jpg": b"forest"}
    monkeypatch.setattr(fetching, "REGISTRY", tmp_path / "samples.sha256")
    fetching.REGISTRY.write_text(f"{digest(*places.values())}  eurosat/places/val_index.csv\n")
    offer_eurosat(host, monkeypatch, places, images)
    host.faults["archive"] = "other"
    with pytest.raises(InputError, match=r"EuroSAT.zip: MD5"):
        fetch("eurosat", tmp_path)
    assert not (tmp_path / "eurosat").exists()
    host.faults.clear()
    folder = fetch("eurosat", tmp_path)
    assert files_in(folder) == places | images
    host.asked.clear()
    (folder / "2750/Forest/Forest_1.jpg").write_bytes(b"edited")
    assert fetch("eurosat", tmp_path) and not host.asked
    (folder / "2750/River/River_1.jpg").unlink()
    assert files_in(fetch("eurosat", tmp_path)) == places | images | {"2750/Forest/Forest_1.jpg": b"edited"}


def test_the_real_places_match_their_checksums(samples, host, tmp_path, monkeypatch):
    places = {f"places/{name}": content for name, content in files_in(samples / "eurosat/places").items()}
    offer_eurosat(host, monkeypatch, places, {})
    assert files_in(fetch("eurosat", tmp_path)) == places and len(places) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("iwildcam", "Bring iwildcam_v2.0"),
        ("baselines-fmow", "Bring fmow_v1.1"),
        ("quick", "nothing to download"),
        ("cct-nihgt", "'cct-night'"),
    ],
)
def test_other_names_download_nothing(name, message, host, tmp_path):
    with pytest.raises(InputError, match=message):
        command(name, "--data", tmp_path)
    assert not host.asked
    assert not list(tmp_path.iterdir())
