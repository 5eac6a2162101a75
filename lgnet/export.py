"""Exports a model as one ONNX file, and checks the file against PyTorch before keeping it."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from lgnet.card import METADATA_KEY, ModelCard, read_model_header
from lgnet.devices import exact_inference
from lgnet.errors import LGNetError
from lgnet.files import atomic
from lgnet.images import decode, read_bytes, resize
from lgnet.modelfile import load_model
from lgnet.network import LGNet
from lgnet.proposals import grid_boxes
from lgnet.runtimes import Arrays, OnnxRuntime
from lgnet.threads import batched

TOLERANCE, AGREEMENT = 1e-3, 0.999
_DRAWN_IMAGES = 64


@dataclass(frozen=True)
class Check:
    images: int
    agreement: float  # the share of probabilities within TOLERANCE
    largest_gap: float


class _Graph(nn.Module):
    def __init__(self, model: LGNet, fixed: Tensor | None) -> None:
        super().__init__()
        self.model = model
        self.fixed = fixed

    def forward(
        self, image: Tensor, proposals: Tensor | None = None, local_image: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if self.fixed is not None:
            proposals = self.fixed.expand(image.shape[0], -1, -1)
        outputs = self.model(image, proposals, local_image)
        return outputs.probabilities, outputs.boxes


def export_model(source: Path, output: Path, fixed_boxes: bool = False, images: Sequence[str] = ()) -> Check:
    """With `fixed_boxes`, a grid inside the graph stands in for the proposals. `images` serve the check."""
    model, header = load_model(source), read_model_header(source)
    card, fixed = model.card, None
    if card.proposals and (fixed_boxes or card.proposals.source == "grid"):
        fixed = torch.from_numpy(grid_boxes(card.proposals.count))
        card = replace(card, proposals=None)
    graph = _Graph(model, fixed).eval()
    samples = _samples(card, images)
    proto = _trace(graph, next(_samples(card, ())))

    details = {"card": asdict(card), "version": header.details["version"], "fixed_boxes": fixed is not None}
    metadata = {key: json.dumps(getattr(card, key)) for key in ("attributes", "thresholds", "groups")}
    onnx.helper.set_model_props(proto, metadata | {METADATA_KEY: replace(header, details=details).dumps()})
    with atomic(output) as temporary:
        temporary.write_bytes(proto.SerializeToString())
        check = _compare(graph, OnnxRuntime(temporary, "cpu"), samples)
        if not check.agreement >= AGREEMENT:
            raise LGNetError(
                f"The export was not kept: only {check.agreement:.2%} of its probabilities are within "
                f"{TOLERANCE} of PyTorch's."
            )
    return check


def _trace(graph: _Graph, example: Arrays) -> onnx.ModelProto:
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                kwargs={name: torch.from_numpy(array) for name, array in example.items()},
                input_names=list(example),
                output_names=["probabilities", "boxes"],
                dynamic_shapes={name: {0: batch} for name in example},
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise LGNetError(
            f"PyTorch cannot export this network: {str(error.__cause__ or error)[:400]}"
        ) from error
    assert program is not None
    proto = program.model_proto
    # The exporter notes the source line of everything, with this machine's paths.
    for item in (
        proto.graph,
        *proto.graph.node,
        *proto.graph.value_info,
        *proto.graph.input,
        *proto.graph.output,
    ):
        del item.metadata_props[:]
    return proto


def _samples(card: ModelCard, images: Sequence[str]) -> Iterator[Arrays]:
    """Batches of the given images, or of smooth noise, with random proposals of which some are padding."""
    random = np.random.default_rng(0)

    def sample(number: int) -> Arrays:
        if images:
            pixels = decode(read_bytes(Path(images[number])))
        else:
            coarse = random.integers(256, size=(*random.integers(2, 24, size=2), 3), dtype=np.uint8)
            pixels = cv2.resize(coarse, (64, 160), interpolation=cv2.INTER_CUBIC)
        inputs = {"image": resize(pixels, card.canvases["image"])}
        if card.proposals:
            count = card.proposals.count
            boxes = np.sort(random.random((count, 2, 2), np.float32), axis=1).reshape(count, 4)
            boxes[number % 8 * count // 7 :] = 0
            inputs["proposals"] = boxes
        return inputs | {name: resize(pixels, size) for name, size in card.canvases.items()}

    for batch in batched(map(sample, range(len(images) or _DRAWN_IMAGES)), 7):  # 64 ends in a batch of one
        yield {name: np.stack([inputs[name] for inputs in batch]) for name in batch[0]}


def _compare(graph: _Graph, runtime: OnnxRuntime, samples: Iterator[Arrays]) -> Check:
    parts = []
    for inputs in samples:
        with exact_inference():
            expected = graph(**{name: torch.from_numpy(array) for name, array in inputs.items()})[0].numpy()
        parts.append(np.abs(runtime(inputs)["probabilities"] - expected))
    gaps = np.concatenate(parts)
    return Check(len(gaps), float((gaps <= TOLERANCE).mean()), float(gaps.max()))
