"""Scores a model's boxes against true ones, beside a fixed box that ignores the image."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lgnet import __version__
from lgnet.base.console import note, percent, print_table, progress
from lgnet.base.errors import LGNetError, find_name, suggestion
from lgnet.base.threads import batched
from lgnet.datasets.true_boxes import TrueBox, read_true_boxes
from lgnet.evaluation.box_scores import box_scores
from lgnet.inference.predictor import Predictor
from lgnet.inference.results import Prediction
from lgnet.store.provenance import FORMAT_VERSION

_SOURCES = ("model", "fixed")


def score_boxes(
    predictor: Predictor, file: Path, root: Path, split: str | None, pairs: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """The predictor must give all boxes. Of several attributes paired with one name, the likeliest counts.

    A name's fixed box is its median box in the other splits, or in the scored rows if there are no others.
    """
    rows = read_true_boxes(file, root)
    splits, split = sorted({row.split for row in rows} - {""}), (split or "all").casefold()
    if split not in (*splits, "all"):
        raise LGNetError(f"{file} has no split '{split}'. {suggestion(split, [*splits, 'all'])}")
    by_name: dict[str, list[TrueBox]] = defaultdict(list)
    for row in rows:
        by_name[row.attribute.casefold()].append(row)
    candidates = _candidates(predictor.attributes, list(by_name), pairs)

    def is_scored(row: TrueBox) -> bool:
        return split in ("all", row.split) and row.attribute.casefold() in candidates

    if not any(map(is_scored, rows)):
        raise LGNetError(
            f"No box to score in {file} is named like one of the model's attributes. Use --match."
        )
    if lacking := [own[0].attribute for name, own in by_name.items() if name not in candidates]:
        note(f"The model has no {', '.join(lacking)}. Pair names with --match MODEL_NAME:TABLE_NAME.")
    sizes, predictions = _look_at(predictor, rows, {row.image for row in rows if is_scored(row)})

    def true(chosen: list[TrueBox]) -> np.ndarray:
        return np.array([row.corners / sizes[row.image] for row in chosen])

    def found(row: TrueBox) -> np.ndarray:
        options = [predictions[row.image][name] for name in candidates[row.attribute.casefold()]]
        return np.array(max(options, key=lambda option: option.probability).box) / sizes[row.image]

    attributes: list[dict[str, Any]] = []
    for _, own in sorted(by_name.items()):
        if scored := [row for row in own if is_scored(row)]:
            fixed = np.median(true([row for row in own if not is_scored(row)] or scored), axis=0)
            boxes = zip(_SOURCES, (np.array([found(row) for row in scored]), fixed), strict=True)
            scores = {source: box_scores(box, true(scored)) for source, box in boxes}
            attributes.append({"attribute": own[0].attribute, "boxes": len(scored)} | scores)
    mean = {
        source: {key: float(np.mean([row[source][key] for row in attributes])) for key in ("IoU", "pointing")}
        for source in _SOURCES
    }
    protocol = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "dataset": str(file),
        "split": split,
    }
    return protocol | mean | {"attributes": attributes}


def print_box_scores(summary: dict[str, Any]) -> None:
    mean: dict[str, Any] = summary | {
        "attribute": "mean",
        "boxes": sum(row["boxes"] for row in summary["attributes"]),
    }
    rows = [
        [row["attribute"], row["boxes"], *(percent(x) for source in _SOURCES for x in row[source].values())]
        for row in (*summary["attributes"], mean)
    ]
    header = ["attribute", "boxes", "IoU", "pointing", "fixed box: IoU", "pointing"]
    print_table(header, rows, f"{summary['dataset']}, split {summary['split']}")


def _candidates(model: list[str], table: list[str], pairs: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    """The model's attributes for each of the table's folded names that has any."""
    found = {name.casefold(): [name] for name in model if name.casefold() in table}
    for ours, theirs in pairs:
        found.setdefault(table[find_name(theirs, table)], []).append(model[find_name(ours, model)])
    return found


def _look_at(
    predictor: Predictor, rows: list[TrueBox], wanted: set[Path]
) -> tuple[dict[Path, np.ndarray], dict[Path, Prediction]]:
    """Every image's size as (width, height, width, height), and the wanted ones' predictions."""
    images = dict.fromkeys(row.image for row in rows)
    sizes: dict[Path, np.ndarray] = {}
    predictions: dict[Path, Prediction] = {}
    with progress("evaluate", len(images)) as bar:
        for batch in batched(images, 32):
            pixels = {image: predictor.pixels(image) for image in batch}
            sizes |= {image: np.tile(array.shape[1::-1], 2) for image, array in pixels.items()}
            chosen = [image for image in batch if image in wanted]
            predictions |= zip(chosen, predictor.stream(pixels[image] for image in chosen), strict=True)
            bar.update(len(batch))
    for row in rows:
        width, height = sizes[row.image][:2]
        if row.corners[0] >= width or row.corners[1] >= height or min(row.corners[2:]) <= 0:
            raise LGNetError(f"{row.origin}: the box lies outside its image of {width} x {height} pixels.")
    return sizes, predictions
