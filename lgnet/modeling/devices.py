"""Chooses a device, and sets up precision for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lgnet.base.console import note
from lgnet.base.errors import LGNetError

M = TypeVar("M", bound=nn.Module)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the first CUDA GPU that works, or else the CPU. It never picks MPS, where torch has given
    wrong gradients without an error (pytorch/pytorch#175189), and where we have not run."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        for device in (torch.device("cuda", number) for number in range(counts["cuda"])):
            if not (fault := _fault(device)):
                return device
            note(f"Not using {device}: {fault}")
        return torch.device("cpu")
    kind, _, number = name.partition(":")
    if not (number or "0").isdecimal() or int(number or 0) >= counts.get(kind, 0):
        found = ", ".join(kind for kind, count in counts.items() if count)
        raise LGNetError(f"There is no device '{name}' here. This machine has: {found}.")
    if kind != "cpu" and (fault := _fault(torch.device(name))):
        raise LGNetError(
            f"PyTorch cannot use {name}: {fault} Install a build for this GPU and driver, or use cpu."
        )
    return torch.device(name)


def use_device(name: str) -> torch.device:
    """Also makes it the current one, for a process of our own. Pinned memory and random seeds go by that."""
    device = choose_device(name)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def _fault(device: torch.device) -> str | None:
    """torch counts GPUs through NVML, which also lists those whose driver or age this build cannot serve."""
    try:
        ones = torch.ones(1, 1, 2, 2, device=device)
        torch.conv2d(ones, ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        return str(error).strip().partition("\n")[0].rstrip(".") + "."
    return None


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it breaks BatchNorm's backward pass."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def place(model: M, device: torch.device) -> M:
    return model.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]


def has_bfloat16(device: torch.device) -> bool:
    """In hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on GPUs that have it, and float32 elsewhere."""
    pays = device.type == "cuda" and has_bfloat16(device)
    return torch.autocast("cuda" if pays else "cpu", torch.bfloat16, enabled=pays)


@contextmanager
def cpu_bfloat16() -> Iterator[None]:
    """bfloat16 on CPUs that have it in hardware. It pays for a transformer, and slows MobileNet down."""
    if not has_bfloat16(torch.device("cpu")):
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
def exact_inference(device: torch.device) -> Iterator[None]:
    """Whole float32, whatever the calling program has set: rounding can move a CAM box by a cell."""
    backends: Any = torch.backends
    flags = [backends.mkldnn.matmul, backends.mkldnn.conv]
    if device.type == "cuda":
        flags = [backends.cuda.matmul, backends.cudnn.conv]
    # torch refuses to read `allow_tf32` once a program has used this newer setting.
    lowered = [(flag, flag.fp32_precision) for flag in flags if flag.fp32_precision in ("tf32", "bf16")]
    try:
        for flag, _ in lowered:
            flag.fp32_precision = "ieee"
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            yield
    finally:
        for flag, before in lowered:
            flag.fp32_precision = before
