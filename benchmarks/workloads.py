"""Both papers' workloads, on simulated pictures saved in the formats and sizes of WILDS's files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tdlib.data import Dataset, load_dataset, store
from tdlib.data.images import read_rgb
from tdlib.settings import Settings, make_settings


class Workload(NamedTuple):
    simulator: str
    size: int
    file_size: tuple[int, int]
    suffix: str
    files: int
    targeted: str
    training: dict[str, Any]

    def settings(self, method: str, **changes: Any) -> Settings:
        """The paper's settings, with the augmentation always applied."""
        given = {"dataset": self.simulator, "method": method, **self.training, **changes}
        return make_settings(given | ({} if make_settings(given).p is None else {"p": 1}))


_CAMELYON17 = {"model": "densenet121", "batch_size": 168, "optimizer": "sgd", "weight_decay": 0.01}
_IWILDCAM = {"model": "resnet50", "batch_size": 24, "optimizer": "adam", "lr": 3e-5}
WORKLOADS = [
    Workload("sim-hospitals", 96, (96, 96), "png", 840, "stain_jitter", _CAMELYON17),
    Workload("sim-cameras", 448, (796, 448), "jpg", 96, "copy_paste_same_y", _IWILDCAM),
]


class Streamed(Dataset):
    """Without a store it decodes at every read, as a dataset too large to keep in memory does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pixels.keeps = False


def write_files(workload: Workload, folder: Path) -> Dataset:
    """Save training images from three domains, and their masks, and return a dataset that streams them.

    The cameras share a habitat, so that most images have a partner for LISA.
    """
    drawn = load_dataset(workload.simulator)
    train = drawn.table[drawn.table.split == "train"]
    alike = train.domain[train.domain.str.startswith(("hospital", "forest"))]
    train = train[train.domain.isin(alike.unique()[:3])]
    rows = [*train.groupby("domain").head(workload.files // 3).index, drawn.rows("test")[0]]
    table, rng = drawn.table.loc[rows].reset_index(drop=True), np.random.default_rng(0)
    names = [f"{row}.{workload.suffix}" for row in table.index]
    for source, name in zip(table.image, names, strict=True):
        pixels = np.asarray(drawn.read_image(source).resize(workload.file_size))
        grain = rng.integers(-10, 11, (*pixels.shape[:2], 1))  # Or the files would be unduly small.
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(folder / name)
        if drawn.read_mask and (mask := drawn.read_mask(source)):
            mask.resize(workload.file_size, Image.Resampling.NEAREST).save(folder / f"{name}.mask.png")

    def read_mask(name: str) -> Image.Image | None:
        path = folder / f"{name}.mask.png"
        return Image.open(path) if path.exists() else None

    return Streamed(
        **{
            name: getattr(drawn, name)
            for name in ("name", "kind", "evidence", "metric", "classes", "content")
        },
        size=(workload.size, workload.size),
        table=table.assign(image=names),
        read_image=lambda name: read_rgb(folder / name),
        read_mask=read_mask if drawn.read_mask else None,
    )


def stored(dataset: Dataset, folder: Path) -> Dataset:
    """Build the store with one thread, and return the dataset that reads from it."""
    for layer in ["images", "foregrounds"] if dataset.read_mask else ["images"]:
        store.build(dataset, folder, layer, workers=1, progress=False)
    return store.attach(dataset, folder)
