"""Runs a model file on prepared batches: safetensors with PyTorch, ONNX without it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from lgnet.base.errors import LGNetError
from lgnet.base.extras import extras_named
from lgnet.inference.runtimes.exported import Arrays, read_export
from lgnet.inference.runtimes.with_onnxruntime import OnnxRuntime, has_cuda
from lgnet.inference.runtimes.with_openvino import OpenVinoRuntime
from lgnet.inference.runtimes.with_torch import TorchRuntime
from lgnet.store.card import ModelCard
from lgnet.store.provenance import Header

__all__ = ["Arrays", "OnnxRuntime", "OpenVinoRuntime", "Runtime", "TorchRuntime", "load_runtime"]
RUNTIMES = ("auto", "onnxruntime", "openvino")


class Runtime(Protocol):
    header: Header
    card: ModelCard
    on_cpu: bool

    def __call__(self, inputs: Arrays, one_core: bool = False) -> Arrays:
        """Takes the inputs that the card lists, and gives at least its outputs.

        `one_core` says that other threads keep the other cores busy.
        """


def load_runtime(path: Path, device: str, runtime: str = "auto") -> Runtime:
    """`auto` takes OpenVINO for 8 bits on a CPU. In float32 it is no faster, and slower to start."""
    if runtime not in RUNTIMES:
        raise LGNetError(f"runtime must be one of {', '.join(RUNTIMES)}, not {runtime!r}.")
    if not path.is_file():
        raise LGNetError(f"There is no model file {path}.")
    with extras_named():
        if path.suffix.lower() != ".onnx":
            if runtime != "auto":
                raise LGNetError(f"{runtime} runs only .onnx files. Make one with `lgnet export`.")
            return TorchRuntime(path, device)
        content = read_export(path)
        if runtime == "auto" and b"DequantizeLinear" in content and find_spec("openvino"):
            on_cpu = device == "cpu" or (device == "auto" and not has_cuda())
            runtime = "openvino" if on_cpu else runtime
        return (OpenVinoRuntime if runtime == "openvino" else OnnxRuntime)(content, path, device)
