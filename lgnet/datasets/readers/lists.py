"""Label lists without names: PaddleClas's and ALM's text files, and MSP60K's JSON."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.spreadsheets import read_text
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.readers.split_files import family, located
from lgnet.datasets.tables.cells import SPLIT_WORDS, parse_coding, token
from lgnet.datasets.tables.questions import Unclear, ask, meaning
from lgnet.store.index import SPLITS, UNKNOWN

_VALUES = {"0": 0, "1": 1, "-1": UNKNOWN, "": UNKNOWN}
_LINE = re.compile(r"(.*?\.[A-Za-z]\w*|\S+)\s+([-\d,].*)")


class _Row(NamedTuple):
    image: str
    origin: str
    split: int
    values: list[str]


def is_list(file: Path) -> bool:
    """Whether a text file starts with a path, white space and a label, and not with a header."""
    with file.open(errors="replace") as lines:
        first = next(filter(None, map(str.strip, lines)), "")
    return bool(re.fullmatch(r"[^,;]+\.[A-Za-z]\w*\s+-?\d[-\d,\s]*", first))


def read_lines(root: Path, file: Path, settings: Dataset) -> Annotations:
    """Each line has a path, and then labels with commas or spaces between them."""
    rows, files = [], family(root, file) or [(0, file)]
    for split, path in files:
        found = []
        for number, line in enumerate(map(str.strip, read_text(path, settings.encoding).splitlines()), 1):
            if line:
                image, labels = parts.groups() if (parts := _LINE.fullmatch(line)) else (line, "")
                values = re.split(r"\s*,\s*|\s+", labels) if labels else []
                found.append(_Row(image, f"{path.name} row {number}", split, values))
        images = located([row.image for row in found], root, path)
        rows += [row._replace(image=image) for row, image in zip(found, images, strict=True)]
    annotations = _annotate(rows, file, settings)
    annotations.readings[:0] = [f"File {path.name}: the {SPLITS[split]} split" for split, path in files]
    return annotations


def read_splits(parts: object, file: Path, settings: Dataset) -> Annotations:
    """`{"train": {"a.jpg": [0, 1, ...]}, "val": ..., "test": ...}`"""
    if not isinstance(parts, dict) or not all(
        token(name) in SPLIT_WORDS and isinstance(part, dict) for name, part in parts.items()
    ):
        raise ValueError("it must have train, val and test, each with a list of labels for every image")
    rows = [
        _Row(image, f"{file.name} {name}", SPLIT_WORDS[token(name)], [*map(str, values)])
        for name, part in parts.items()
        for image, values in part.items()
    ]
    return _annotate(rows, file, settings)


def _annotate(rows: list[_Row], file: Path, settings: Dataset) -> Annotations:
    if not rows:
        raise LGNetError(f"{file} lists no images.")
    images, origins, splits, cells = map(list, zip(*rows, strict=True))
    width = Counter(map(len, cells)).most_common(1)[0][0]
    attributes = list(settings.names) or [f"attribute_{column}" for column in range(width)]
    if not width or len(attributes) != width:
        raise LGNetError(
            f"`names` lists {len(settings.names)} attributes, but {file} has {width} labels a row."
        )

    labels, problems = np.full((len(cells), width), UNKNOWN, np.int8), []
    for row, values in enumerate(cells):
        if len(values) != width:
            problems.append((row, f"{len(values)} labels where other rows have {width}"))
        elif bad := set(values) - set(_VALUES):
            problems.append((row, f"label {min(bad)!r} is not 0, 1 or -1"))
        else:
            labels[row] = [_VALUES[value] for value in values]
    minus = UNKNOWN
    if (labels == UNKNOWN).any() and not (labels == 0).any():
        coding = parse_coding(settings.coding)
        if "-1" not in coding:
            question = Unclear("holds 1 and -1, but never 0", meaning("-1=no"), meaning("-1=unknown"))
            question.answers = question.answers[:2]  # a list has no column to ignore
            raise ask(file, {attributes[0]: question}, settings)
        labels[labels == UNKNOWN] = minus = coding["-1"]
    reading = f"Columns 1 to {width}: yes (1), no (0) or {'no' if minus == 0 else 'unknown'} (-1)"
    if not settings.names:
        reading += ". The file does not name them; the dataset's `names` can."
    return Annotations(
        images, origins, attributes, labels, np.array(splits), problems=problems, readings=[reading]
    )
