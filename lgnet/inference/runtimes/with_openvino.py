"""Runs an export with OpenVINO, on a CPU."""

import os
import queue
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.threads import cores
from lgnet.inference.runtimes.exported import Arrays, Exported, in_batches
from lgnet.store.card import METADATA_KEY

STREAM_BATCH = 8
_COMPILING = threading.Lock()


def import_openvino() -> ModuleType:
    """A plain import reports to Intel's analytics. Without its telemetry package, OpenVINO uses a stub."""
    blocked = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            sys.modules.pop("openvino_telemetry", None)
    return openvino


class OpenVinoRuntime(Exported):
    """A graph of fixed shapes runs much faster. There is one for single images, and one for streams."""

    on_cpu = True

    def __init__(self, content: bytes, path: Path, device: str) -> None:
        if device not in ("auto", "cpu"):
            raise LGNetError(f"With OpenVINO, a model runs on auto or cpu, not on '{device}'.")
        self._core = import_openvino().Core()
        try:
            self._model = self._core.read_model(content)
        except RuntimeError as error:
            cause = " ".join(str(error).split("::")[-1].split())
            raise LGNetError(f"OpenVINO cannot read {path}. Try --runtime onnxruntime. ({cause})") from None
        where = ["framework", METADATA_KEY]
        metadata = self._model.get_rt_info(where).astype(str) if self._model.has_rt_info(where) else ""
        super().__init__(content, metadata, path)
        if self.header.format_version < 4:  # see `Parts.pooled`
            raise LGNetError(f"{path} is too old for OpenVINO. Export it again, or run it with onnxruntime.")
        self._graphs: dict[tuple[int, bool], _Graph] = {}

    def run(self, inputs: Arrays, one_core: bool) -> Arrays:
        key = os.getpid(), one_core  # a fork has lost the threads of its parent's graphs
        with _COMPILING:
            if key not in self._graphs:
                batch = self.fixed_batch or (STREAM_BATCH if one_core else 1)
                self._graphs[key] = _Graph(self._core, self._model, batch, cores() if one_core else 1)
        return in_batches(self._graphs[key], inputs, self._graphs[key].batch)


class _Graph:
    def __init__(self, core: Any, model: Any, batch: int, streams: int) -> None:
        self.batch, model = batch, model.clone()
        model.reshape({port: [batch, *port.partial_shape[1:].to_shape()] for port in model.inputs})
        options = {
            "INFERENCE_PRECISION_HINT": "f32",  # or it would round to bfloat16 on some CPUs
            "INFERENCE_NUM_THREADS": cores(),
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled = core.compile_model(model, "CPU", options)
        self._outputs = [output.any_name for output in model.outputs]
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # OpenVINO's bindings deadlock if two threads make their first call at once.
        self({port.any_name: np.zeros(port.shape, port.element_type.to_dtype()) for port in model.inputs})

    def __call__(self, inputs: Arrays) -> Arrays:
        try:
            request = self._idle.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        outputs = dict(zip(self._outputs, request.infer(inputs, share_inputs=True).to_tuple(), strict=True))
        self._idle.put(request)
        return outputs
