"""Why a model said what it did, drawn like the paper's figure 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lgnet.base.console import marked
from lgnet.base.errors import LGNetError
from lgnet.evaluation.metrics import decide
from lgnet.inference.predictor import Predictor
from lgnet.inference.runtimes import TorchRuntime
from lgnet.modeling.global_branch import centre_window
from lgnet.vision.contact_sheet import BOX_COLOURS, Line, Tile, draw_sheet

TOP_PROPOSALS = 5


@dataclass(frozen=True)
class Explanation:
    """One attribute of one image. Boxes are shares of the image. The three parts sum to the log-odds."""

    attribute: str
    probability: float
    present: bool
    visible: bool
    weak: bool
    activation: np.ndarray
    window: list[float]  # the box that the activation map covers
    box: np.ndarray
    proposals: np.ndarray | None  # those of highest weight, best first; None without a local branch
    global_part: float
    local_part: float
    offset: float
    attention: tuple[np.ndarray, list[float]] | None = None  # the local branch's cell weights, and their box


def explain(predictor: Predictor, image: Path) -> list[Explanation]:
    if not isinstance(predictor.runtime, TorchRuntime):
        raise LGNetError("An exported model has no activation maps. Explain the .safetensors model.")
    card, prepared = predictor.card, predictor.prepare(image)
    outputs = {name: array[0] for name, array in predictor.run([prepared]).items()}
    fusion = {name: tensor.cpu().numpy() for name, tensor in predictor.runtime.model.fusion.named_buffers()}
    present = decide(outputs["probabilities"][None], card.cutoffs, card.groups)[0]
    visible = outputs["visible"]
    proposals = prepared.inputs.get("proposals")
    affinity = outputs.get("affinity", np.zeros((len(card.attributes), 0)))
    cells: list[tuple[np.ndarray, list[float]] | None] = [None] * len(card.attributes)
    if card.local_branch and "attention" in outputs:
        if card.local_branch.head == "roi":
            affinity = outputs["attention"]
        else:
            cells = [(weights, centre_window(card.local_branch)) for weights in outputs["attention"]]
    best = np.argsort(-affinity, axis=1, kind="stable")[:, :TOP_PROPOSALS]
    return [
        Explanation(
            name,
            float(outputs["probabilities"][column]),
            bool(present[column]),
            bool(visible[column]),
            name in card.weak,
            outputs["maps"][column],
            centre_window(card.global_branch),
            outputs["boxes"][column],
            None if proposals is None else proposals[best[column][affinity[column, best[column]] > 0]],
            float(fusion["global_weight"][column] * outputs["global_logits"][column]),
            float(fusion["local_weight"][column] * outputs["local_logits"][column]),
            float(fusion["bias"][column]),
            cells[column],
        )
        for column, name in enumerate(card.attributes)
    ]


def draw_explanations(
    pixels: np.ndarray, explanations: Sequence[Explanation], output: Path, title: str
) -> None:
    """A tile with each attribute's map and box. A model with a local branch adds one with the proposals."""
    plain, tiles = Tile.of(pixels, ""), []
    for found in explanations:
        word = "present" if found.present else "not present" if found.visible else "not visible"
        verdict = [
            Line(marked(found.attribute, found.weak), "black"),
            Line(f"{found.probability:.2f}, {word}", "#555555"),
        ]
        heat = found.activation, found.window
        tiles.append(replace(plain, lines=verdict, boxes=[(found.box, BOX_COLOURS[0])], heat=heat))
        if found.proposals is not None:
            lines = _parts(found)
            tiles.append(replace(plain, lines=lines, thin_boxes=list(found.proposals), heat=found.attention))
    legend = "map and box"
    if len(tiles) > len(explanations):
        attention = ", and attention" if any(found.attention for found in explanations) else ""
        legend += f"; the top {TOP_PROPOSALS} proposals{attention}; parts of the log-odds"
    draw_sheet(tiles, output, f"{title}: {legend}")


def _parts(found: Explanation) -> list[Line]:
    total = max(abs(found.global_part) + abs(found.local_part), 1e-9)
    branches = {"global": found.global_part, "local": found.local_part}
    texts = [f"{name} {part:+.2f} ({abs(part) / total:.0%})" for name, part in branches.items()]
    return [Line(text, "#555555") for text in (*texts, f"offset {found.offset:+.2f}")]
