"""Where the person boxes of a frame come from: a detector, or a file of detections."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.extras import extras_named
from lgnet.base.spreadsheets import readings, top_rows

Detect = Callable[[np.ndarray], np.ndarray]  # from (H, W, 3) RGB pixels to (N, 4) boxes

DETECTOR = "facebook/detr-resnet-50"
SURE, LISTED = 0.9, 0.5  # the lowest score that counts, of the detector's boxes and of a file's


def load_detector(name: str, device: str, min_score: float | None = None) -> Detect:
    """It is loaded at its first use, as that needs PyTorch."""

    @cache
    def load() -> Detect:
        with extras_named():
            from lgnet.modeling.detector import Detector

            return Detector(name or DETECTOR, device, SURE if min_score is None else min_score)

    return lambda pixels: load()(pixels)


class Detections:
    """The MOT format: frame, id, left, top, width, height and score. Frames and pixels count from 1."""

    def __init__(self, file: Path, min_score: float | None = None) -> None:
        table = _read_numbers(file)
        if len(table) and table[:, 0].min() < 1:
            raise LGNetError(
                f"{file} has a frame {table[:, 0].min():g}. The MOT format counts frames from 1."
            )
        self.last = int(table[:, 0].max(initial=0))
        lowest = LISTED if min_score is None else min_score
        kept = (table[:, 6] >= lowest) | (table[:, 6] == -1).all()  # the format's -1 means that there is none
        if len(table) and not kept.any():
            raise LGNetError(f"No box in {file} has a score of {lowest:g} or more. Lower --min-score.")
        table = table[kept][np.argsort(table[kept, 0], kind="stable")]
        self._frames, starts = table[:, 0].copy(), table[:, 2:4] - 1
        self._boxes = np.hstack([starts, starts + table[:, 4:6]])

    def __getitem__(self, frame: int) -> np.ndarray:
        start, end = np.searchsorted(self._frames, np.array([frame, frame + 1], self._frames.dtype))
        return self._boxes[start:end]


def _read_numbers(file: Path) -> np.ndarray:
    """(N, 7). Titles and a header may stand above the numbers."""

    def numbers(row: list[str]) -> list[float] | None:
        cells = row if any(row[1:]) else row[0].split()
        try:
            values = [float(cell.replace(",", ".")) for cell in cells[:7] if cell]
        except ValueError:
            return None
        return [*values, -1][:7] if len(values) >= 6 and math.isfinite(sum(values)) else None

    def checked(number: int, row: list[str]) -> list[float]:
        values = numbers(row)
        if values is None or min(values[4:6]) < 0 or values[0] % 1:
            raise LGNetError(f"{file} row {number} is not frame, id, left, top, width, height and score.")
        return values

    ways = [read for _, read in readings(file)]
    for read in reversed(ways):  # the comma last, as it may be a decimal mark
        if start := next((number for number, row in top_rows(read()) if numbers(row)), None):
            rows = (checked(number, row) for number, row in read() if number >= start and any(row))
            return np.fromiter(rows, np.dtype((np.float32, 7)))
    if ways and not any(any(row) for _, row in ways[0]()):
        return np.empty((0, 7), np.float32)
    raise LGNetError(f"{file} is not in the MOT format: frame, id, left, top, width, height and score.")
