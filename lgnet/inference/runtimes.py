"""Runs a model file on prepared batches: safetensors with PyTorch, ONNX without it."""

import hashlib
import os
import re
import threading
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.extras import extras_named
from lgnet.base.threads import cores
from lgnet.store.card import METADATA_KEY, ModelCard, read_model_header
from lgnet.store.provenance import Header

Arrays = dict[str, np.ndarray]

# An export holds the SHA-256 of its own bytes, taken while zeros stood in its place.
BLANK_CHECKSUM = "lgnet-sha256:" + "0" * 64
_CHECKSUM = re.compile(rb"lgnet-sha256:[0-9a-f]{64}")
_CUDA = "CUDAExecutionProvider"

_TURNS: dict[int, threading.Lock] = {}  # by process, as torch keeps its precision flags per process


def _torch_turn() -> threading.Lock:
    if _TURNS and os.getpid() not in _TURNS:
        import torch

        torch.set_num_threads(1)  # a fork has lost OpenMP's threads, and would wait for them for ever
    return _TURNS.setdefault(os.getpid(), threading.Lock())


class Runtime(Protocol):
    """Takes the inputs that the card lists, and gives at least its outputs."""

    header: Header
    card: ModelCard
    on_cpu: bool

    def __call__(self, inputs: Arrays) -> Arrays: ...


class TorchRuntime:
    """Gives every field of `network.Outputs`."""

    def __init__(self, path: Path, device: str) -> None:
        import torch

        from lgnet.modeling.devices import choose_device, place
        from lgnet.modeling.folding import fold
        from lgnet.modeling.model_file import load_model

        with _torch_turn(), torch.autocast("cpu", enabled=False):
            self._device = choose_device(device)
            self.model = load_model(path)
            for branch in (self.model.global_branch, self.model.local_branch):
                if branch is not None:
                    fold(branch)
            place(self.model, self._device)
        self.header, self.card = read_model_header(path), self.model.card
        self.on_cpu = self._device.type == "cpu"

    def __call__(self, inputs: Arrays) -> Arrays:
        import torch

        from lgnet.modeling.devices import exact_inference

        with _torch_turn(), exact_inference(self._device):
            outputs = self.model(
                **{name: torch.from_numpy(array).to(self._device) for name, array in inputs.items()}
            )
            return {
                name: value.cpu().numpy() for name, value in outputs._asdict().items() if value is not None
            }


class OnnxRuntime:
    def __init__(self, path: Path, device: str) -> None:
        content = path.read_bytes()
        stated = _CHECKSUM.search(content)
        damaged = LGNetError(f"{path} is damaged, or was changed after its export. Export the model again.")
        if stated and with_checksum(content.replace(stated[0], BLANK_CHECKSUM.encode())) != content:
            raise damaged
        self._session = _open_session(content, path, device)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.on_cpu = _CUDA not in self._session.get_providers()
        self.header = Header.loads(
            self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, ""), path
        )
        if not stated and "checksum" in self.header.details:  # exports of format 1 and 2 have none
            raise damaged
        self.card = ModelCard.of(self.header, path)

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))


def with_checksum(content: bytes) -> bytes:
    """An export's bytes, with BLANK_CHECKSUM filled in."""
    checksum = f"lgnet-sha256:{hashlib.sha256(content).hexdigest()}"
    return content.replace(BLANK_CHECKSUM.encode(), checksum.encode())


def _open_session(content: bytes, path: Path, device: str) -> Any:
    import onnxruntime

    kind, _, number = device.partition(":")
    if kind not in ("auto", "cpu", "cuda"):
        raise LGNetError(f"An ONNX model runs on auto, cpu or cuda[:N], not on '{device}'.")
    tries_cuda = kind != "cpu" and _CUDA in onnxruntime.get_available_providers()
    cuda = [(_CUDA, {"device_id": number or "0", "use_tf32": "0"})] if tries_cuda else []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    # A spinning thread would take its core from decoding and proposals.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(content, options, providers=[*cuda, "CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise LGNetError(f"{path} is damaged or not an ONNX file ({error}).") from None
    # Where CUDA fails, at the start or later, onnxruntime goes on with the CPU by itself.
    session.disable_fallback()
    if _CUDA not in session.get_providers():
        if kind == "cuda":
            raise LGNetError(f"onnxruntime cannot use '{device}'. {_cuda_advice(tries_cuda)}")
        if tries_cuda:
            note(f"Using the CPU. {_cuda_advice(tries_cuda)}")
    return session


def _cuda_advice(has_cuda_build: bool) -> str:
    if has_cuda_build:
        return "Its CUDA provider did not start: check the driver, and the versions of CUDA and cuDNN."
    return (
        "Its CPU and GPU packages overwrite each other, so run `pip uninstall -y onnxruntime "
        "onnxruntime-gpu`, then `pip install onnxruntime-gpu`."
    )


def load_runtime(path: Path, device: str) -> Runtime:
    if not path.is_file():
        raise LGNetError(f"There is no model file {path}.")
    with extras_named():
        return (OnnxRuntime if path.suffix.lower() == ".onnx" else TorchRuntime)(path, device)
