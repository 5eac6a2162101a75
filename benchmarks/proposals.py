"""Proposals against a plain loop with OpenCV's defaults at the images' own size, from JPEG files."""

import tempfile
from pathlib import Path

import click
import cv2

from lgnet.config.settings import Proposals
from lgnet.vision.edgeboxes import Proposer, gradient_edges
from lgnet.vision.images import decode
from timing import folder_argument, photos, race, run_stage, show, vary


def opencv_defaults(path: Path) -> object:
    """Only the number of boxes is set, which saves it time. Both sides use the same edges."""
    return cv2.ximgproc.createEdgeBoxes(maxBoxes=100).getBoundingBoxes(*gradient_edges(cv2.imread(str(path))))


@click.command(help=__doc__)
@folder_argument
@click.option("--images", default=20_000, help="Size of the dataset for the whole command.")
def main(folder: Path, images: int) -> None:
    cv2.setNumThreads(1)
    paths, proposer = photos(folder, 300), Proposer(Proposals())
    entries = {
        "OpenCV's defaults, 1 core": lambda: [opencv_defaults(path) for path in paths],
        "our function, 1 core": lambda: [proposer(decode(path.read_bytes())) for path in paths],
    }
    rates = {name: len(paths) / seconds for name, seconds in race(entries, 1).items()}
    with tempfile.TemporaryDirectory() as work:
        vary(paths, Path(work, "data/raw/own"), images)
        run_stage(work, "index", "--dataset=own")
        command = [work, "proposals", "--dataset=own", "--force"]
        entries = {
            "the command, 1 worker": lambda: run_stage(*command, "--workers=1"),
            "the command, 2 workers": lambda: run_stage(*command, "--workers=2"),
        }
        rates |= {name: images / seconds for name, seconds in race(entries, 1, warm_up=False).items()}
    show(f"Proposals; the command on {images:,} images", rates, "OpenCV's defaults, 1 core")
