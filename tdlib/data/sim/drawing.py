"""What the simulators share: seeded streams, and smooth noise."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CANVAS = 96
"""The simulators draw squares of this many pixels."""


def stream(*key: int) -> np.random.Generator:
    """Each camera, slide and frame has a stream of its own, so any image can be drawn alone."""
    return np.random.default_rng([len(key), *key])


def smooth_noise(rng: np.random.Generator, across: int, down: int) -> NDArray[np.float32]:
    """Noise with a deviation near 1, with about that many bumps across and down the canvas."""
    coarse = Image.fromarray(rng.standard_normal((down, across), dtype=np.float32))
    return np.asarray(coarse.resize((CANVAS, CANVAS), Image.Resampling.BICUBIC))
