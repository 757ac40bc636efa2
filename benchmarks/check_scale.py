"""Time and memory of `tdlib check` and `tdlib score` by the number of rows. Linux and macOS.

    python benchmarks/check_scale.py 20000 200000

The images are 4×4 and all different, so this measures all but the decoding of large pictures.
"""

import csv
import io
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tdlib.own.tables import MAX_ROWS


def rows(count: int) -> Iterator[tuple[str, str, str]]:
    for number in range(count):
        domain, label = f"camera{number % 100}", f"species{number // 100 % 10}"
        yield f"{domain}/{label}/{number}.bmp", label, domain


def write_manifest(path: Path, count: int) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "domain", "boxes"])
        writer.writerows((*row, "[[1, 1, 2, 2]]") for row in rows(count))
    return path


def write_coco(path: Path, count: int) -> Path:
    """A record at a time: a child's peak memory counts what its parent held."""
    lists: dict[str, Iterable[dict]] = {
        "categories": ({"id": number, "name": f"species{number}"} for number in range(10)),
        "images": ({"id": n, "file_name": row[0], "location": row[2]} for n, row in enumerate(rows(count))),
        "annotations": (
            {"image_id": n, "category_id": n // 100 % 10, "bbox": [1, 1, 2, 2]} for n in range(count)
        ),
    }
    with path.open("w") as file:
        file.write('{"info": {}')
        for key, records in lists.items():
            file.write(f', "{key}": [')
            file.writelines("," * bool(n) + json.dumps(record) for n, record in enumerate(records))
            file.write("]")
        file.write("}")
    return path


def write_images(folder: Path, count: int) -> None:
    Image.new("RGB", (4, 4)).save(blank := io.BytesIO(), "BMP")
    for number, (name, _, _) in enumerate(rows(count)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(blank.getvalue()[:-4] + number.to_bytes(4))


def write_predictions(path: Path, count: int) -> Path:
    """As a tool on another machine writes them, with two rows for each image."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "prediction", "score"])
        for name, label, _ in rows(count):
            writer.writerows([(f"D:/field/{name}", label, 0.9), (f"D:/field/{name}", "species0", 0.2)])
    return path


def measure(title: str, count: int, arguments: list[str | Path], cache: Path, status: int = 0) -> None:
    command = [sys.executable, "-m", "tdlib", *map(str, arguments)]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, result, used = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(result) != status:
        sys.exit(f"{' '.join(command)} did not exit with {status}.")
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"| {title} | {count:,} | {used.ru_utime + used.ru_stime:.1f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    print("| Input | Rows | CPU seconds | Peak MiB |\n|---|---:|---:|---:|")
    for count in map(int, sys.argv[1:] or ["20000", "200000"]):
        with TemporaryDirectory() as scratch:
            folder, cache = Path(scratch, "survey"), Path(scratch, "cache")
            write_images(folder, count)
            manifest = write_manifest(folder / "survey.csv", count)
            measure("CSV, first check", count, ["check", manifest], cache)
            measure("CSV, cached", count, ["check", manifest], cache)
            said = write_predictions(Path(scratch, "said.csv"), count)
            measure("Score", count, ["score", said, "--data", manifest], cache)
            coco = write_coco(folder / "survey.json", count)
            measure("COCO Camera Traps, cached", count, ["check", coco], cache)
            measure("Folder tree, cached", count, ["check", folder], cache)
    with TemporaryDirectory() as scratch:
        manifest = write_manifest(Path(scratch, "survey.csv"), MAX_ROWS + 1)
        measure("CSV past the limit, refused", MAX_ROWS + 1, ["check", manifest], Path(scratch), status=1)


if __name__ == "__main__":
    main()
