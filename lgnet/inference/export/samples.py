"""The images on which an export is measured and checked."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lgnet.base.errors import ImageError, LGNetError
from lgnet.base.threads import batched
from lgnet.inference.runtimes.exported import Arrays
from lgnet.store.card import ModelCard
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet.store.provenance import Header
from lgnet.store.stages import KINDS
from lgnet.vision.edgeboxes import Proposer
from lgnet.vision.images import decode, read_bytes, resize

Crop = Callable[[], np.ndarray]

FEWEST, MOST = 16, 512  # crops for 8 bits. Half of them set the ranges.
_DRAWN = 64


def files(paths: Sequence[str]) -> list[Crop]:
    def load(path: str) -> np.ndarray:
        try:
            return decode(read_bytes(Path(path)))
        except ImageError as error:
            raise ImageError(f"{path}: {error}") from None

    return [partial(load, path) for path in paths]


def drawn() -> list[Crop]:
    """Smooth noise."""

    def draw(seed: int) -> np.ndarray:
        random = np.random.default_rng(seed)
        coarse = random.integers(256, size=(*random.integers(2, 24, size=2), 3), dtype=np.uint8)
        return cv2.resize(coarse, (64, 160), interpolation=cv2.INTER_CUBIC)

    return [partial(draw, seed) for seed in range(_DRAWN)]


def from_workspace(model: Path, header: Header) -> list[Crop]:
    """The training and validation crops, if the model still lies in its workspace."""
    for folder in model.absolute().parents[:3]:  # it may be a run's
        paths = {kind: folder / KINDS[kind].file for kind in ("images", "index")}
        if all(path.is_file() for path in paths.values()):
            index = Artefact(paths["index"])
            if index.header.step.fingerprint == header.lineage["index"].fingerprint:
                images, rows = (
                    ImageStore(Artefact(paths["images"])),
                    Index.read(index).training_rows("train+val"),
                )
                return [partial(_stored, images, row) for row in rows]
    return []


def _stored(images: ImageStore, row: int) -> np.ndarray:
    return decode(images[row])


def halves(crops: list[Crop]) -> tuple[list[Crop], list[Crop]]:
    """A random choice to take the ranges from, and another to check on."""
    if len(crops) < FEWEST:
        raise LGNetError(
            f"8 bits need {FEWEST} real crops or more, to set the ranges and to check the result. There are "
            f"{len(crops)}. Pass --check FOLDER, or export the model where it lies in its workspace."
        )
    chosen = [crops[row] for row in np.random.default_rng(0).permutation(len(crops))[:MOST]]
    return chosen[::2], chosen[1::2]


def batches(card: ModelCard, crops: list[Crop], proposer: Proposer | None, size: int = 7) -> Iterator[Arrays]:
    """Inputs for the model of `card`. Without a `proposer`, proposals are random, and some are padding."""
    random = np.random.default_rng(0)

    def sample(number: int) -> Arrays:
        pixels = crops[number]()
        inputs = {"image": resize(pixels, card.canvases["image"])}
        if proposer:
            inputs["proposals"] = proposer(pixels)[0]
        elif card.proposals:
            count = card.proposals.count
            boxes = np.sort(random.random((count, 2, 2), np.float32), axis=1).reshape(count, 4)
            boxes[number % 8 * count // 7 :] = 0
            inputs["proposals"] = boxes
        return inputs | {name: resize(pixels, size) for name, size in card.canvases.items()}

    for batch in batched(map(sample, range(len(crops))), size):  # 64 ends in a batch of one
        yield {name: np.stack([inputs[name] for inputs in batch]) for name in batch[0]}
