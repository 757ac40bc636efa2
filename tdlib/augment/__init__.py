"""Augmentations for whole batches of uint8 images, on any device, with a draw for each image."""

from tdlib.augment.base import Flip
from tdlib.augment.copy_paste import CopyPaste
from tdlib.augment.crop import Crop
from tdlib.augment.cutout import Cutout
from tdlib.augment.foreground_only import ForegroundOnly
from tdlib.augment.haze import Haze
from tdlib.augment.lisa import Lisa
from tdlib.augment.mixing import CutMix, MixUp
from tdlib.augment.randaugment import RandAugment
from tdlib.augment.stain_jitter import StainJitter
from tdlib.augment.stain_norm import StainNorm

__all__ = [
    "CopyPaste",
    "Crop",
    "CutMix",
    "Cutout",
    "Flip",
    "ForegroundOnly",
    "Haze",
    "Lisa",
    "MixUp",
    "RandAugment",
    "StainJitter",
    "StainNorm",
]
