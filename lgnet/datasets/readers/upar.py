"""One table per split, each laid out like a user's own. UPAR and Roboflow's exports come this way."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations, with_prefix
from lgnet.datasets.readers.split_files import family, located, path_below
from lgnet.datasets.readers.table import annotate
from lgnet.datasets.tables.header import Table, read_table
from lgnet.store.index import SPLITS


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    whole: Table | None = None
    images, splits, readings = [], [], []
    for split, path in family(root, file) or [(0, file)]:
        name = path_below(root, path)
        table = read_table(path, settings, name)
        if whole and not any(any(row[: table.image] + row[table.image + 1 :]) for row in table.rows):
            readings.append(f"File {name}: left out, as it holds no labels")
            continue
        whole = whole or replace(table, rows=[], origins=[])
        if sorted(table.header) != sorted(whole.header):
            raise LGNetError(
                f"{path} has other columns than {whole.file}. Make them the same, or read one file alone "
                "with the dataset's `format: table` and `file`."
            )
        if table.header != whole.header:
            order = [table.header.index(column) for column in whole.header]
            table.rows = [[row[i] for i in order] + row[len(order) :] for row in table.rows]
        whole.rows += table.rows
        whole.origins += table.origins
        images += located([row[whole.image] for row in table.rows], root, path)
        splits += [split] * len(table.rows)
        readings.append(f"File {name}: the {SPLITS[split]} split")
    assert whole
    annotations = annotate(whole, settings)
    annotations.images, annotations.readings = images, readings + annotations.readings
    if annotations.splits is None:
        annotations.splits = np.array(splits)
    annotations.groups.append(with_prefix(annotations.attributes, "Age-"))
    return annotations
