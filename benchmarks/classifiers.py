"""A plain timm classifier in every runtime and precision that a deployer would try."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import timm
import torch

from lgnet.base.threads import batched, cores
from lgnet.inference.export.eight_bits import quantise
from lgnet.inference.runtimes.with_openvino import import_openvino
from lgnet.vision.images import decode, read_bytes

HEIGHT, WIDTH = 256, 192

Network = Callable[[np.ndarray], np.ndarray]


class _FromPixels(torch.nn.Module):
    """Takes uint8 pixels, as our exports do. A trained model would fold its normalisation into a layer."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = timm.create_model(name, num_classes=26)
        for norm in self.model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):  # some start at zero, which an optimiser could exploit
                torch.nn.init.uniform_(norm.weight, 0.5, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x.permute(0, 3, 1, 2).float())


def load(paths: list[Path]) -> np.ndarray:
    return np.stack([cv2.resize(decode(read_bytes(path)), (WIDTH, HEIGHT)) for path in paths])


def classifier_forms(
    name: str, folder: Path, crops: list[Path]
) -> dict[tuple[str, str], Callable[..., Network]]:
    """By runtime and form. Each takes a batch size and a number of streams."""
    file, example = folder / f"{name}.onnx", torch.from_numpy(load(crops[:2]))
    shapes = [{0: torch.export.Dim("batch")}]
    torch.onnx.export(
        _FromPixels(name).eval(), (example,), file, input_names=["x"], dynamic_shapes=shapes, verbose=False
    )
    whole = onnx.load(file).SerializeToString()

    def eight_bits(*operators: str) -> bytes:
        proto = onnx.load(file)
        nodes = [node.name for node in proto.graph.node if not operators or node.op_type in operators]
        return quantise(proto, ({"x": load(batch)} for batch in batched(crops, 8)), nodes).SerializeToString()

    files = {"float32": whole, "8 bits": eight_bits(), "8-bit convolutions": eight_bits("Conv")}
    forms = {("onnxruntime", form): partial(_onnxruntime, content) for form, content in files.items()}
    forms |= {("openvino", form): partial(_openvino, content, "f32") for form, content in files.items()}
    if "BF16" in import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        forms["openvino", "bfloat16"] = partial(_openvino, whole, "bf16")
    return forms


def _onnxruntime(content: bytes, batch: int, streams: int) -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores() // streams
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(content, options)
    return lambda pixels: session.run(None, {"x": pixels})[0]


def _openvino(content: bytes, precision: str, batch: int, streams: int) -> Network:
    core = import_openvino().Core()
    model = core.read_model(content)
    model.reshape([batch, HEIGHT, WIDTH, 3])
    options = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": cores(),
        "NUM_STREAMS": streams,
    }
    compiled, own = core.compile_model(model, "CPU", options), threading.local()

    def run(pixels: np.ndarray) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        whole = pixels if len(pixels) == batch else np.resize(pixels, (batch, *pixels.shape[1:]))
        return own.request.infer(whole, share_inputs=True)[0][: len(pixels)]

    return run
