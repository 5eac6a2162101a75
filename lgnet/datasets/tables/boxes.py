"""Columns that give each row's person box within its image."""

import math
from collections.abc import Sequence

from lgnet.base.errors import LGNetError
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.tables import roles
from lgnet.datasets.tables.cells import is_number
from lgnet.datasets.tables.columns import Column, Reading
from lgnet.vision.crops import crop_name, rounded_out

_CORNERS = ("xtl ytl xbr ybr", "xmin ymin xmax ymax", "x0 y0 x1 y1", "x1 y1 x2 y2", "left top right bottom")
_SIZES = [f"{start} {size}" for start in ("x y", "left top", "xmin ymin") for size in ("w h", "width height")]


def read_boxes(columns: dict[int, Column], annotations: Annotations) -> dict[int, Reading]:
    """Adds each box to its image's name. A row with four empty cells stands for the whole image."""
    keys = {
        roles.key(column.name).removeprefix("bbox").removeprefix("box").removeprefix("bb"): number
        for number, column in columns.items()
        if 2 * sum(count for value, count in column.known.items() if is_number(value))
        > sum(column.known.values())
    }
    form = next((form for form in (*_CORNERS, *_SIZES) if keys.keys() >= set(form.split())), None)
    own = [keys[key] for key in form.split()] if form else []
    if not any(columns[number].others for number in own):  # left, top and so on may be yes or no
        return {}
    names, largest = ", ".join(columns[number].name for number in own), 0.0
    for row, cells in enumerate(zip(*(columns[number].cells for number in own), strict=True)):
        try:
            if any(cells):
                box = [float(cell.replace(",", ".")) for cell in cells]
                largest = max(largest, *box)
                annotations.images[row] = with_box(annotations.images[row], box, sized=form in _SIZES)
        except ValueError:
            annotations.problems.append((row, f"{names} are {', '.join(cells)}, which is no box"))
    if largest <= 1.01:
        raise LGNetError(f"The boxes in {names} look like shares of the image. Give them in pixels.")
    meaning = "its top left corner and size" if form in _SIZES else "its corners"
    readings = dict.fromkeys(own, Reading(f"the person's box, by {meaning} in pixels"))
    if form in _CORNERS and {"width", "height"} <= keys.keys():
        readings |= {
            keys[key]: Reading("left out, as the corners give the box") for key in ("width", "height")
        }
    return readings


def with_box(image: str, box: Sequence[float], sized: bool = False) -> str:
    """Raises ValueError for a box without area."""
    x0, y0, x1, y1 = map(float, box)
    x1, y1 = (x0 + x1, y0 + y1) if sized else (x1, y1)
    if not (x0 < x1 and y0 < y1 and math.isfinite(x0 + y0 + x1 + y1)):
        raise ValueError("the box has no area")
    return crop_name(image, rounded_out([round(value, 3) for value in (x0, y0, x1, y1)]))
