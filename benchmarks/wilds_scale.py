"""CPU time and peak memory of all that grows with the rows, at WILDS's real counts and at a tenth of them.

The metadata is generated, and each image is a link to an empty file. The one check that decodes the images is
therefore left out: `read` is what every later run pays, with a look at each file's size and time.

    python benchmarks/wilds_scale.py [--json]
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from tdlib.data import load_dataset
from tdlib.data.wilds import camelyon17, fmow, iwildcam

RELEASES = {module.RELEASE.name: module.RELEASE for module in (iwildcam, camelyon17, fmow)}
FMOW_ROWS = 523_846
"""Its table is this long, though only 141,696 rows are in a split."""


def generate(name: str, root: Path, share: float) -> None:
    release, rng = RELEASES[name], np.random.default_rng(0)
    sizes = [round(count * share) for count in release.counts.values()]
    splits = pd.Series(rng.permutation(np.repeat(list(release.counts), sizes)))
    (root / release.folder).mkdir()
    write = {"iwildcam": write_iwildcam, "camelyon17": write_camelyon17, "fmow": write_fmow}[name]
    write(root / release.folder, splits, rng)


def write_iwildcam(folder: Path, splits: pd.Series, rng: np.random.Generator) -> None:
    count = len(splits)
    ids = [rng.bytes(18).hex() for _ in range(count)]
    cameras = np.select(
        [splits == "val", splits == "test"],
        [rng.integers(243, 275, count), rng.integers(275, 323, count)],
        rng.integers(243, size=count),
    )
    labels = np.where(rng.random(count) < 0.35, 0, 1 + (7 * cameras + rng.integers(8, size=count)) % 181)
    sequences = 1000 * cameras + rng.integers(100, size=count)
    columns = {"split": splits, "y": labels, "location_remapped": cameras, "sequence_remapped": sequences}
    table = pd.DataFrame(columns).assign(filename=[f"{each}.jpg" for each in ids], image_id=ids)
    table.to_csv(folder / "metadata.csv")
    classes = pd.DataFrame({"name": ["empty", *(f"species {y}" for y in range(1, 182))]})
    classes.to_csv(folder / "categories.csv", index_label="y")
    found = [
        {"category": "1", "conf": 0.9, "bbox": box} for box in (rng.random((count, 4)) / 2).round(4).tolist()
    ]
    images = [
        {"id": each, "max_detection_conf": 0.9 if label else 0, "detections": [box] if label else []}
        for each, label, box in zip(ids, labels, found, strict=True)
    ]
    (folder.parent / "megadetector_results.json").write_text(json.dumps({"images": images}))
    link(folder / "train", table.filename)
    link(folder.parent / "instance_masks", table.image_id[labels > 0] + ".png")


def write_camelyon17(folder: Path, splits: pd.Series, rng: np.random.Generator) -> None:
    count = len(splits)
    centers = np.select([splits == "val", splits == "test"], [1, 2], rng.choice([0, 3, 4], count))
    slides = 10 * centers + rng.integers(10, size=count)
    table = pd.DataFrame(
        {"patient": slides, "node": 0, "x_coord": range(count), "y_coord": 0, "slide": slides}
    )
    table = table.assign(tumor=rng.integers(2, size=count), center=centers, split=1 * (splits == "id_val"))
    table.to_csv(folder / "metadata.csv")
    stems = (f"patient_{slide:03}_node_0" for slide in slides)
    link(folder / "patches", (f"{stem}/patch_{stem}_x_{x}_y_0.png" for x, stem in enumerate(stems)))


def write_fmow(folder: Path, splits: pd.Series, rng: np.random.Generator) -> None:
    used, count = len(splits), round(len(splits) * FMOW_ROWS / sum(fmow.RELEASE.counts.values()))
    splits = splits.reindex(range(count), fill_value="unused")
    late = [splits == "val", splits.isin(["test", "unused"])]
    years = np.select(late, [2014, 2016], rng.integers(2002, 2013, count))
    table = pd.DataFrame(
        {
            "split": splits.str.removeprefix("id_").replace("unused", "train"),
            "category": rng.choice(fmow.CLASSES, count),
            "country_code": rng.choice(list("ABCDEF"), count),
            "timestamp": [
                f"{year}-04-12T04:{row // 60 % 60:02}:{row % 60:02}Z" for row, year in enumerate(years)
            ],
        }
    )
    table.to_csv(folder / "rgb_metadata.csv", index=False)
    regions = {"alpha-3": list("ABCDE"), "region": ["Africa", "Americas", "Asia", "Europe", "Oceania"]}
    pd.DataFrame(regions).to_csv(folder / "country_code_mapping.csv", index=False)
    link(folder / "images", (f"rgb_img_{row}.png" for row in range(used)))


def link(folder: Path, names: Iterable[str]) -> None:
    names = list(names)
    for parent in {name.rpartition("/")[0] for name in names}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for start in range(0, len(names), 1000):  # File systems limit the links to one file.
        (first := folder / names[start]).touch()
        for name in names[start + 1 : start + 1000]:
            os.link(first, f"{folder}/{name}")


def read_once(name: str, root: Path) -> None:
    """Fill the cache of verified files, as a first read does."""
    with patch("pooch.os_cache", lambda _: root), patch("tdlib.data.verify._stored_size", lambda _: (96, 96)):
        load_dataset(name, root)


def measure(name: str, root: Path) -> dict[str, Any]:
    from tdlib.augment.copy_paste import background_pools
    from tdlib.augment.lisa import Partners
    from tdlib.metrics import score
    from tdlib.settings import make_settings
    from tdlib.train import samplers
    from tdlib.train.schedule import Schedule

    seconds = {}

    def timed(stage: str, work: Callable[[], Any]) -> Any:
        start = time.process_time()
        result = work()
        seconds[stage] = round(time.process_time() - start, 3)
        return result

    with patch("pooch.os_cache", lambda _: root):
        dataset = timed("read", lambda: load_dataset(name, root))
    timed("fingerprint", lambda: dataset.fingerprint)
    settings = make_settings({"dataset": name, "method": "coral", "batch_size": 64})
    train, rng = dataset.rows("train"), np.random.default_rng(0)
    schedule = Schedule(settings, len(train))

    def sample_an_epoch() -> None:
        for make in (samplers.shuffled, samplers.by_domain):
            list(map(make(dataset, settings, schedule), range(1, schedule.per_epoch + 1)))

    def score_every_split() -> None:
        for split in dataset.scored_splits:
            rows = dataset.table.loc[dataset.rows(split)]
            guessed = rows.assign(prediction=rng.permutation(rows.label), n=1)
            for metric in dataset.metrics:
                score(metric, guessed)

    timed("samplers", sample_an_epoch)
    timed("lisa", lambda: Partners(dataset)(train, rng))
    if dataset.kind == "cameras":
        timed("pools", lambda: [background_pools(dataset, same_y) for same_y in (True, False)])
    timed("scoring", score_every_split)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"dataset": name, "rows": len(dataset.table), **seconds, "peak_gb": round(peak / 1e9, 2)}


def in_a_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Peak memory only ever rises, so each measurement needs its own process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    as_json, results = parser.parse_args().json, []
    for name in RELEASES:
        for share in (0.1, 1.0):
            with tempfile.TemporaryDirectory() as root:
                in_a_new_process(generate, name, Path(root), share)
                in_a_new_process(read_once, name, Path(root))
                results.append(in_a_new_process(measure, name, Path(root)))
    print(
        json.dumps(results, indent=1) if as_json else pd.DataFrame(results).to_string(index=False, na_rep="-")
    )


if __name__ == "__main__":
    main()
