"""Traces a model into an ONNX graph."""

import logging
import warnings
from dataclasses import replace

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lgnet.base.errors import LGNetError
from lgnet.inference.runtimes.exported import Arrays, edge_inputs
from lgnet.modeling.backbones.design import Normalise
from lgnet.modeling.devices import exact_inference
from lgnet.modeling.network import LGNet, Outputs
from lgnet.vision.edgeboxes import grid_boxes

_OPSET = 18  # the lowest that PyTorch writes


class Graph(nn.Module):
    """What an export computes. Its last output, `unhidden`, serves only the check.

    With `fixed_boxes`, a grid stands in for the proposals. With `edge`, the one input is float with its
    channels first, and all outputs are float.
    """

    def __init__(self, model: LGNet, fixed_boxes: bool, edge: bool) -> None:
        super().__init__()
        self.model, self.edge, self.card, self.fixed = model, edge, model.card, None
        if (proposals := model.card.proposals) and (fixed_boxes or edge or proposals.source == "grid"):
            self.fixed = torch.from_numpy(grid_boxes(proposals.count))
            self.card = replace(model.card, proposals=None)
        self.outputs = [*self.card.outputs, "unhidden"]
        for branch in (model.global_branch, model.local_branch):
            if branch is not None:
                _widen(branch.backbone.normalise, branch.branch.size[1])
        self.eval()

    def forward(
        self, image: Tensor, proposals: Tensor | None = None, local_image: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        if self.fixed is not None:
            proposals = self.fixed.expand(image.shape[0], -1, -1)
        if self.edge:
            canvases = [_resized(image, size).permute(0, 2, 3, 1) for size in self.card.canvases.values()]
            image, local_image = canvases[0], canvases[-1]
        outputs = self.model(image, proposals, local_image)
        named = [getattr(outputs, name) for name in self.card.outputs]
        return *(output.float() if self.edge else output for output in named), unhidden(self.model, outputs)

    def own_inputs(self, inputs: Arrays) -> Arrays:
        """Of those that the original model takes."""
        if self.edge:
            return edge_inputs(inputs, self.card)
        return {name: array for name, array in inputs.items() if self.card.proposals or name != "proposals"}

    def run(self, inputs: Arrays) -> Arrays:
        with exact_inference(torch.device("cpu")):
            outputs = self(**_tensors(self.own_inputs(inputs)))
        return {name: output.numpy() for name, output in zip(self.outputs, outputs, strict=True)}

    def run_original(self, inputs: Arrays) -> Tensor:
        with exact_inference(torch.device("cpu")):
            return unhidden(self.model, self.model(**_tensors(inputs)))


def unhidden(model: LGNet, outputs: Outputs) -> Tensor:
    """The probabilities as if all were visible. Drawn images show no person, and zeros prove nothing."""
    return model.fusion(outputs.global_logits, outputs.local_logits)


def _tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _resized(image: Tensor, size: tuple[int, int]) -> Tensor:
    return image if tuple(image.shape[2:]) == size else F.interpolate(image, size, mode="bilinear")


def _widen(normalise: Normalise, width: int) -> None:
    """onnxruntime takes twenty times as long to spread three numbers over an image as to spread a row."""
    normalise.mean, normalise.std = (
        values.expand(1, 3, 1, width).contiguous() for values in (normalise.mean, normalise.std)
    )


def trace(graph: Graph, example: Arrays, batch: int | None) -> onnx.ModelProto:
    """The example needs two images or more, or PyTorch fixes the batch. Nodes keep their metadata."""
    example = graph.own_inputs(example)
    if batch:
        example = {name: array[[0] * batch] for name, array in example.items()}
    free = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                kwargs=_tensors(example),
                input_names=list(example),
                output_names=graph.outputs,
                dynamic_shapes=None if batch else {name: {0: free} for name in example},
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise LGNetError(
            f"PyTorch cannot export this network: {str(error.__cause__ or error)[:400]}"
        ) from error
    assert program is not None
    return program.model_proto


def drop_notes(proto: onnx.ModelProto) -> None:
    """The exporter notes the source line of everything, with this machine's paths."""
    graph = proto.graph
    for item in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        del item.metadata_props[:]


def drop_output(proto: onnx.ModelProto, name: str) -> None:
    """Removes an output, and what is computed for it alone."""
    graph = proto.graph
    graph.output.remove(next(output for output in graph.output if output.name == name))
    needed = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if needed.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            needed.update(node.input)
    for values in (graph.initializer, graph.value_info):
        for unused in [value for value in values if value.name not in needed]:
            values.remove(unused)
