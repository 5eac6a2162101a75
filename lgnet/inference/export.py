"""Exports a model as one ONNX file, and checks the file against PyTorch before keeping it."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.threads import batched
from lgnet.base.user_output import output_file
from lgnet.evaluation.metrics import decide
from lgnet.inference.runtimes import BLANK_CHECKSUM, Arrays, OnnxRuntime, with_checksum
from lgnet.modeling.devices import exact_inference
from lgnet.modeling.model_file import load_model
from lgnet.modeling.network import LGNet, Outputs
from lgnet.store.card import METADATA_KEY, ModelCard, read_model_header
from lgnet.store.seen import Seen
from lgnet.vision.edgeboxes import Proposer, grid_boxes, model_proposer
from lgnet.vision.images import decode, read_bytes, resize

TOLERANCE, AGREEMENT = 1e-3, 0.999
_DRAWN_IMAGES = 64


@dataclass(frozen=True)
class GridCost:
    """What fixed boxes change against the model as it was trained."""

    largest_gap: float
    changed: float  # the share of decisions


@dataclass(frozen=True)
class Check:
    images: int
    agreement: float  # the share of probabilities within TOLERANCE
    largest_gap: float
    grid: GridCost | None


class _Graph(nn.Module):
    def __init__(self, model: LGNet, fixed: Tensor | None) -> None:
        super().__init__()
        self.model = model
        self.fixed = fixed

    def forward(
        self, image: Tensor, proposals: Tensor | None = None, local_image: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        if self.fixed is not None:
            proposals = self.fixed.expand(image.shape[0], -1, -1)
        outputs = self.model(image, proposals, local_image)
        return *(getattr(outputs, name) for name in self.model.card.outputs), _unhidden(self.model, outputs)


def _unhidden(model: LGNet, outputs: Outputs) -> Tensor:
    """The probabilities as if all were visible. Drawn images show no person, and zeros prove nothing."""
    return model.fusion(outputs.global_logits, outputs.local_logits)


def export_model(
    source: Path,
    output: Path,
    fixed_boxes: bool = False,
    images: Sequence[str] = (),
    forest: Path | None = None,
) -> Check:
    """With `fixed_boxes`, a grid inside the graph stands in for the proposals. `images` serve the check."""
    model, header = load_model(source), read_model_header(source)
    card, fixed, proposer = model.card, None, None
    if card.proposals and fixed_boxes and card.proposals.source != "grid":
        try:
            proposer = model_proposer(card.proposals, forest)
        except LGNetError as error:
            note(f"Cannot measure what the grid changes. {error}")
    if card.proposals and (fixed_boxes or card.proposals.source == "grid"):
        fixed = torch.from_numpy(grid_boxes(card.proposals.count))
        card = replace(card, proposals=None)
    graph = _Graph(model, fixed).eval()
    proto = _trace(graph, next(_samples(card, (), None)))

    details = {
        "card": asdict(card),
        "version": header.details["version"],
        "fixed_boxes": fixed is not None,
        "seen": Seen.of(header).plain(),
        "checksum": BLANK_CHECKSUM,
    }
    values = {"attributes": card.attributes, "thresholds": card.cutoffs, "groups": card.groups}
    metadata = {key: json.dumps(value) for key, value in values.items()}
    onnx.helper.set_model_props(proto, metadata | {METADATA_KEY: replace(header, details=details).dumps()})
    with output_file(output) as target, tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, output.name)
        trial.write_bytes(with_checksum(proto.SerializeToString()))
        check = _compare(graph, OnnxRuntime(trial, "cpu"), _samples(card, images, proposer), bool(proposer))
        if not check.agreement >= AGREEMENT:
            raise LGNetError(
                f"The export was not kept: only {check.agreement:.2%} of its probabilities are within "
                f"{TOLERANCE} of PyTorch's."
            )
        del proto.graph.output[-1]  # only the check needs it
        target.write_bytes(with_checksum(proto.SerializeToString()))
    return check


def is_export(path: Path) -> bool:
    """It looks at the bytes alone, so that a damaged export can be replaced too."""
    content = path.read_bytes()
    return b'"fixed_boxes": ' in content and b'{"format_version": ' in content


def _trace(graph: _Graph, example: Arrays) -> onnx.ModelProto:
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                kwargs={name: torch.from_numpy(array) for name, array in example.items()},
                input_names=list(example),
                output_names=[*graph.model.card.outputs, "unhidden"],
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


def _samples(card: ModelCard, images: Sequence[str], proposer: Proposer | None) -> Iterator[Arrays]:
    """Batches of the given images, or of smooth noise, with random proposals of which some are padding.

    A `proposer` gives the real ones in their place.
    """
    random = np.random.default_rng(0)

    def sample(number: int) -> Arrays:
        if images:
            pixels = decode(read_bytes(Path(images[number])))
        else:
            coarse = random.integers(256, size=(*random.integers(2, 24, size=2), 3), dtype=np.uint8)
            pixels = cv2.resize(coarse, (64, 160), interpolation=cv2.INTER_CUBIC)
        inputs = {"image": resize(pixels, card.canvases["image"])}
        if proposer:
            inputs["proposals"] = proposer(pixels)[0]
        elif card.proposals:
            count = card.proposals.count
            boxes = np.sort(random.random((count, 2, 2), np.float32), axis=1).reshape(count, 4)
            boxes[number % 8 * count // 7 :] = 0
            inputs["proposals"] = boxes
        return inputs | {name: resize(pixels, size) for name, size in card.canvases.items()}

    for batch in batched(map(sample, range(len(images) or _DRAWN_IMAGES)), 7):  # 64 ends in a batch of one
        yield {name: np.stack([inputs[name] for inputs in batch]) for name in batch[0]}


def _compare(graph: _Graph, runtime: OnnxRuntime, samples: Iterator[Arrays], grid: bool) -> Check:
    """With `grid`, the samples hold the proposals that the export does without."""
    parts = []
    for inputs in samples:
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        with exact_inference(torch.device("cpu")):
            shown, *_, expected = (output.numpy() for output in graph(**tensors))
            original = _unhidden(graph.model, graph.model(**tensors)).numpy() if grid else expected
        ours = runtime({name: array for name, array in inputs.items() if not (grid and name == "proposals")})
        gaps = np.maximum(abs(ours["probabilities"] - shown), abs(ours["unhidden"] - expected))
        parts.append([ours["unhidden"], original, gaps])
    found, original, gaps = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    card = graph.model.card
    changed = decide(found, card.cutoffs, card.groups) != decide(original, card.cutoffs, card.groups)
    cost = GridCost(float(np.abs(found - original).max()), float(changed.mean())) if grid else None
    return Check(len(gaps), float((gaps <= TOLERANCE).mean()), float(gaps.max()), cost)
