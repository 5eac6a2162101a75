"""Turns a graph's trunk into 8 bits, in a form that onnxruntime and OpenVINO both read."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from lgnet.inference.runtimes.exported import Arrays

# The layers after these are few, and their results need the precision.
_SCOPES = (".backbone.layers", ".mapper.cells", ".mapper.detail")
_OPERATORS = ("Conv", "Relu", "Add", "Resize")


class _Reader(CalibrationDataReader):
    def __init__(self, batches: Iterable[Arrays]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def trunk(proto: onnx.ModelProto) -> list[str]:
    """The nodes that 8 bits suit. It reads the exporter's notes."""
    return [node.name for node in proto.graph.node if node.op_type in _OPERATORS and _in_trunk(node)]


def quantise(proto: onnx.ModelProto, batches: Iterable[Arrays], nodes: list[str]) -> onnx.ModelProto:
    """`batches` are real inputs, from which each node's range is taken."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises a pre-processing that the exporter has done
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantize_static(
                proto,
                output := Path(folder, "model.onnx"),
                _Reader(batches),
                nodes_to_quantize=nodes,
                per_channel=True,
                activation_type=QuantType.QUInt8,
                reduce_range=True,  # CPUs without VNNI overflow on full 8-bit weights
                extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
            )
            return onnx.load(output)
    finally:
        logging.disable(before)


def _in_trunk(node: onnx.NodeProto) -> bool:
    notes = {entry.key: entry.value for entry in node.metadata_props}
    return any(scope in notes.get("namespace", "") for scope in _SCOPES)
