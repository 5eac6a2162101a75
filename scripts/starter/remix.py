"""Further crops for the student, made from the training crops: one person's top on another's legs."""

import csv
from pathlib import Path

import cv2
import numpy as np

from lgnet.vision.crops import encode
from lgnet.vision.images import decode, read_bytes, resize

_ENOUGH = 5300  # crops in all. A dataset that has as many gets none.
_SIZE = (192, 80)


def write_remixes(crops: Path, folder: Path) -> bool:
    """Returns whether it has written any."""
    with (crops / "labels.csv").open(newline="") as file:
        paths = [crops / row["image"] for row in csv.DictReader(file) if row["split"] == "train"]
    folder.mkdir(exist_ok=True)
    for number in range(_ENOUGH - len(paths)):
        if not (target := folder / f"{number}.jpg").exists():
            random = np.random.default_rng(number)
            head, top, legs = (_varied(paths[row], random) for row in random.integers(len(paths), size=3))
            mixed = _joined(top, legs, random.uniform(0.45, 0.6)) if random.random() < 0.7 else top
            mixed = _joined(head, mixed, random.uniform(0.17, 0.22)) if random.random() < 0.3 else mixed
            target.write_bytes(encode(mixed.round().astype(np.uint8), ".jpg"))
    return len(paths) < _ENOUGH


def _varied(path: Path, random: np.random.Generator) -> np.ndarray:
    """Other colours, so that rare ones occur, and fewer pixels, as other cameras give."""
    pixels = decode(read_bytes(path))
    if random.random() < 0.5:
        hues = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
        hues[..., 0] += np.uint8(random.integers(256))
        pixels = cv2.cvtColor(hues, cv2.COLOR_HSV2RGB_FULL)
    if random.random() < 0.3:
        height = int(random.integers(70, 130))
        pixels = resize(pixels, (height, height * 2 // 5))
    return resize(pixels, _SIZE, mirror=random.random() < 0.5).astype(np.float32)


def _joined(upper: np.ndarray, lower: np.ndarray, seam: float) -> np.ndarray:
    below = ((np.linspace(0, 1, _SIZE[0]) - seam) / 0.05 + 0.5).clip(0, 1)[:, None, None]
    return upper + below * (lower - upper)
