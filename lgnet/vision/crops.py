"""Parts of a frame, and their names: `street.jpg#xywh=20,30,70,190`, as in the W3C's media fragments."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from lgnet.base.errors import ImageError
from lgnet.vision.images import decode, read_bytes

Place = tuple[int, int, int, int]  # x0, y0, x1, y1 in whole pixels

_NAME = re.compile(r"(.*)#xywh=(-?\d+),(-?\d+),(\d+),(\d+)", re.DOTALL)


def rounded_out(box: Sequence[float]) -> Place:
    return math.floor(box[0]), math.floor(box[1]), math.ceil(box[2]), math.ceil(box[3])


def within(box: Sequence[float], pixels: np.ndarray) -> Place | None:
    """The pixels of the frame that the box touches."""
    x0, y0, x1, y1 = rounded_out(box)
    x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, pixels.shape[1]), min(y1, pixels.shape[0])
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def crop_name(frame: str, place: Place | None) -> str:
    if place is None:
        return frame
    x0, y0, x1, y1 = place
    return f"{frame}#xywh={x0},{y0},{x1 - x0},{y1 - y0}"


def split_name(name: str) -> tuple[str, Place | None]:
    """The file, and the place in it if the name has one."""
    if not (parts := _NAME.fullmatch(name)):
        return name, None
    x, y, width, height = map(int, parts.groups()[1:])
    return parts[1], (x, y, x + width, y + height)


def cut(pixels: np.ndarray, place: Place | None) -> np.ndarray:
    """A person may stand partly outside. A box that lies mostly there was drawn on another image."""
    if place is None:
        return pixels
    x0, y0, x1, y1 = within(place, pixels) or (0, 0, 0, 0)
    if 3 * (x1 - x0) * (y1 - y0) <= (place[2] - place[0]) * (place[3] - place[1]):
        raise ImageError(f"the box lies outside the image, which is {pixels.shape[1]} x {pixels.shape[0]}")
    return pixels[y0:y1, x0:x1]


def encode(pixels: np.ndarray, suffix: str) -> bytes:
    """A .png or .jpg file's bytes, from RGB."""
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def open_crops(root: Path, names: Iterable[str]) -> Iterator[Path | np.ndarray]:
    """A whole image's path, or a crop's pixels. Crops of one frame that stand together decode it once."""
    frame = lru_cache(1)(lambda file: decode(read_bytes(root / file)))
    for file, place in map(split_name, names):
        yield cut(frame(file), place) if place else root / file
