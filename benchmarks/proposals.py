"""Proposals against a plain loop with OpenCV's defaults at the images' own size, from JPEG files."""

import subprocess
import tempfile
from pathlib import Path

import click
import cv2
from timing import photos, race, show, vary

from lgnet.commands import module_command
from lgnet.images import decode
from lgnet.proposals import Proposer, gradient_edges
from lgnet.settings import Proposals


def opencv_defaults(path: Path) -> object:
    """Only the number of boxes is set, which saves it time. Both sides use the same edges."""
    return cv2.ximgproc.createEdgeBoxes(maxBoxes=100).getBoundingBoxes(*gradient_edges(cv2.imread(str(path))))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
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

        def command(*arguments: str) -> None:
            line = module_command("lgnet_pipeline", *arguments, "--dataset=own", "--force")
            subprocess.run(line, cwd=work, check=True, capture_output=True)

        command("index")
        entries = {
            "the command, 1 worker": lambda: command("proposals", "--workers=1"),
            "the command, 2 workers": lambda: command("proposals", "--workers=2"),
        }
        rates |= {name: images / seconds for name, seconds in race(entries, 1, warm_up=False).items()}
    show(f"Proposals; the command on {images:,} images", rates, "OpenCV's defaults, 1 core")


if __name__ == "__main__":
    main()
