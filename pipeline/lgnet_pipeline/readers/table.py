"""A user's own table: an image column, optional split and person columns, and one column per attribute."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lgnet.errors import LGNetError, suggestion
from lgnet.settings import Dataset
from lgnet.sheets import find_header
from lgnet_pipeline.annotations import Annotations
from lgnet_pipeline.attributes import matches
from lgnet_pipeline.folders import folded
from lgnet_pipeline.readers.columns import parse_coding, person_id, read_column, token

# Header names without case, spaces or punctuation, the likeliest first.
_IMAGE = (
    "image",
    "imagepath",
    "imagename",
    "imagefile",
    "filename",
    "filepath",
    "file",
    "path",
    "img",
    "images",
)
_SPLIT = ("split", "subset", "partition", "set")
_PERSON = ("person", "personid", "pid", "identity", "track", "trackid")
_SPLIT_NAMES = {
    "train": 0,
    "training": 0,
    "val": 1,
    "valid": 1,
    "validation": 1,
    "dev": 1,
    "test": 2,
    "testing": 2,
}


@dataclass
class Table:
    file: Path
    header: list[str]
    rows: list[list[str]]  # at least as long as the header
    origins: list[str]


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    return annotate(read_table(file, settings), settings)


def read_table(file: Path, settings: Dataset) -> Table:
    """The rows below the header, which is the first row with an image column and something beside it."""

    def is_header(row: list[str]) -> bool:
        return sum(map(bool, row)) > 1 and _find(row, _image_names(settings)) is not None

    tables = {}
    for sheet, header, rows in find_header(file, is_header, settings.encoding):
        if not (sheet and settings.sheet) or folded(sheet) == folded(settings.sheet):
            table = tables[sheet] = Table(file, [" ".join(name.split()) for name in header], [], [])
            for number, row in rows:
                table.rows.append(row)
                table.origins.append(f"{file.name} row {number}")
    if len(tables) > 1:
        raise LGNetError(
            f"{file} has labels in sheets {' and '.join(tables)}. Choose with the dataset's `sheet`."
        )
    if not tables:
        where = f"sheet '{settings.sheet}' of {file}" if settings.sheet else file
        raise LGNetError(
            f"Found no header in {where}: a row with a column named '{settings.image_column or 'image'}' and "
            "one column per attribute. If that column has another name, give the dataset's `image_column`."
        )
    return next(iter(tables.values()))


def annotate(table: Table, settings: Dataset) -> Annotations:
    header, rows = table.header, table.rows
    if not rows:
        raise LGNetError(f"{table.file} has a header but no rows.")
    for name in (*settings.ignore, *settings.categorical):
        if not any(matches(column, name) for column in header):
            raise LGNetError(f"{table.file} has no column '{name}'. {suggestion(name, filter(None, header))}")
    usable = ["" if any(matches(name, pattern) for pattern in settings.ignore) else name for name in header]
    image, split, person = (_find(usable, names) for names in (_image_names(settings), _SPLIT, _PERSON))
    if image is None:
        raise LGNetError(f"`ignore` lists the image column of {table.file}.")

    def cells(column: int) -> list[str]:
        return [row[column] for row in rows]

    annotations = Annotations(cells(image), table.origins, [], np.empty(0))
    annotations.problems = [
        (number, f"{len(row)} cells under a header of {len(header)}")
        for number, row in enumerate(rows)
        if any(row[len(header) :])
    ]
    if person is not None:
        annotations.people = [person_id(cell) for cell in cells(person)]
    if split is not None and settings.split == "given" and any(cells(split)):
        names = [token(cell) for cell in cells(split)]
        annotations.splits = np.array([_SPLIT_NAMES.get(name, 0) for name in names])
        annotations.problems += [
            (number, f"the split is {name!r}, not train, val or test")
            for number, name in enumerate(names)
            if name not in _SPLIT_NAMES
        ]

    coding, labels, errors = parse_coding(settings.coding), [], []
    wanted = [pattern.partition("=")[0] for pattern in settings.attributes] or ["*"]
    for number, name in enumerate(header):
        if number in (image, split, person) or (name and not usable[number]):
            continue
        if not name or name.startswith("Unnamed: "):
            # Row numbers, as pandas and R write them, may come before the images.
            if number > image and any(cells(number)):
                errors.append(f"Column {number + 1} has values but no name.")
        elif any(matches(name.partition("=")[0], pattern) for pattern in wanted):
            try:
                categorical = any(matches(name, pattern) for pattern in settings.categorical)
                column = read_column(name, cells(number), coding, categorical)
            except LGNetError as error:
                errors.append(str(error))
                continue
            annotations.attributes += column.attributes
            annotations.groups.append(column.attributes)
            annotations.problems += column.problems
            labels.append(column.labels)
    if errors:
        raise LGNetError("\n  ".join([f"{table.file} cannot be read as it is:", *errors]))
    if not labels:
        hint = suggestion(wanted[0], filter(None, header)) if settings.attributes else ""
        raise LGNetError(f"{table.file} has no attribute column to use. {hint}".strip())
    annotations.labels = np.hstack(labels)
    return annotations


def _image_names(settings: Dataset) -> tuple[str, ...]:
    return (_key(settings.image_column),) if settings.image_column else _IMAGE


def _find(header: list[str], names: tuple[str, ...]) -> int | None:
    keys = [_key(name) for name in header]
    return next((keys.index(name) for name in names if name in keys), None)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))
