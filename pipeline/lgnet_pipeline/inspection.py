"""A first look at an indexed dataset: its numbers, and a contact sheet."""

from pathlib import Path

import click
import numpy as np

from lgnet.base.console import note, print_table, printable
from lgnet.base.errors import LGNetError
from lgnet.datasets.attributes import find
from lgnet.datasets.ties import tie_by_words
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import SPLITS, UNKNOWN, Index
from lgnet.store.workspace import Workspace
from lgnet.vision.contact_sheet import BOX_COLOURS, Line, Tile, draw_sheet
from lgnet.vision.images import decode
from lgnet_pipeline.stages.index import remarks

_PROPOSALS = 5
_BOXES = 3


def inspect_dataset(workspace: Workspace, attribute: str | None, count: int, output: Path) -> None:
    sources = workspace.inputs(["images", "index"])
    index, images = Index.read(sources["index"].open()), ImageStore(sources["images"].open())
    header, table = ["attribute", *(f"{split} positives" for split in SPLITS), "unknown"], _rates(index)
    if workspace.settings.grounding.enabled:
        header.append("place")
        table = [[*row, place] for row, place in zip(table, _places(workspace, index), strict=True)]
    print_table(header, table)
    for line in [*index.summary(), *remarks(index)]:
        click.echo(printable(line))

    focus = find(index.attributes, [attribute], "--attribute") if attribute else []
    rows = np.flatnonzero((index.labels[:, focus] == 1).any(1)) if focus else np.arange(len(images))
    if not len(rows):
        raise LGNetError(f"No image has {attribute}.")
    proposals = _if_usable(workspace, ["images", "proposals"])
    cams = _if_usable(workspace, ["images", "index", "stage1", "cams"])
    rarest_first = np.argsort(index.positive_rates(), kind="stable").tolist()
    tiles = []
    for row in sorted(np.random.default_rng(0).permutation(rows)[:count].tolist()):
        present = [column for column in rarest_first if index.labels[row, column] == 1]
        boxed = [column for column in present if column in focus or not focus][:_BOXES] if cams else []
        colours = dict(zip(boxed, BOX_COLOURS, strict=False))
        tile = Tile.of(decode(images[row]), f"{Path(index.names[row]).name} ({SPLITS[index.splits[row]]})")
        tile.lines += [Line(index.attributes[column], colours.get(column, "black")) for column in present]
        tile.lines += [
            Line(f"{index.attributes[c]}?", "grey") for c in np.flatnonzero(index.labels[row] == UNKNOWN)
        ]
        if proposals:
            tile.thin_boxes = [box for box in proposals.read("boxes", row)[:_PROPOSALS] if box[2] > 0]
        if cams:
            tile.boxes = [
                (cams.read("boxes", (row, 0, column)), colour) for column, colour in colours.items()
            ]
        tiles.append(tile)
    legend = [f"{workspace.dataset}: labels"]
    if proposals:
        legend.append(f"top {_PROPOSALS} proposals (thin)")
    if cams:
        legend.append("stage 1's boxes (in their label's colour)")
    draw_sheet(tiles, output, ", ".join(legend))
    note(f"Wrote {output}")


def _rates(index: Index) -> list[list[str]]:
    rows = [[name] for name in index.attributes]
    for split in SPLITS:
        labels = index.labels[index.rows(split)]
        for row, positives, known in zip(rows, (labels == 1).sum(0), (labels != UNKNOWN).sum(0), strict=True):
            row.append(f"{positives:,} ({positives / known:.1%})" if known else "none known")
    return [
        [*row, f"{unknown:,}"] for row, unknown in zip(rows, (index.labels == UNKNOWN).sum(0), strict=True)
    ]


def _places(workspace: Workspace, index: Index) -> list[str]:
    """Those that the maps stage stored, or else those that need no language model."""
    maps = _if_usable(workspace, ["images", "index", "maps"])
    if maps and maps.header.details["grounding"]:
        return maps.header.details["grounding"]["places"]
    places = tie_by_words(index.attributes, workspace.settings.grounding.places)
    return [place or "(found by `lgnet-train maps`)" for place in places]


def _if_usable(workspace: Workspace, kinds: list[str]) -> Artefact | None:
    """The last of the files, if it exists and is up to date."""
    if not workspace.has(kinds[-1]):
        return None
    try:
        return workspace.inputs(kinds)[kinds[-1]].open()
    except LGNetError as error:
        note(f"Not shown: {error}")
        return None
