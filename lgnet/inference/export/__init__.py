"""Exports a model as one ONNX file, and checks the file against PyTorch before keeping it."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx

from lgnet.base.console import note
from lgnet.base.errors import LGNetError
from lgnet.base.files import json_text
from lgnet.base.user_output import check_output, output_file
from lgnet.inference.export import samples
from lgnet.inference.export.check import Check, compare
from lgnet.inference.export.eight_bits import quantise, trunk
from lgnet.inference.export.graph import Graph, drop_notes, drop_output, trace
from lgnet.inference.runtimes import Arrays, OnnxRuntime, OpenVinoRuntime
from lgnet.inference.runtimes.exported import BLANK_CHECKSUM, with_checksum
from lgnet.modeling.model_file import load_model
from lgnet.store.card import METADATA_KEY, ModelCard, read_model_header
from lgnet.store.provenance import FORMAT_VERSION, Header
from lgnet.store.seen import Seen
from lgnet.store.starter import STARTER, model_path
from lgnet.vision.edgeboxes import Proposer, model_proposer


@dataclass(frozen=True)
class Form:
    fixed_boxes: bool = False  # a grid inside the graph stands in for the proposals
    int8: bool = False
    edge: bool = False  # one float input with its channels first, which implies fixed boxes
    batch: int | None = None  # None leaves it free


def export_model(
    source: Path, output: Path, form: Form = Form(), images: Sequence[str] = (), forest: Path | None = None
) -> Check:
    """`images` serve the check. Without them, 8 bits take the workspace's crops, and the rest drawn ones."""
    check_output(output, "an export from LG-Net", _is_export)
    if form.edge:
        check_output(sidecar(output), "an export's list of attributes", _is_sidecar)
    model, header = load_model(source), read_model_header(source)
    card, graph = model.card, Graph(model, form.fixed_boxes, form.edge)
    differs = bool(
        card.proposals and graph.fixed is not None and (form.edge or card.proposals.source != "grid")
    )
    proposer = _proposer(card, forest) if differs or form.int8 else None
    crops, for_ranges = samples.files(images), list[samples.Crop]()
    if form.int8:
        for_ranges, crops = samples.halves(crops or samples.from_workspace(source, header))

    proto = trace(graph, next(samples.batches(card, samples.drawn(), None)), form.batch)
    if form.int8:
        count = form.batch or 8
        whole = [
            for_ranges[row % len(for_ranges)] for row in range(len(for_ranges) + -len(for_ranges) % count)
        ]
        inputs = map(graph.own_inputs, samples.batches(card, whole, proposer, count))
        proto = quantise(proto, inputs, trunk(proto))
    drop_notes(proto)
    metadata = {key: json.dumps(value) for key, value in _decision_rule(graph.card).items()}
    onnx.helper.set_model_props(proto, metadata | {METADATA_KEY: _header(header, graph, form).dumps()})

    trial = with_checksum(proto.SerializeToString())
    runtimes: list[Callable[[Arrays], Arrays]] = [OnnxRuntime(trial, output, "cpu")]
    if (form.int8 or form.edge) and find_spec(
        "openvino"
    ):  # it has a graph for one image, and one for streams
        openvino = OpenVinoRuntime(trial, output, "cpu")
        runtimes += [openvino, partial(openvino, one_core=True)]
    batches = samples.batches(card, crops or samples.drawn(), proposer)
    check = compare(graph, runtimes, batches, differs and proposer is not None)
    if fault := check.change.fault(form.int8):
        raise LGNetError(f"The export was not kept: {fault}.")
    drop_output(proto, "unhidden")
    with output_file(output) as target:
        target.write_bytes(with_checksum(proto.SerializeToString()))
    if form.edge:
        with output_file(sidecar(output)) as target:
            size = card.canvases[card.largest_canvas]
            content = {"format_version": FORMAT_VERSION, "size": size} | _decision_rule(card)
            target.write_text(json_text(content), encoding="utf-8", errors="backslashreplace")
    return check


def copy_starter(output: Path) -> None:
    check_output(output, "an export from LG-Net", _is_export)
    with output_file(output) as target:
        target.write_bytes(model_path(STARTER, ".onnx").read_bytes())


def sidecar(export: Path) -> Path:
    """Edge runtimes cannot read an ONNX file's metadata, so it stands in this file too."""
    return export.with_suffix(".json")


def _decision_rule(card: ModelCard) -> dict[str, Any]:
    return {
        "attributes": card.attributes,
        "thresholds": card.cutoffs,
        "groups": card.groups,
        "weak": card.weak,
    }


def _header(original: Header, graph: Graph, form: Form) -> Header:
    details = {
        "card": asdict(graph.card),
        "version": original.details["version"],
        **asdict(replace(form, fixed_boxes=graph.fixed is not None)),
        "seen": Seen.of(original).plain(),
        "checksum": BLANK_CHECKSUM,
    }
    return replace(original, details=details)


def _proposer(card: ModelCard, forest: Path | None) -> Proposer | None:
    try:
        return model_proposer(card.proposals, forest) if card.proposals else None
    except LGNetError as error:
        note(f"Cannot measure with the model's own proposals. {error}")
        return None


def _is_export(path: Path) -> bool:
    """It looks at the bytes alone, so that a damaged export can be replaced too."""
    content = path.read_bytes()
    return b'"fixed_boxes": ' in content and b'{"format_version": ' in content


def _is_sidecar(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb'\{\s*"format_version": \d+,\s*"size"', file.read(100)))
