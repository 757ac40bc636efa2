"""CPU time and peak memory of all that grows with the rows, at WILDS's real counts and at a tenth of them.

The metadata is generated, and each image is a link to a tiny file. Decoding the images, which is done once,
is therefore left out. Each dataset is measured once at each size, in a new process:

    read     what every run pays to open the data: the table, each file's size and time, and the fingerprint
    plan     listing the runs of the paper's study
    index    what a study records of the data, and an epoch of batches, partners and backgrounds
    score    `tdlib score` on every split's predictions, for two methods with three seeds each
    report   the report of those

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
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image

from tdlib.data import Dataset, load_dataset
from tdlib.data.wilds import camelyon17, fmow, iwildcam

RELEASES = {module.RELEASE.name: module.RELEASE for module in (iwildcam, camelyon17, fmow)}
STUDIES = {"iwildcam": "paper-iwildcam", "camelyon17": "paper-camelyon17", "fmow": "baselines-fmow"}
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
        Image.new("RGB", (8, 8)).save(first := folder / names[start])
        for name in names[start + 1 : start + 1000]:
            os.link(first, f"{folder}/{name}")


def read_once(name: str, root: Path) -> None:
    """Fill the cache of verified files, as a first read does."""
    with patch("pooch.os_cache", lambda _: root), patch("tdlib.data.verify._stored_size", lambda _: (96, 96)):
        load_dataset(name, root)


def write_predictions(dataset: Dataset, folder: Path, right: float) -> Path:
    rng = np.random.default_rng(0)
    folder.mkdir()
    for split, seed in product(dataset.scored_splits, range(3)):
        labels = dataset.table.label[dataset.rows(split)]
        said = labels.where(rng.random(len(labels)) < right, rng.permutation(labels))
        name = f"{dataset.name}_split:{split}_seed:{seed}_epoch:best_pred.csv"
        said.to_csv(folder / name, index=False, header=False)
    return folder


def measure(name: str, root: Path) -> dict[str, Any]:
    import timm  # noqa: F401  So that no stage pays for it.

    from tdlib.augment.copy_paste import background_pools
    from tdlib.augment.lisa import Partners
    from tdlib.own.score import score_files
    from tdlib.report import write_report
    from tdlib.settings import make_settings
    from tdlib.study.params import read_study
    from tdlib.study.plan import Plan
    from tdlib.study.survey import record_datasets
    from tdlib.train import samplers
    from tdlib.train.schedule import Schedule

    seconds = {}

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        start = time.process_time()
        yield
        seconds[stage] = round(time.process_time() - start, 2)

    study = read_study(STUDIES[name])
    with patch("pooch.os_cache", lambda _: root), timed("read"):
        plan = Plan(study, root / "study", root, fetch=False)
        dataset = plan.dataset(name)
        assert dataset.fingerprint
    with timed("plan"):
        tasks = plan.tasks()
    with timed("index"):
        record_datasets(plan, tasks)
        settings = make_settings({"dataset": name, "method": "coral", "batch_size": 64})
        schedule = Schedule(settings, len(train := dataset.rows("train")))
        for make in (samplers.shuffled, samplers.by_domain):
            list(map(make(dataset, settings, schedule), range(1, schedule.per_epoch + 1)))
        Partners(dataset)(train, np.random.default_rng(0))
        for same_y in (True, False) if dataset.kind == "cameras" else ():
            background_pools(dataset, same_y)
    folders = [
        write_predictions(dataset, root / each, right) for each, right in (("erm", 0.5), ("lisa", 0.6))
    ]
    with timed("score"):
        score_files(folders, root, out=root / "scored")
    with timed("report"):
        write_report(root / "scored")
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
                print(results[-1], file=sys.stderr)
    print(
        json.dumps(results, indent=1) if as_json else pd.DataFrame(results).to_string(index=False, na_rep="-")
    )


if __name__ == "__main__":
    main()
