"""Simple pedestrians drawn in code, with each attribute at a known place. They prove wiring, not accuracy."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from lgnet.datasets.annotations import Annotations, numbered

SIZES = (640, 120, 240)  # train, val, test
WIDTH, HEIGHT = 64, 128
ATTRIBUTES = ["Hat", "Backpack", "HandBag", "Logo", "ShortSleeve", "Boots"]

Box = tuple[int, int, int, int]  # half-open pixels


def draw(number: int) -> tuple[Image.Image, dict[str, Box]]:
    """One pedestrian, and the box of each attribute that it has. Every box is at least 16 px across."""
    random = np.random.default_rng(number)

    def between(low: int, high: int) -> int:
        return int(random.integers(low, high + 1))

    def colour(*base: int, spread: int = 20) -> tuple[int, ...]:
        return tuple(min(255, max(0, value + between(-spread, spread))) for value in base)

    image = Image.new("RGB", (WIDTH, HEIGHT), colour(*[between(150, 200)] * 3, spread=10))
    pen = ImageDraw.Draw(image)

    def fill(box: Box, paint: tuple[int, ...], radius: int = 0) -> Box:
        pen.rounded_rectangle((box[0], box[1], box[2] - 1, box[3] - 1), radius, paint)
        return box

    has = dict(zip(ATTRIBUTES, random.random(len(ATTRIBUTES)) < 0.4, strict=True))
    x, top, side = between(20, 44), between(0, 22), int(random.choice([-1, 1]))
    shoulders, hips = top + 26, top + 64
    feet = min(HEIGHT, hips + between(38, 56))
    shirt, trousers = colour(*[between(60, 120)] * 3), colour(50, 50, 80)
    fill((x - 10, hips, x - 1, feet), trousers)
    fill((x + 1, hips, x + 10, feet), trousers)
    fill((x - 18, shoulders, x + 18, hips), shirt, 5)
    fill((x - 7, top + 10, x + 7, shoulders), colour(120, 85, 60), 6)

    def at(centre: int, y: int, width: int, height: int) -> Box:
        left = min(max(centre - width // 2, 0), WIDTH - width)
        return left, y, left + width, y + height

    places = {
        "ShortSleeve": (
            at(x - 14 * side, shoulders + between(12, 18), 16, 22),
            colour(240, 185, 150, spread=8),
            6,
        ),
        "Backpack": (at(x + 18 * side, shoulders + between(-4, 8), 20, 28), colour(30, 90, 220), 5),
        "Logo": (at(x - 2 * side, shoulders + between(0, 2), 16, 16), colour(240, 225, 40), 8),
        "Hat": (at(x, top, 24, 17), colour(215, 35, 35), 5),
        "HandBag": (at(x + between(-22, 22), hips + between(0, 4), 20, 18), colour(35, 175, 70), 2),
        "Boots": (at(x, feet - 16, 26, 16), colour(170, 50, 190), 3),
    }
    boxes = {name: fill(*place) for name, place in places.items() if has[name]}
    noisy = np.asarray(image) + random.normal(0, 4, (HEIGHT, WIDTH, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), boxes


def draw_dataset(folder: Path) -> Annotations:
    """Draws the images into `folder`, where they also serve for trying out `lgnet predict`."""
    folder.mkdir(parents=True, exist_ok=True)
    names, labels = [], []
    for number in range(sum(SIZES)):
        image, boxes = draw(number)
        names.append(f"{number:04d}.png")
        image.save(folder / names[-1], compress_level=1)
        labels.append([name in boxes for name in ATTRIBUTES])
    splits = np.repeat(range(len(SIZES)), SIZES)
    return Annotations(names, numbered("demo", len(names)), ATTRIBUTES, np.array(labels, np.int8), splits)
