"""Draws MODEL's boxes on test positives of each attribute NAME, chosen at random, to be judged by eye.

DATA is a workspace's data/NAME folder.
"""

from pathlib import Path

import click
import numpy as np

from lgnet import Predictor
from lgnet.base.errors import find_name
from lgnet.cli.program import Model
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet.vision.contact_sheet import BOX_COLOURS, Line, Tile, draw_sheet
from lgnet.vision.images import decode


@click.command(help=__doc__)
@click.argument("model", type=Model(".onnx"))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--count", default=12, show_default=True, help="Images for each attribute.")
@click.option("--split", default="test", show_default=True)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), default="boxes.png")
def main(model: Path, data: Path, names: tuple[str, ...], count: int, split: str, output: Path) -> None:
    index, images = Index.read(Artefact(data / "index.h5")), ImageStore(Artefact(data / "images.h5"))
    predictor, rows, tiles = Predictor(model, all_boxes=True), index.rows(split), []
    for column in (find_name(name, index.attributes) for name in names):
        name = index.attributes[column]
        for row in np.random.default_rng(0).permutation(rows[index.labels[rows, column] == 1])[:count]:
            pixels = decode(images[row])
            found, tile = predictor.predict(pixels)[name], Tile.of(pixels, Path(index.names[row]).name)
            tile.lines.append(Line(f"{name} {found.probability:.2f}", "black" if found.present else "grey"))
            tile.boxes = [(np.array(found.box) / np.tile(pixels.shape[1::-1], 2), BOX_COLOURS[0])]
            tiles.append(tile)
    draw_sheet(tiles, output, f"Boxes on {split} positives. A grey name was not predicted.")
    click.echo(f"Wrote {output}")
