"""Reads a table of true boxes: one row for each thing in each image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lgnet.base.errors import ImageError, LGNetError
from lgnet.base.spreadsheets import below, readings, top_rows
from lgnet.datasets.image_names import ImageFolder

_CORNERS = ("x0", "y0", "x1", "y1")
_ALIASES = {"garment": "attribute", "label": "attribute", "file": "image", "filename": "image"} | dict(
    zip(("xmin", "ymin", "xmax", "ymax"), _CORNERS, strict=True)
)
_NEEDED = ("image", "attribute", *_CORNERS)


@dataclass(frozen=True)
class TrueBox:
    origin: str  # its file and row
    image: Path
    attribute: str
    split: str  # in folded case; empty where the table has none
    corners: tuple[float, ...]  # in pixels


def read_true_boxes(file: Path, root: Path) -> list[TrueBox]:
    folder, boxes = ImageFolder(root), []
    for number, cells in _rows(file):
        origin = f"{file} row {number}"
        try:
            image = root / folder.resolve(cells["image"])
            x0, y0, x1, y1 = corners = tuple(float(cells[key].replace(",", ".")) for key in _CORNERS)
            if not math.isfinite(sum(corners)):
                raise ValueError
        except ImageError as error:
            raise LGNetError(f"{origin}: {cells['image']}: {error}") from None
        except ValueError:
            raise LGNetError(f"{origin}: x0, y0, x1 and y1 must be numbers.") from None
        if x1 <= x0 or y1 <= y0:
            raise LGNetError(f"{origin}: the box has no area. x1 and y1 are its far corner, not its size.")
        if not cells["attribute"]:
            raise LGNetError(f"{origin} names no attribute.")
        boxes.append(TrueBox(origin, image, cells["attribute"], cells.get("split", "").casefold(), corners))
    if not boxes:
        raise LGNetError(f"{file} holds no boxes.")
    if all(max(box.corners) <= 1 for box in boxes):
        raise LGNetError(f"The boxes in {file} look like shares of the image. Give them in pixels.")
    return boxes


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for _, read in readings(file):
        for start, header in top_rows(read()):
            keys = [_ALIASES.get(name.casefold(), name.casefold()) for name in header]
            if not set(keys) >= set(_NEEDED):
                continue
            if twice := [key for key in (*_NEEDED, "split") if keys.count(key) > 1]:
                raise LGNetError(f"{file} has several columns for '{twice[0]}'.")
            for number, row in below(header, (row for row in read() if row[0] > start)):
                if any(row[len(header) :]):
                    raise LGNetError(f"{file} row {number} has more cells than the header.")
                yield number, dict(zip(keys, row, strict=False))
            return
    raise LGNetError(f"{file} has no header with the columns {', '.join(_NEEDED)}.")
