"""Runs an export with onnxruntime, on a CPU or a CUDA GPU."""

import threading
from pathlib import Path
from typing import Any

from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.threads import cores
from lgnet.inference.runtimes.exported import Arrays, Exported, in_batches
from lgnet.store.card import METADATA_KEY

_CUDA = "CUDAExecutionProvider"


class OnnxRuntime(Exported):
    def __init__(self, content: bytes, path: Path, device: str) -> None:
        self._wide = _open_session(content, path, device, cores())
        super().__init__(content, self._wide.get_modelmeta().custom_metadata_map.get(METADATA_KEY, ""), path)
        self._outputs = [output.name for output in self._wide.get_outputs()]
        self.on_cpu = _CUDA not in self._wide.get_providers()
        self._narrow = None if self.on_cpu and cores() > 1 else self._wide
        self._source, self._opening = (content, path), threading.Lock()

    def run(self, inputs: Arrays, one_core: bool) -> Arrays:
        # Waking the other threads would take longer than a student does on one image.
        alone = one_core or (self.card.kind == "student" and len(inputs["image"]) == 1)
        session = self._narrow_session() if alone else self._wide
        return in_batches(
            lambda batch: dict(zip(self._outputs, session.run(None, batch), strict=True)),
            inputs,
            self.fixed_batch,
        )

    def _narrow_session(self) -> Any:
        """It runs in the calling thread alone, and any number of threads can share it."""
        with self._opening:
            self._narrow = self._narrow or _open_session(*self._source, "cpu", 1)
        return self._narrow


def has_cuda() -> bool:
    import onnxruntime

    return _CUDA in onnxruntime.get_available_providers()


def _open_session(content: bytes, path: Path, device: str, threads: int) -> Any:
    import onnxruntime

    kind, _, number = device.partition(":")
    if kind not in ("auto", "cpu", "cuda"):
        raise LGNetError(f"An ONNX model runs on auto, cpu or cuda[:N], not on '{device}'.")
    tries_cuda = kind != "cpu" and has_cuda()
    cuda = [(_CUDA, {"device_id": number or "0", "use_tf32": "0"})] if tries_cuda else []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # A thread that went on spinning after a run would take its core from decoding and proposals.
    options.add_session_config_entry("session.force_spinning_stop", "1")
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
