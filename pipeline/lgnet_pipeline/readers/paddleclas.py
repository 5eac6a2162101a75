"""PaddleClas lists: train_list.txt and val_list.txt, with a path and comma-separated labels on each line."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from lgnet.console import note
from lgnet.errors import LGNetError
from lgnet.index import SPLITS, UNKNOWN
from lgnet.settings import Dataset
from lgnet.sheets import read_text
from lgnet_pipeline.annotations import Annotations
from lgnet_pipeline.folders import child

_VALUES = {"0": 0, "1": 1, "-1": UNKNOWN, "": UNKNOWN}


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    images, origins, splits, cells = [], [], [], []
    for split, name in enumerate(SPLITS):
        path = file if name == "train" else child(file.parent, f"{name}_list.txt")
        for number, line in enumerate(read_text(path, settings.encoding).splitlines() if path else [], 1):
            if path and (line := re.sub(r"\s*,\s*", ",", line.strip())):
                image, *values = line.rsplit(None, 1)
                images.append(image)
                origins.append(f"{path.name} row {number}")
                splits.append(split)
                cells.append("".join(values).split(","))
    if not cells:
        raise LGNetError(f"{file} lists no images.")
    width = Counter(map(len, cells)).most_common(1)[0][0]
    attributes = list(settings.names) or [f"attribute_{column}" for column in range(width)]
    if len(attributes) != width:
        raise LGNetError(f"`names` lists {len(attributes)} attributes, but {file} has {width} labels a row.")
    if not settings.names:
        note("PaddleClas lists do not name their columns. Give the dataset's `names` to do so.")

    labels, problems = np.full((len(cells), width), UNKNOWN, np.int8), []
    for row, values in enumerate(cells):
        if len(values) != width:
            problems.append((row, f"{len(values)} labels where other rows have {width}"))
        elif bad := set(values) - set(_VALUES):
            problems.append((row, f"label {min(bad)!r} is not 0, 1 or -1"))
        else:
            labels[row] = [_VALUES[value] for value in values]
    return Annotations(images, origins, attributes, labels, np.array(splits), problems=problems)
