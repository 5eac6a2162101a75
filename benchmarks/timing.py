"""Side-by-side timing, and data to time on."""

import platform
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageEnhance

from lgnet.base.console import print_table
from lgnet.base.threads import cores
from lgnet.cli.program import module_command
from lgnet.store.stages import PACKAGES, PIPELINE, STAGES, TRAINER

weights_option = click.option("--weights", default="imagenet", help="A file of the fast backbone's weights.")
folder_argument = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


def stage_command(stage: str, *options: str) -> list[str]:
    program = STAGES[stage].program if stage in STAGES else TRAINER if stage == "suspects" else PIPELINE
    return module_command(PACKAGES[program], stage, *options)


def run_stage(workspace: str, stage: str, *options: str) -> None:
    done = subprocess.run(stage_command(stage, *options), cwd=workspace, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)


def race(entries: dict[str, Callable[[], object]], rounds: int, warm_up: bool = True) -> dict[str, float]:
    """Each entry's median seconds. They take turns, so that a busy moment hits them all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in entries}
    for _ in range(rounds + warm_up):
        for name, entry in entries.items():
            start = time.perf_counter()
            entry()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[warm_up:]) for name, values in seconds.items()}


def show(title: str, rates: dict[str, float], baseline: str) -> None:
    rows = [[name, f"{rate:,.2f}", f"{rate / rates[baseline]:.2f}"] for name, rate in rates.items()]
    print_table(["", "images/s", "ratio"], rows, f"{title} ({platform.machine()}, {cores()} cores)")


def photos(folder: Path, count: int) -> list[Path]:
    """The folder's last JPEG files. In PA-100K those are test images, on which nothing was tuned."""
    paths = sorted(folder.rglob("*.jpg"))[-count:]
    if not paths:
        raise SystemExit(f"{folder} holds no .jpg files.")
    return paths


def vary(sources: list[Path], root: Path, count: int, attributes: int = 26) -> None:
    """Writes a dataset of `count` crops of the sources, with random labels. A tenth is for validation."""
    random, originals = np.random.default_rng(0), [Image.open(path).convert("RGB") for path in sources]
    (root / "images").mkdir(parents=True)
    lines = ["image,split," + ",".join(f"a{column}" for column in range(attributes))]
    for number in range(count):
        image, (left, top, right, bottom) = (
            originals[number % len(originals)],
            random.integers(0, 5, 4).tolist(),
        )
        image = image.crop((left, top, image.width - right, image.height - bottom))
        ImageEnhance.Brightness(image).enhance(random.uniform(0.8, 1.2)).save(root / f"images/{number}.jpg")
        cells = [
            f"images/{number}.jpg",
            "train" if number % 10 else "val",
            *random.binomial(1, 0.2, attributes),
        ]
        lines.append(",".join(map(str, cells)))
    (root / "labels.csv").write_text("\n".join(lines))
