"""What the readers of labelling tools share: from labelled regions to the rows of a table."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lgnet.base.errors import LGNetError, suggestion
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.attributes import matches
from lgnet.datasets.readers.split_files import family, located, path_below
from lgnet.datasets.readers.table import annotate
from lgnet.datasets.tables.boxes import with_box
from lgnet.datasets.tables.cells import SPLIT_WORDS, token
from lgnet.datasets.tables.header import Table
from lgnet.store.index import SPLITS

_PEOPLE = ("person", "persons", "people", "pedestrian", "pedestrians", "human")


@dataclass
class Region:
    """A box, or a whole image."""

    image: str
    origin: str  # where in its file it stands
    values: dict[str, Any] = field(default_factory=dict)  # by attribute. A list holds choices.
    box: Sequence[float] | None = None  # (x0, y0, x1, y1) in pixels
    size: tuple[int, int] | None = None  # the width and height on which the box was drawn
    label: str = ""
    track: str = ""
    split: str = ""


def turned(box: Sequence[float], degrees: float, pivot: Sequence[float]) -> list[float]:
    """The upright box round one that is turned clockwise."""
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(*pivot)
    corners = [(complex(x, y) - centre) * turn + centre for x in box[::2] for y in box[1::2]]
    xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
    return [min(xs), min(ys), max(xs), max(ys)] if degrees else list(box)


def read_regions(
    root: Path, file: Path, settings: Dataset, parse: Callable[[Path], Iterable[Region]]
) -> Annotations:
    """Reads the file, and those of the other splits beside it, by the rules for tables."""
    regions, files = [], family(root, file)
    for split, path in files if len(files) > 1 else [(None, file)]:
        own, name = list(parse(path)), path_below(root, path)
        for region, image in zip(own, located([region.image for region in own], root, path), strict=True):
            region.image, region.origin = image, f"{name} {region.origin}"
            region.track = region.track and f"{name} {region.track}"
            region.split = region.split if split is None else SPLITS[split]
        regions += own
    regions, remarks = _people(regions, file, settings.classes)
    table, problems = _table(regions, file)
    annotations = annotate(table, settings)
    annotations.problems += problems
    annotations.frame_sizes = {row: region.size for row, region in enumerate(regions) if region.size}
    annotations.readings += remarks
    return annotations


def _people(regions: list[Region], file: Path, classes: Sequence[str]) -> tuple[list[Region], list[str]]:
    labels = Counter(region.label for region in regions if region.label)
    if unknown := [name for name in classes if not any(matches(label, name) for label in labels)]:
        raise LGNetError(f"No box in {file} has the label '{unknown[0]}'. {suggestion(unknown[0], labels)}")
    chosen = [label for label in labels if any(matches(label, name) for name in classes or _PEOPLE)]
    if not chosen and len(labels) > 1:
        raise LGNetError(
            f"{file} has boxes with several labels. List those that are people, under the dataset in "
            f"params.yaml:\n  classes: {json.dumps(list(labels), ensure_ascii=False)}"
        )
    chosen = chosen or list(labels)
    people = [region for region in regions if region.label in ("", *chosen)]
    if not people:
        raise LGNetError(f"{file} holds no labelled boxes or images.")
    if any(region.box for region in people):  # then a frame's own tags describe the scene
        people = [region for region in people if region.box]
    if len(chosen) > 1:
        people = [replace(region, values=region.values | {"class": region.label}) for region in people]
    others = [
        f"Left out {count:,} boxes of '{label}'" for label, count in labels.items() if label not in chosen
    ]
    return people, others


def _table(regions: list[Region], file: Path) -> tuple[Table, list[tuple[int, str]]]:
    names = list(dict.fromkeys(name for region in regions for name in region.values))
    several = {
        name for r in regions for name, value in r.values.items() if isinstance(value, list) and value[1:]
    }

    def cell(name: str, value: Any) -> str:
        if name in several:  # the tools store nothing where no choice was ticked
            return json.dumps(value or [], ensure_ascii=False)
        value = next(iter(value), None) if isinstance(value, list) else value
        return "" if value is None else str(value).strip()

    fixed = {"track": [region.track for region in regions]} if any(r.track for r in regions) else {}
    splits = {token(region.split) for region in regions}
    if len(splits) > 1 and splits & SPLIT_WORDS.keys():
        fixed["split"] = [region.split for region in regions]
    rows, problems = [], []
    for row, region in enumerate(regions):
        try:
            image = with_box(region.image, region.box) if region.box else region.image
        except ValueError as error:
            image = region.image
            problems.append((row, str(error)))
        values = [cell(name, region.values.get(name)) for name in names]
        rows.append([image, *(column[row] for column in fixed.values()), *values])
    return Table(file, ["image", *fixed, *names], 0, rows, [region.origin for region in regions]), problems
