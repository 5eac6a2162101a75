"""Chooses a device, and sets up precision for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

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
def cpu_bfloat16() -> Iterator[None]:
    """bfloat16 on CPUs that have it in hardware. It pays for a transformer, and slows MobileNet down."""
    if not torch.cpu._is_avx512_bf16_supported():
        yield
        return
    # The fused attention kernel is slow in bfloat16. The plain one needs leave to stay in it, also on a CPU.
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)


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
