"""Finds a table's header and its image column, and reads the rows below."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lgnet.base.errors import LGNetError
from lgnet.base.filetypes import IMAGE_SUFFIXES
from lgnet.base.spreadsheets import SEPARATORS, Row, Rows, below, readings, top_rows
from lgnet.config.settings import Dataset
from lgnet.datasets.image_names import folded
from lgnet.datasets.tables import roles
from lgnet.datasets.tables.cells import MEANINGS, is_number, token


@dataclass
class Table:
    file: Path
    header: list[str]
    image: int  # the column with the file names
    rows: list[list[str]]  # at least as long as the header
    origins: list[str]
    headerless: bool = False
    titles: list[list[str]] = field(default_factory=list)  # the rows above the header
    separator: str = ","


class _Layout(NamedTuple):
    merit: tuple[int, int]  # of the separators, the one with the highest is right
    header: list[str] | None
    image: int
    above: int  # the number of the last line that is not data
    height: int = 1  # the header's rows


def read_table(file: Path, settings: Dataset, name: str) -> Table:
    """`name` is what messages call the file."""
    layouts: dict[str, tuple[_Layout, Callable[[], Rows], int]] = {}
    for way, (sheet, read) in enumerate(readings(file, settings.encoding)):
        if not (sheet and settings.sheet) or folded(sheet) == folded(settings.sheet):
            top = top_rows(read())
            layout = _by_name(top, settings) or _by_content(top, settings)
            if layout and (sheet not in layouts or layout.merit > layouts[sheet][0].merit):
                layouts[sheet] = layout, read, way
    best = max((layout.merit[0] for layout, *_ in layouts.values()), default=0)
    sheets = [sheet for sheet, (layout, *_) in layouts.items() if layout.merit[0] == best]
    if len(sheets) > 1:
        raise LGNetError(
            f"{file} has labels in sheets {' and '.join(sheets)}. Choose with the dataset's `sheet`."
        )
    if not sheets:
        where = f"sheet '{settings.sheet}' of {file}" if settings.sheet else file
        raise LGNetError(
            f"Found no header in {where}: a row with a column named '{settings.image_column or 'image'}' and "
            "one column per attribute. If that column has another name, give the dataset's `image_column`."
        )
    layout, read, way = layouts[sheets[0]]
    header = layout.header or _given_names(file, layout, settings)
    names = [" ".join(cell.removeprefix("# ").split()) for cell in header]  # NumPy starts a header with "# "
    table = Table(file, names, layout.image, [], [], not layout.header)
    above = [row for number, row in top_rows(read()) if number <= layout.above]
    table.titles = above[: -layout.height]
    table.separator = "," if sheets[0] else SEPARATORS[way]
    for number, row in below(header, (row for row in read() if row[0] > layout.above)):
        table.rows.append(row)
        table.origins.append(f"{name} row {number}")
    return table


def _by_name(top: list[Row], settings: Dataset) -> _Layout | None:
    """The header is the first row with a column named like `image`, and something beside it."""
    names = (roles.key(settings.image_column),) if settings.image_column else roles.IMAGE
    for position, (number, row) in enumerate(top):
        image = roles.find(row, names)
        if image is not None and sum(map(bool, row)) > 1:
            if position + 1 < len(top) and _continues(row, top[position + 1][1], image):
                return _Layout((2, 0), _merged(row, top[position + 1][1]), image, top[position + 1][0], 2)
            return _Layout((2, 0), row, image, number)
    return None


def _by_content(top: list[Row], settings: Dataset) -> _Layout | None:
    """The data starts at the first file name, and the header, if there is one, stands right above it."""
    for position, (number, row) in enumerate([] if settings.image_column else top):
        files = [os.path.splitext(cell)[1].lower() in IMAGE_SUFFIXES for cell in row]
        if any(files):
            image, width = files.index(True), max(_width(row) for _, row in top[position:])
            header = top[position - 1][1] if position and not settings.names else []
            if image == 0 and _width(header) == width - 1:  # as UPAR and R write it
                header = ["image", *header]
            is_header = 2 * sum(map(bool, header)) > width and all(map(_is_name, header))
            return _Layout((1, width), header if is_header else None, image, number - 1)
    return None


def _given_names(file: Path, layout: _Layout, settings: Dataset) -> list[str]:
    names, count = list(settings.names), layout.merit[1] - 1
    if len(names) == count + 1:
        return names
    if len(names) == count:
        return [*names[: layout.image], "image", *names[layout.image :]]
    example = ", ".join(f"name{number + 1}" for number in range(count))
    raise LGNetError(
        f"Found no header in {file}. Add one, or name the {count} columns beside the image with `names`, "
        f"under the dataset in params.yaml:\n  names: [{example}]"
    )


def _continues(upper: list[str], lower: list[str], image: int) -> bool:
    """Whether a row is the lower half of a header with merged cells."""
    fills_a_gap = any(cell and not "".join(upper[column : column + 1]) for column, cell in enumerate(lower))
    return fills_a_gap and not "".join(lower[image : image + 1]) and all(map(_is_name, lower))


def _merged(upper: list[str], lower: list[str]) -> list[str]:
    """The lower names win. One that stands twice takes the name above it too, as in `Top colour`."""
    names, heading = [], ""
    for column in range(max(len(upper), len(lower))):
        high, low = ("".join(row[column : column + 1]) for row in (upper, lower))
        heading = high or heading
        names.append(f"{heading} {low}" if low and lower.count(low) > 1 else low or high)
    return names


def _is_name(cell: str) -> bool:
    return not cell or not (token(cell) in MEANINGS or is_number(token(cell)))


def _width(row: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(row) if cell), default=0)
