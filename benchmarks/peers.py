"""Our augmentations beside the libraries that a user would otherwise pick. Needs the extra `peers`.

Every side turns a uint8 batch in memory into an augmented uint8 batch, with a draw for each image. It gets
the batch in the layout that it likes best. Where ours ends with a flip, so does the peer's.
"""

import os
from collections.abc import Callable

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it asks the network for a newer version.

import albumentations
import cv2
import kornia.augmentation as kornia
import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from tdlib.augment import Cutout, Flip, RandAugment, StainJitter
from tdlib.augment.cutout import FILL

OURS = {"stain_jitter": StainJitter(0.1), "randaugment": RandAugment(2), "cutout": Cutout(), "flip": Flip()}
Side = Callable[[], object]
cv2.setNumThreads(1)


def sides(method: str, batch: np.ndarray) -> dict[str, Side]:
    """tdlib, and each peer that has this augmentation. `batch` is of shape (N, 3, H, W)."""
    tensor, arrays = torch.from_numpy(batch), np.ascontiguousarray(batch.transpose(0, 2, 3, 1))
    pictures, rng, grey = list(map(Image.fromarray, arrays)), np.random.default_rng(0), tuple(FILL.tolist())

    def in_turn(transforms: list, image: np.ndarray) -> np.ndarray:
        for transform in transforms:  # Without `Compose`, whose checks would slow the peer.
            image = transform(image=image)["image"]
        return image

    def with_albumentations(*transforms: object) -> dict[str, Side]:
        return {"albumentations": lambda: np.stack([in_turn(list(transforms), each) for each in arrays])}

    def with_torchvision(*transforms: Callable) -> dict[str, Side]:
        both = v2.Compose([*transforms, v2.RandomHorizontalFlip()])
        found = {"torchvision": lambda: torch.stack([both(each) for each in tensor])}
        on_pillow = {"torchvision on Pillow": lambda: np.stack([np.asarray(both(each)) for each in pictures])}
        return found if method == "cutout" else found | on_pillow

    def with_kornia(*transforms: torch.nn.Module) -> dict[str, Side]:
        both = torch.nn.Sequential(*transforms, kornia.RandomHorizontalFlip())
        return {"kornia": lambda: both(tensor / 255).mul_(255).byte()}

    mirror, erased = albumentations.HorizontalFlip(), {"p": 1, "scale": (0.001, 0.17), "ratio": (1.0, 1.0)}
    if method == "stain_jitter":
        ranges = {"intensity_scale_range": (0.9, 1.1), "intensity_shift_range": (-0.1, 0.1)}
        peers = with_albumentations(albumentations.HEStain("preset", "ruifrok", **ranges, p=1))
    elif method == "randaugment":
        peers = with_torchvision(v2.RandAugment(num_ops=2))
    elif method == "cutout":
        hole = albumentations.CoarseDropout((1, 1), (0.02, 0.5), (0.02, 0.5), fill=grey, p=1)
        peers = with_albumentations(hole, mirror) | with_torchvision(v2.RandomErasing(**erased, value=125))
        peers |= with_kornia(kornia.RandomErasing(**erased, value=0.5))
    else:
        peers = with_albumentations(mirror) | with_torchvision() | with_kornia()
    return {"tdlib": lambda: OURS[method](tensor, rng=rng), **peers}
