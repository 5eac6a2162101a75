"""UPAR: one CSV per split, each laid out like a user's own table."""

from pathlib import Path

import numpy as np

from lgnet.errors import LGNetError
from lgnet.index import SPLITS
from lgnet.settings import Dataset
from lgnet_pipeline.annotations import Annotations, with_prefix
from lgnet_pipeline.folders import child
from lgnet_pipeline.readers.table import Table, annotate, read_table


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    paths = [file, *(child(file.parent, f"{split}.csv") for split in SPLITS[1:])]
    tables = {split: read_table(path, settings) for split, path in enumerate(paths) if path}
    header = tables[0].header
    rows, origins, splits = [], [], []
    for split, table in tables.items():
        if sorted(table.header) != sorted(header):
            raise LGNetError(f"{paths[split]} has other columns than {file}.")
        order = [table.header.index(name) for name in header] if table.header != header else None
        rows += [[row[i] for i in order] + row[len(order) :] for row in table.rows] if order else table.rows
        origins += table.origins
        splits += [split] * len(table.rows)
    annotations = annotate(Table(file, header, rows, origins), settings)
    annotations.splits = np.array(splits)
    annotations.groups.append(with_prefix(annotations.attributes, "Age-"))
    return annotations
