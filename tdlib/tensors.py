"""Shortcuts for moving and rounding batches, kept here so that the formulas that use them stay plain.

Each gives the values of the plain line that its docstring names. `benchmarks/shortcuts.py` times both.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHE_PIXELS = 2**17


def send(array: NDArray, device: torch.device) -> Tensor:
    """`torch.from_numpy(array).to(device)`, without waiting for it. Floats become float32."""
    tensor = torch.from_numpy(np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def to_bytes(pixels: Tensor) -> Tensor:
    """`pixels.round().byte()`, overwriting `pixels`. A CPU is faster by way of int16."""
    return pixels.round_().to(torch.int16 if pixels.is_cpu else torch.uint8).to(torch.uint8)


def piece_size(images: Tensor) -> int:
    """A GPU takes all images at once. A CPU takes a few at a time, so that their floats stay in its cache."""
    return max(1, _CACHE_PIXELS // images.shape[-2:].numel() if images.is_cpu else len(images))


def each_piece(images: Tensor, chosen: NDArray[np.intp], new: Callable[[Tensor, slice], Tensor]) -> None:
    """`images[chosen] = new(images[chosen], slice(None))`, a piece at a time: `new` gets its slice."""
    size = piece_size(images)
    for start in range(0, len(chosen), size):
        at = slice(start, start + size)
        places = chosen[at]
        if (np.diff(places) == 1).all():  # Neighbours need no gathering.
            some = images[places[0] : places[-1] + 1]
            some.copy_(new(some, at))
        elif images.is_cpu:  # NumPy copies whole images, where torch copies byte by byte.
            images.numpy()[places] = new(torch.from_numpy(images.numpy()[places]), at).numpy()
        else:
            index = send(places, images.device)
            images[index] = new(images[index], at)


def layout_for(device: torch.device) -> torch.memory_format:
    """Channels last, where convolutions are fastest. On MPS that layout breaks batch norm's backward pass."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def scaled(images: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """`images * scale + shift` in float32, in the device's layout."""
    if not images.is_cpu:
        return images.to(torch.float32, memory_format=layout_for(images.device)).mul_(scale).add_(shift)
    # NumPy's memory has huge pages, and long rows vectorise.
    count, _, height, width = images.shape
    result, size = torch.from_numpy(np.empty((count, height, width, 3), np.float32)), piece_size(images)
    scale, shift = scale.flatten().repeat(width), shift.flatten().repeat(width)
    for some, pixels in zip(images.split(size), result.split(size), strict=True):
        for channel in range(3):
            pixels[..., channel] = some[:, channel]
        pixels.flatten(2).mul_(scale).add_(shift)
    return result.permute(0, 3, 1, 2)
