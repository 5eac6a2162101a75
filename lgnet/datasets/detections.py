"""A file with the person boxes of a clip."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.spreadsheets import readings, top_rows
from lgnet.datasets.tables import roles
from lgnet.datasets.tables.cells import is_number

_MIN_SCORE = 0.5
_COLUMNS = "frame, id, left, top, width, height and score"
_CORNERS = {"x2", "xmax", "xbr", "right"}


class Detections:
    """The MOT format: frame, id, left, top, width, height and score. Frames and pixels count from 1."""

    def __init__(self, file: Path, min_score: float | None = None) -> None:
        table = _read_numbers(file)
        if table[:, 0].min() < 1:
            raise LGNetError(
                f"{file} has a frame {table[:, 0].min():g}. The MOT format counts frames from 1."
            )
        self.last = int(table[:, 0].max())
        lowest = _MIN_SCORE if min_score is None else min_score
        kept = (table[:, 6] >= lowest) | (table[:, 6] == -1).all()  # the format's -1 means that there is none
        if not kept.any():
            raise LGNetError(f"No box in {file} has a score of {lowest:g} or more. Lower --min-score.")
        table = table[kept][np.argsort(table[kept, 0], kind="stable")]
        self._frames, starts = table[:, 0].copy(), table[:, 2:4] - 1
        self._boxes = np.hstack([starts, starts + table[:, 4:6]])

    def __getitem__(self, frame: int) -> np.ndarray:
        start, end = np.searchsorted(self._frames, np.array([frame, frame + 1], self._frames.dtype))
        return self._boxes[start:end]


def _read_numbers(file: Path) -> np.ndarray:
    """(N, 7). Titles and a header may stand above the numbers."""

    def cells(row: list[str]) -> list[str]:
        return [cell.replace(",", ".") for cell in (row if any(row[1:]) else "".join(row).split())[:7]]

    def numbers(line: int, row: list[str]) -> list[float]:
        with suppress(ValueError):
            values = [*map(float, cells(row)), -1][:7]
            if (
                len(values) == 7
                and math.isfinite(sum(values))
                and min(values[4:6]) >= 0
                and not values[0] % 1
            ):
                return values
        raise LGNetError(f"{file} row {line} is not {_COLUMNS}.")

    for _, read in reversed(readings(file)):  # the comma last, as it may be a decimal mark
        top = top_rows(read())
        if start := next((line for line, row in top if sum(map(is_number, cells(row))) >= 4), None):
            if any(roles.key(name) in _CORNERS for line, row in top if line < start for name in cells(row)):
                raise LGNetError(f"{file} gives corners. The MOT format has {_COLUMNS}.")
            rows = (numbers(line, row) for line, row in read() if line >= start and any(row))
            return np.fromiter(rows, np.dtype((np.float32, 7)))
    raise LGNetError(f"{file} holds no boxes in the MOT format: {_COLUMNS}.")
