"""Chooses a device, and sets up precision for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import nn

from lgnet.errors import LGNetError

M = TypeVar("M", bound=nn.Module)


def choose_device(name: str = "auto") -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        name = next(kind for kind, count in counts.items() if count)
    kind, _, number = name.partition(":")
    if not (number or "0").isdecimal() or int(number or 0) >= counts.get(kind, 0):
        found = ", ".join(kind for kind, count in counts.items() if count)
        raise LGNetError(f"There is no device '{name}' here. This machine has: {found}.")
    return torch.device(name)


def place(model: M, device: torch.device) -> M:
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on GPUs that have it in hardware, and float32 elsewhere."""
    pays = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda" if pays else "cpu", torch.bfloat16, enabled=pays)


@contextmanager
def exact_inference() -> Iterator[None]:
    """Float32 without TF32: rounding moves a CAM box whenever it takes a cell across the threshold."""
    before = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = before
