"""How often MODEL finds attributes where there is nothing to see, and how often it refuses a whole person.

DATA is a workspace's data/NAME folder, whose test crops serve as whole people. VIDEO is a street scene, and
DETECTIONS has its person boxes in the MOT format. Upper bodies are the top halves of the whole people.
"""

from pathlib import Path

import click
import cv2
import numpy as np
import torch

from lgnet import Predictor
from lgnet.base.console import percent, print_table
from lgnet.cli.program import Model
from lgnet.config.anatomy import PLACES
from lgnet.datasets.ties import tie_by_words
from lgnet.modeling.boxes import intersection
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet.vision.images import decode

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_EVERY, _SURE = 8, 0.95


def street_crops(video: Path, detections: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The surely detected people of some frames, and for each a crop of its size from where nobody is."""
    rows, random = np.loadtxt(detections, delimiter=","), np.random.default_rng(0)
    frames, corners = rows[:, 0], np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]).round().astype(int)
    capture, people, empty = cv2.VideoCapture(str(video)), [], []
    for number in range(1, int(frames.max()) + 1):
        frame = capture.read()[1][..., ::-1]
        if number % _EVERY:
            continue
        # A detector misses a person now and then, but seldom for a whole second.
        taken = torch.from_numpy(corners[abs(frames - number) <= 5])
        for x0, y0, x1, y1 in corners[(frames == number) & (rows[:, 6] >= _SURE)].clip(min=0):
            people.append(frame[y0:y1, x0:x1].copy())
            height, width = people[-1].shape[:2]
            starts = random.integers((frame.shape[1] - width, frame.shape[0] - height), size=(20, 2))
            boxes = torch.from_numpy(np.hstack([starts, starts + np.array([width, height])]))
            for x, y in starts[intersection(boxes, taken).sum(1).numpy() == 0][:1]:
                empty.append(frame[y : y + height, x : x + width].copy())
    return people, empty


@click.command(help=__doc__)
@click.argument("model", type=Model(".onnx"))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("video", type=_FILE)
@click.argument("detections", type=_FILE)
def main(model: Path, data: Path, video: Path, detections: Path) -> None:
    predictor, images = Predictor(model), ImageStore(Artefact(data / "images.h5"))
    places = zip(predictor.attributes, tie_by_words(predictor.attributes, ()), strict=True)
    lower = {name for name, place in places if place and PLACES[place].zone in ("legs", "feet")}
    test = [decode(images[row]) for row in Index.read(Artefact(data / "index.h5")).rows("test")]
    people, empty = street_crops(video, detections)

    def row(name, crops, fault):
        return [name, len(crops), percent(100 * np.mean([fault(found) for found in predictor.stream(crops)]))]

    rows = [row("empty street: any attribute present", empty, lambda found: bool(found.present))]
    for source, crops in (("test split", test), ("video", people)):
        halves = [crop[: len(crop) // 2] for crop in crops]
        rows += [
            row(
                f"upper bodies, {source}: a lower garment present",
                halves,
                lambda p: bool(lower & {*p.present}),
            ),
            row(f"whole people, {source}: no person", crops, lambda found: found.person < 0.5),
            row(f"whole people, {source}: something not visible", crops, _partly_hidden),
        ]
    print_table(["crops and fault", "crops", "%"], rows)


def _partly_hidden(found) -> bool:
    return not all(attribute.visible for attribute in found.attributes.values())
