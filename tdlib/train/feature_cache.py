"""A frozen backbone's features, kept under a hash of each image's pixels.

Whatever the method, seed or fold, the same pixels are embedded once.
"""

import hashlib
import time
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tdlib.backbones import LOCAL, weights_hash
from tdlib.codehash import of_library
from tdlib.devices import autocast
from tdlib.files import replacing
from tdlib.settings import Settings
from tdlib.train.models import Backbone, frozen_backbone

_LISTING_SHARE = 0.02
"""The most of its time that a run spends on looking for what other runs have added."""


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class FeatureCache:
    """In memory, and if there is a `store`, in files there that never change once written."""

    def __init__(
        self,
        settings: Settings,
        size: tuple[int, int],
        device: torch.device,
        precision: str,
        store: Path | None,
    ) -> None:
        self.settings, self.size, self.device, self.precision = settings, size, device, precision
        name = LOCAL if settings.model.startswith(LOCAL) else settings.model
        weights = (
            weights_hash(settings.model, settings.pretrained),
            of_library("tdlib.train.models:_small_cnn"),
        )
        source = repr((name, settings.pretrained, weights, size, precision, *settings.built.items()))
        self.folder = store and store / f"features-{_digest(source.encode())[:16]}"
        self.known: dict[str, NDArray] = {}
        self.read: set[Path] = set()
        self.next_listing = 0.0

    @cached_property
    def backbone(self) -> Backbone:
        """Built only when an image is new, which for most runs of a study is never."""
        settings = self.settings
        return frozen_backbone(settings.model, settings.pretrained, self.size, **settings.built).to(
            self.device
        )

    def __call__(self, images: Tensor) -> NDArray[np.float32]:
        count, images = len(images), images.reshape(-1, 3, *images.shape[2:])  # Each input by itself.
        keys = [_digest(image.data) for image in images.cpu().contiguous().numpy()]
        if any(key not in self.known for key in keys) and time.monotonic() >= self.next_listing:
            self._catch_up()
        if new := {key: place for place, key in enumerate(keys) if key not in self.known}:
            with torch.inference_mode(), autocast(self.device, self.precision):
                features = self.backbone.features(images[list(new.values())]).float().cpu().numpy()
            self.keep(list(new), features)
        return np.stack([self.known[key] for key in keys]).reshape(count, -1)

    def keep(self, keys: list[str], features: NDArray[np.float32]) -> None:
        self.known.update(zip(keys, features, strict=True))
        if self.folder:
            layout = [("key", "U32"), ("features", "f4", features.shape[1:])]
            path = self.folder / f"{_digest(''.join(keys).encode())}.npy"
            with replacing(path, alone=False) as partial:
                np.save(partial, np.array(list(zip(keys, features, strict=True)), layout))
            self.read.add(path)

    def _catch_up(self) -> None:
        """Read what other runs have added. A file that was cut short is dropped, and so made again."""
        began = time.monotonic()
        listed = set(self.folder.glob("[!.]*.npy")) if self.folder else set()
        # The folder grows with every chunk, so listing it each time would take ever longer.
        self.next_listing = began + (time.monotonic() - began) / _LISTING_SHARE
        for path in sorted(listed - self.read):
            try:
                kept = np.load(path)
            except (ValueError, EOFError):
                path.unlink(missing_ok=True)
                continue
            self.known.update(zip(kept["key"].tolist(), kept["features"], strict=True))
            self.read.add(path)
