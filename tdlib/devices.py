"""Choosing the device, and the precision that it is good at."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.functional import conv2d, linear
from torch.overrides import TorchFunctionMode

from tdlib.errors import InputError


def usable_gpus() -> int:
    """The driver counts a card even where this build of torch cannot start it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str) -> torch.device:
    counts = {"cuda": usable_gpus(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    device = torch.device(present[0] if name == "auto" else name)
    if (device.index or 0) >= counts[device.type]:
        raise InputError(f"This machine has no device '{name}'. It has: {', '.join(present)}.")
    return device


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bfloat16"
    return "float32"


def planned_precision(name: str, device: str) -> str:
    """What a run will compute in. A cluster's login node has no GPU to ask, and counts on a recent one."""
    if name != "auto":
        return name
    if device.startswith("cuda") and (torch.device(device).index or 0) >= usable_gpus():
        return "bfloat16"
    return choose_precision(name, choose_device(device) if device == "auto" else torch.device(device))


class _EmulatedBfloat16(TorchFunctionMode):
    """What bfloat16 hardware does in a layer: round the operands, sum in float32, and round the result.

    A CPU without that hardware has fast kernels only for float32. Gradients are rounded by the same casts.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        layer = func in (conv2d, linear) and not kwargs and torch.is_autocast_enabled("cpu")
        if not layer or args[0].dtype == torch.float64:  # Autocast leaves that alone too.
            return func(*args, **kwargs or {})
        operands = [each.bfloat16().float() if isinstance(each, torch.Tensor) else each for each in args]
        with torch.autocast("cpu", enabled=False):
            return func(*operands).bfloat16()


@contextmanager
def autocast(device: torch.device, precision: str) -> Iterator[None]:
    mixed = precision != "float32"
    emulated = device.type == "cpu" and precision == "bfloat16" and not torch.cpu._is_avx512_bf16_supported()
    with (
        torch.autocast(device.type, getattr(torch, precision) if mixed else None, enabled=mixed),
        _EmulatedBfloat16() if emulated else nullcontext(),
    ):
        yield


def describe(device: torch.device) -> str:
    return (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{device.type} ({platform.machine()})"
    )


def seed(device: torch.device, number: int) -> None:
    """Seed what dropout draws from. `torch.manual_seed` also visits absent devices, which is slow."""
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        torch.cuda.manual_seed_all(number)
    elif device.type == "mps":
        torch.mps.manual_seed(number)
