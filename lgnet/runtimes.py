"""Runs a model file on prepared batches: safetensors with PyTorch, ONNX without it."""

import threading
from pathlib import Path

import numpy as np

from lgnet.card import METADATA_KEY, ModelCard
from lgnet.errors import LGNetError
from lgnet.provenance import Header
from lgnet.threads import cores

Arrays = dict[str, np.ndarray]

_ONE_AT_A_TIME = threading.Lock()  # torch keeps its precision flags per process


class TorchRuntime:
    """Gives every field of `network.Outputs`."""

    def __init__(self, path: Path, device: str) -> None:
        from lgnet.devices import choose_device, place
        from lgnet.folding import fold
        from lgnet.modelfile import load_model

        self._device = choose_device(device)
        self.model = load_model(path)
        for branch in (self.model.global_branch, self.model.local_branch):
            if branch is not None:
                fold(branch)
        place(self.model, self._device)
        self.card = self.model.card
        self.on_cpu = self._device.type == "cpu"

    def __call__(self, inputs: Arrays) -> Arrays:
        import torch

        from lgnet.devices import exact_inference

        with _ONE_AT_A_TIME, exact_inference():
            outputs = self.model(
                **{name: torch.from_numpy(array).to(self._device) for name, array in inputs.items()}
            )
        return {name: value.cpu().numpy() for name, value in outputs._asdict().items() if value is not None}


class OnnxRuntime:
    """Gives `probabilities` and `boxes`."""

    def __init__(self, path: Path, device: str) -> None:
        import onnxruntime

        has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        kind, _, number = device.partition(":")
        self.on_cpu = device == "cpu" or (device == "auto" and not has_cuda)
        if not self.on_cpu and not (has_cuda and kind in ("auto", "cuda")):
            raise LGNetError(f"This onnxruntime cannot use '{device}'. For CUDA, install onnxruntime-gpu.")
        cuda = ("CUDAExecutionProvider", {"device_id": number or "0", "use_tf32": "0"})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores()
        # A spinning thread would take its core from decoding and proposals.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider" if self.on_cpu else cuda]
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise LGNetError(f"{path} is damaged or not an ONNX file ({error}).") from None
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.card = ModelCard.of(Header.loads(metadata.get(METADATA_KEY, ""), path), path)

    def __call__(self, inputs: Arrays) -> Arrays:
        names = ["probabilities", "boxes"]
        return dict(zip(names, self._session.run(names, inputs), strict=True))


def load_runtime(path: Path, device: str) -> TorchRuntime | OnnxRuntime:
    if not path.is_file():
        raise LGNetError(f"There is no model file {path}.")
    return (OnnxRuntime if path.suffix.lower() == ".onnx" else TorchRuntime)(path, device)
