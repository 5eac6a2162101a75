"""Finds near-duplicates and draws splits among many images, to show how the cost grows.

Each image is a blend of three real crops. One in ten has a twin, from the same crops cut two pixels in.
"""

import resource
import time
from pathlib import Path

import click
import numpy as np

from lgnet.base.console import print_table
from lgnet.config.settings import Dataset
from lgnet.datasets.splits import Pool, draw, shares_to_draw
from lgnet.datasets.twins import SKETCH_BYTES, sketch, twin_groups
from lgnet.store.index import NO_SPLIT
from lgnet.vision.images import decode, resize
from timing import folder_argument, photos


def measure(small: np.ndarray, count: int) -> list[str]:
    random, pairs = np.random.default_rng(0), count // 10
    picks = random.integers(len(small), size=(count - pairs, 3))
    sketches = np.empty((count, SKETCH_BYTES), np.uint8)
    for row in range(count):
        shifted, number = divmod(row, count - pairs)
        sketches[row] = np.frombuffer(sketch(small[picks[number], shifted].mean(0)), np.uint8)
    start = time.perf_counter()
    twins = twin_groups(sketches)
    new = np.full(count, NO_SPLIT)
    pool = Pool(random.integers(2**63, size=count), [""] * count, twins, new, new)
    splits = draw(pool, shares_to_draw(None, Dataset()), Dataset())
    seconds = time.perf_counter() - start
    return [
        f"{count:,}",
        f"{seconds:.1f}",
        f"{(twins[:pairs] == twins[-pairs:]).mean():.1%}",
        f"{np.bincount(twins).max():,}",
        " / ".join(f"{share:.0%}" for share in np.bincount(splits) / count),
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:,.0f}",
    ]


@click.command(help=__doc__)
@folder_argument
@click.option("--images", "sizes", multiple=True, default=[10_000, 100_000, 1_000_000], type=int)
def main(folder: Path, sizes: list[int]) -> None:
    crops = [decode(path.read_bytes()) for path in photos(folder, 2000)]
    small = np.array([[resize(part, (16, 8)) for part in (crop, crop[2:, 2:])] for crop in crops], np.float32)
    header = ["images", "seconds", "twins found", "largest set", "train / val / test", "peak MB"]
    print_table(header, [measure(small, count) for count in sorted(sizes)])
