"""Shortcuts for moving and rounding batches, kept here so that the formulas that use them stay plain.

Each gives the values of the plain line that its docstring names. `benchmarks/shortcuts.py` times both.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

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


def mirrored(images: Tensor, which: NDArray[np.bool_]) -> Tensor:
    """`torch.where(which, images.flip(-1), images)`. A CPU writes each image once."""
    if not images.is_cpu:
        return torch.where(send(which, images.device)[:, None, None, None], images.flip(-1), images)
    result = np.empty(images.shape, np.uint8)
    for new, old, flips in zip(result, images.numpy(), which, strict=True):
        new[:] = torch.from_numpy(old).flip(-1).numpy() if flips else old
    return torch.from_numpy(result)


def histograms(images: Tensor) -> Tensor:
    """For each image and channel, how many pixels have each of the 256 levels."""
    planes = images.flatten(2)
    if images.is_cpu:
        return torch.stack([plane.bincount(minlength=256) for plane in planes.flatten(0, 1)]).view(-1, 3, 256)
    levels = planes.long()
    return levels.new_zeros(len(images), 3, 256).scatter_add_(2, levels, torch.ones_like(levels))


def look_up(tables: Tensor, images: Tensor) -> Tensor:
    """`tables.gather(2, images)`, with 256 bytes for each image and channel. A CPU needs no int64 for it."""
    if not images.is_cpu:
        return tables.gather(2, images.flatten(2).long()).view(images.shape)
    result = np.empty(images.shape, np.uint8)
    planes = (each.reshape(3 * len(images), -1) for each in (result, images.numpy(), tables.numpy()))
    for new, old, table in zip(*planes, strict=True):
        new[:] = bytearray(old).translate(table.tobytes())
    return torch.from_numpy(result)


def slid(images: Tensor, rows: NDArray[np.intp], starts: NDArray[np.intp]) -> Tensor:
    """Row y of image n is `images[n, :, rows[n, y], starts[n, y]:]`, with black outside. For a CPU."""
    (count, _, height, width), margin = images.shape, int(abs(starts).max())
    windows = pad(images, (margin, margin, 1, 1)).unfold(3, width, 1).numpy()
    image, channel, _ = np.ogrid[:count, :3, :1]
    rows, starts = rows.clip(-1, height)[:, None] + 1, starts[:, None] + margin
    return torch.from_numpy(np.ascontiguousarray(windows[image, channel, rows, starts]))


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
