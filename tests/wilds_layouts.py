"""Tiny datasets in WILDS's official layouts. Each builder writes under `root` and returns its folder.

The rows are shuffled, so a reader that sorts them fails the parity tests.
"""

import json
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from PIL import Image

SPECIES = ["empty", "tayassu pecari", "dasyprocta punctata", "cuniculus paca", "puma concolor"]
FRAME = (48, 32)
LAND = ["airport", "crop_field", "multi-unit_residential", "zoo"]
COUNTRIES = {"JPN": "Asia", "FRA": "Europe", "KEN": "Africa", "PER": "Americas", "NZL": "Oceania"}


def iwildcam(root, masks=True, boxes=True):
    """108 frames: four training cameras, two for val, three for test. Every third frame is empty.

    Of the frames with an animal, every fourth has no mask, and every fifth only a doubtful box.
    """
    rng, folder = np.random.default_rng(0), _release(root, "iwildcam", "2.0")
    seen = ["train"] * 12 + ["id_val"] * 3 + ["id_test"] * 3
    cameras = [seen] * 4 + [["val"] * 9] * 2 + [["test"] * 6] * 3
    frames = [(camera, split) for camera, splits in enumerate(cameras) for split in splits]
    rows, detected, animals = [], [], 0
    for number, (camera, split) in enumerate(frames):
        name, label = rng.bytes(8).hex(), 0 if number % 3 == 0 else 1 + (number // 3 + camera) % 4
        pixels, detections = _noise(rng, FRAME, 40 + 20 * camera), []
        if label:
            animals += 1
            x, y = int(rng.integers(36)), int(rng.integers(24))
            pixels[y : y + 8, x : x + 12] = (60 * label, 255 - 60 * label, 0)
            confidence = 0.3 if animals % 5 == 0 else 0.9
            detections = [{"category": "1", "bbox": [x / 48, y / 32, 0.25, 0.25], "conf": confidence}]
            if masks and animals % 4:
                mask = np.zeros((64, 96), np.uint8)  # Not the frame's size.
                mask[2 * y + 2 : 2 * y + 14, 2 * x + 2 : 2 * x + 22] = 1
                _save(mask, root / "instance_masks" / f"{name}.png")
        _save(pixels, folder / "train" / f"{name}.jpg")
        best = max((each["conf"] for each in detections), default=0.0)
        detected.append({"id": name, "max_detection_conf": best, "detections": detections})
        rows.append(
            {
                "split": split,
                "location_remapped": camera,
                "location": 500 - 7 * camera,
                "sequence_remapped": number // 3,
                "seq_id": f"sequence-{number // 3}",
                "y": label,
                "category_id": 2 * label,
                "datetime": f"2013-06-01 15:40:{number % 60:02}.000",
                "filename": f"{name}.jpg",
                "image_id": name,
            }
        )
    _shuffled(rows).to_csv(folder / "metadata.csv")
    categories = {"y": [0, 1, 2, 3, 4, 99999], "category_id": range(0, 12, 2), "name": [*SPECIES, "unused"]}
    pd.DataFrame(categories).to_csv(folder / "categories.csv", index=False)
    if boxes:
        (root / "megadetector_results.json").write_text(json.dumps({"images": detected}))
    return folder


def camelyon17(root):
    """100 patches from five hospitals, with two slides each."""
    rng, folder = np.random.default_rng(1), _release(root, "camelyon17", "1.0")
    rows = []
    for number in range(100):
        center, slide, tumor = number // 20, number // 10, number % 2
        patient, node, x, y = f"{4 + 9 * slide:03}", slide % 5, 96 * number, 32 * int(rng.integers(999))
        pixels = _noise(rng, (96, 96), (200 - 15 * center, 120, 140 + 15 * center))
        pixels[32:64, 32:64] //= 1 + tumor
        stem = f"patient_{patient}_node_{node}"
        _save(pixels, folder / "patches" / stem / f"patch_{stem}_x_{x}_y_{y}.png")
        rows.append([patient, node, x, y, tumor, slide, center, int(number % 10 >= 8)])
    columns = ["patient", "node", "x_coord", "y_coord", "tumor", "slide", "center", "split"]
    _shuffled(rows, columns).to_csv(folder / "metadata.csv")
    return folder


def fmow(root):
    """128 rows: nine training years, rows that no split uses, and sequestered rows that have no image."""
    rng, folder = np.random.default_rng(2), _release(root, "fmow", "1.1")
    plan = [(year, split) for year in range(2004, 2013) for split in ["train"] * 6 + ["val", "test"]]
    plan += [(year, split) for year in range(2013, 2016) for split in ["val"] * 6 + ["train", "test"]]
    plan += [(year, split) for year in (2016, 2017) for split in ["test"] * 12 + ["train", "val"]]
    plan += [(year, "seq") for year in (2005, 2012, 2014, 2017)]
    moments = ["01-01T00:00:00Z", "02-07T02:48:56.643Z", "12-31T23:59:59.999Z"]
    countries = [*COUNTRIES, "KO-", "FRA"]  # A code that the mapping lacks is in the region "Other".
    rows = [
        [split, LAND[int(rng.integers(4))], countries[number % 7], f"{year}-{moments[number % 3]}"]
        for number, (year, split) in enumerate(plan)
    ]
    table = _shuffled(rows, ["split", "category", "country_code", "timestamp"])
    for row, category in table.category[table.split != "seq"].items():
        pixels = _noise(rng, (32, 32), 50 + 50 * LAND.index(category))
        _save(pixels, folder / "images" / f"rgb_img_{row}.png")
    table.to_csv(folder / "rgb_metadata.csv", index=False)
    mapping = pd.DataFrame({"alpha-3": [*COUNTRIES, "ATA"], "region": [*COUNTRIES.values(), None]})
    mapping.to_csv(folder / "country_code_mapping.csv", index=False)
    return folder


def parquet_mirror(camelyon17_folder, root):
    """The same patches as the Parquet mirror is said to hold them, two shuffled files to a split."""
    rows = pd.read_csv(camelyon17_folder / "metadata.csv", index_col=0, dtype={"patient": str})
    stems = [f"patient_{row.patient}_node_{row.node}" for row in rows.itertuples()]
    paths = [
        camelyon17_folder / "patches" / stem / f"patch_{stem}_x_{row.x_coord}_y_{row.y_coord}.png"
        for stem, row in zip(stems, rows.itertuples(), strict=True)
    ]
    images = [{"bytes": path.read_bytes(), "path": None} for path in paths]
    rows = rows.assign(image=images, label=rows.tumor, image_id=rows.index).sample(frac=1, random_state=1)
    splits = np.select(
        [rows.center == 2, (rows.center == 1) | (rows.split == 1)], ["test", "validation"], "train"
    )
    folder = root / "Camelyon17-WILDS"
    (folder / "data").mkdir(parents=True)
    for split, part in rows[["image", "label", "center", "image_id", "patient", "node", "slide"]].groupby(
        splits
    ):
        for half in (0, 1):
            part[half::2].to_parquet(folder / "data" / f"{split}-{half:05}-of-00002.parquet", index=False)
    return folder


def _release(root, name, version):
    folder = root / f"{name}_v{version}"
    folder.mkdir(parents=True)
    (folder / f"RELEASE_v{version}.txt").write_text("Generated for tests.\n")
    return folder


def _noise(rng, size, colour):
    return (rng.integers(-20, 20, (*size[::-1], 3)) + colour).astype(np.uint8)


def _save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def _shuffled(rows, columns=None):
    return pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=0, ignore_index=True)


def official(name, root, monkeypatch):
    """`wilds`'s own dataset object: offline, with no torch_scatter, and able to parse FMoW's timestamps."""

    def scatter(src, index, dim_size, reduce):
        return src.new_zeros(dim_size).scatter_reduce(0, index, src, reduce, include_self=False)

    monkeypatch.setitem(sys.modules, "outdated", None)  # Without it, `wilds` starts no version check.
    monkeypatch.setitem(sys.modules, "torch_scatter", SimpleNamespace(scatter=scatter, __spec__=None))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # Its FMoW module raises this.
    import wilds

    with monkeypatch.context() as patch:
        patch.setattr(pd, "to_datetime", partial(pd.to_datetime, format="ISO8601"))
        return wilds.get_dataset(name, root_dir=str(root), download=False)


def official_scores(dataset, split, predictions):
    """What `wilds` makes of predictions for one split, under tdlib's names for the metrics."""
    import torch

    subset = dataset.get_subset(split)
    found, _ = dataset.eval(torch.tensor(list(predictions)), subset.y_array, subset.metadata_array)
    names = {"acc_avg": "accuracy", "F1-macro_all": "macro_f1", "acc_worst_region": "worst_region_accuracy"}
    return {ours: float(found[theirs]) for theirs, ours in names.items() if theirs in found}


def unlabelled(root):
    """Both unlabelled releases. Their labels are nonsense, since they must never be read."""
    rng, folder = np.random.default_rng(3), _release(root, "iwildcam_unlabeled", "1.0")
    rows = [[f"uid-{n}", n % 3, n // 2, "never read", "2013-06-01 15:40:00.000"] for n in range(12)]
    for uid, *_ in rows:
        _save(_noise(rng, FRAME, 90), folder / "images" / f"{uid}.jpg")
    _shuffled(rows, ["uid", "location_remapped", "sequence_remapped", "y", "datetime"]).to_csv(
        folder / "metadata.csv"
    )
    folder, rows = _release(root, "camelyon17_unlabeled", "1.0"), []
    for number in range(20):
        stem = f"patient_{number % 5:03}_node_1"
        _save(_noise(rng, (96, 96), 150), folder / "patches" / stem / f"patch_{stem}_x_{number}_y_7.png")
        rows.append([f"{number % 5:03}", 1, number, 7, -1, 50 + number % 5, number % 5])
    columns = ["patient", "node", "x_coord", "y_coord", "tumor", "slide", "center"]
    _shuffled(rows, columns).to_csv(folder / "metadata.csv")
