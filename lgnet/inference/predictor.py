"""The Python API: named probabilities, decisions and boxes from one model file."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, cast, overload

import numpy as np
from PIL import Image

from lgnet.base.errors import ImageError, LGNetError
from lgnet.base.threads import batched, cores, ordered_map
from lgnet.evaluation.metrics import Decider
from lgnet.inference.results import Attribute, Prediction
from lgnet.inference.runtimes import Arrays, load_runtime
from lgnet.store.starter import model_path
from lgnet.vision.crops import within
from lgnet.vision.edgeboxes import model_proposer
from lgnet.vision.images import decode, from_array, from_pil, read_bytes, resize

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
ColourOrder = Literal["rgb", "bgr"]


@dataclass(frozen=True)
class Prepared:
    """One image as the network takes it, and where it lies in the caller's pixels."""

    inputs: Arrays
    place: tuple[int, int, int, int]


class Predictor:
    """Predicts with a .safetensors or .onnx model. One instance may serve several threads.

    An image is a path, a file's bytes, a PIL image, or a uint8 array of height x width x channels.

    Args:
        model: The model file, or "starter" for the one that comes with LG-Net.
        device: auto, cpu, cuda, cuda:N or mps.
        runtime: For an .onnx model: onnxruntime, openvino, or auto for the fastest that is installed.
        colour_order: The channel order of arrays. OpenCV's is "bgr". Files and PIL images ignore it.
        threshold: One threshold for all attributes, in place of the fitted ones. In an exclusive group,
            the likeliest attribute is then present if it reaches this threshold.
        all_boxes: Give an attribute's box also where it is not present.
        batch_size: Images per run of the network. It changes the speed alone.
        forest: The structured forest's file, if the model was trained with one.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str = "auto",
        *,
        runtime: str = "auto",
        colour_order: ColourOrder = "rgb",
        threshold: float | None = None,
        all_boxes: bool = False,
        batch_size: int | None = None,
        forest: str | os.PathLike[str] | None = None,
    ) -> None:
        if colour_order not in ("rgb", "bgr"):
            raise LGNetError(f"colour_order must be 'rgb' or 'bgr', not {colour_order!r}.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise LGNetError(f"threshold must be from 0 to 1, not {threshold}.")
        if batch_size is not None and batch_size < 1:
            raise LGNetError(f"batch_size must be 1 or more, not {batch_size}.")
        self.runtime = load_runtime(model_path(model, ".onnx"), device, runtime)
        self.card = self.runtime.card
        self.attributes = list(self.card.attributes)
        self._all_boxes = all_boxes
        self._bgr = colour_order == "bgr"
        self._weak = [name in self.card.weak for name in self.attributes]
        self._decide = Decider(self.card.cutoffs if threshold is None else threshold, self.card.groups)
        self._batch_size = batch_size or (
            64 if not self.runtime.on_cpu else 8 if self.card.local_branch else 24
        )
        self._proposer = model_proposer(self.card.proposals, forest) if self.card.proposals else None

    def predict(self, image: ImageLike) -> Prediction:
        """One image of one person. Raises `ImageError` if it cannot be read."""
        if isinstance(image, list | tuple) or getattr(image, "ndim", 0) == 4:
            raise LGNetError("This takes one image. For several, call `predict_batch`.")
        return self._finish([self.prepare(image)])[0]

    def predict_batch(self, images: Iterable[ImageLike]) -> list[Prediction]:
        """Many images, or an array of them, in order. Raises at the first that cannot be read."""
        return list(self.stream(images))

    def predict_frame(
        self, frame: ImageLike, boxes: Iterable[Sequence[float]] | np.ndarray
    ) -> list[Prediction]:
        """The people in a frame, from (x0, y0, x1, y1) pixel boxes. The results' boxes are in the frame too.

        Boxes are clipped to the frame. Values after the fourth, such as a detector's score, are ignored.
        A box with no pixels in the frame gives a `Prediction` whose `in_frame` is False.
        """
        pixels = self.pixels(frame)
        places = [clip_box(box, pixels) for box in boxes]
        found = self._results(partial(self.prepare_part, pixels, place) for place in places if place)
        nothing = {
            name: Attribute(0.0, False, None, False, name in self.card.weak) for name in self.attributes
        }
        return [
            cast(Prediction, next(found)) if place else Prediction(dict(nothing), False, 0.0)
            for place in places
        ]

    @overload
    def stream(self, images: Iterable[ImageLike], errors: Literal["raise"] = ...) -> Iterator[Prediction]: ...
    @overload
    def stream(
        self, images: Iterable[ImageLike], errors: Literal["yield"]
    ) -> Iterator[Prediction | ImageError]: ...

    def stream(self, images: Iterable[ImageLike], errors: str = "raise") -> Iterator[Prediction | ImageError]:
        """Any number of images in bounded memory, in order. Each core works on a batch of its own.

        With `errors="yield"`, an unreadable image gives its `ImageError` in place of a result.
        """
        if isinstance(images, str | bytes) or (isinstance(images, np.ndarray) and images.ndim < 4):
            raise LGNetError("This takes several images. For a single one, call `predict`.")

        def take(image: ImageLike) -> Callable[[], Prepared]:
            """A video reader may reuse its buffer, and a PIL image loads lazily from one file position.
            So only files and bytes may wait for a thread."""
            if isinstance(image, np.ndarray | Image.Image):
                with suppress(ImageError):  # the thread meets it again, in its turn
                    return partial(self.prepare_part, self.pixels(image).copy())
            return partial(self.prepare, image)

        for result in self._results(map(take, images)):
            if isinstance(result, ImageError) and errors == "raise":
                raise result
            yield result

    def probabilities(self, images: Iterable[ImageLike]) -> np.ndarray:
        """(images, attributes) float32."""
        rows = ([found.probability for found in each.attributes.values()] for each in self.stream(images))
        return np.fromiter(rows, np.dtype((np.float32, (len(self.attributes),))))

    def pixels(self, image: ImageLike) -> np.ndarray:
        """The image as (H, W, 3) RGB uint8, upright. Boxes refer to these pixels."""
        if isinstance(image, np.ndarray):
            return from_array(image, self._bgr)
        if isinstance(image, Image.Image):
            return from_pil(image)
        if isinstance(image, bytes):
            return decode(image)
        if not isinstance(image, str | os.PathLike):
            raise ImageError(f"expected a path, bytes, a PIL image or an array, not {type(image).__name__}")
        try:
            return decode(read_bytes(Path(image)))
        except ImageError as error:
            raise ImageError(f"{os.fspath(image)}: {error}") from None

    def prepare(self, image: ImageLike) -> Prepared:
        return self.prepare_part(self.pixels(image))

    def run(self, batch: Sequence[Prepared], one_core: bool = False) -> Arrays:
        """The runtime's outputs. A model without grounding takes every image for a whole person."""
        inputs = {name: np.array([item.inputs[name] for item in batch]) for name in batch[0].inputs}
        outputs = self.runtime(inputs, one_core)
        if not np.isfinite(outputs["probabilities"]).all():
            raise LGNetError("The model gives values that are not numbers. Its file is damaged.")
        return {
            "person": np.ones(len(batch)),
            "visible": np.ones(outputs["probabilities"].shape, bool),
        } | outputs

    def _results(self, jobs: Iterable[Callable[[], Prepared]]) -> Iterator[Prediction | ImageError]:
        batches = batched(jobs, self._batch_size)
        first, threads = list(islice(batches, 2)), min(cores(), 16)
        if len(first) == 1:  # too few to share out, so all cores work on the one batch
            slow = self._proposer and len(first[0]) > 1
            return iter(self._work(first[0], False, threads if slow else 1))
        done = ordered_map(self._work, chain(first, batches), threads, 2 * threads)
        return chain.from_iterable(done)

    def _work(
        self, jobs: list[Callable[[], Prepared]], one_core: bool = True, threads: int = 1
    ) -> list[Prediction | ImageError]:
        prepared = list(
            ordered_map(_attempt, jobs, threads, len(jobs)) if threads > 1 else map(_attempt, jobs)
        )
        results = iter(self._finish([item for item in prepared if isinstance(item, Prepared)], one_core))
        return [item if isinstance(item, ImageError) else next(results) for item in prepared]

    def prepare_part(self, pixels: np.ndarray, place: tuple[int, int, int, int] | None = None) -> Prepared:
        place = place or (0, 0, pixels.shape[1], pixels.shape[0])
        part = np.ascontiguousarray(pixels[place[1] : place[3], place[0] : place[2]])
        inputs = {name: resize(part, size) for name, size in self.card.canvases.items()}
        if self._proposer:
            inputs["proposals"] = self._proposer(part)[0]
        return Prepared(inputs, place)

    def _finish(self, batch: Sequence[Prepared], one_core: bool = False) -> list[Prediction]:
        return self.conclude(self.run(batch, one_core), [item.place for item in batch]) if batch else []

    def conclude(self, outputs: Arrays, places: Sequence[Sequence[int]]) -> list[Prediction]:
        """Decides on the outputs of `run`, for images that lie at `places` in the caller's pixels."""
        probabilities, person, visible = outputs["probabilities"], outputs["person"], outputs["visible"]
        present = self._decide(probabilities) & visible

        # Most attributes are absent, and making their boxes would take as long as all the rest.
        rows, columns = np.nonzero(present | self._all_boxes)
        frames = np.array(places, float)[rows].reshape(-1, 2, 2)
        start, shares = frames[:, :1], outputs["boxes"][rows, columns].reshape(-1, 2, 2)
        corners = (start + shares * (frames[:, 1:] - start)).reshape(-1, 4).round(2)
        boxes: list[list[Any]] = [[None] * len(self.attributes) for _ in places]
        for row, column, box in zip(rows.tolist(), columns.tolist(), corners.tolist(), strict=True):
            boxes[row][column] = tuple(box)

        images = zip(
            person.tolist(), probabilities.tolist(), present.tolist(), boxes, visible.tolist(), strict=True
        )
        return [
            Prediction(
                dict(zip(self.attributes, map(Attribute, *own, self._weak), strict=True)), True, someone
            )
            for someone, *own in images
        ]


def _attempt(prepare: Callable[[], Prepared]) -> Prepared | ImageError:
    try:
        return prepare()
    except ImageError as error:
        return error


def clip_box(box: Sequence[float], pixels: np.ndarray) -> tuple[int, int, int, int] | None:
    """A caller's person box as whole pixels within the frame, or None if it has none there."""
    try:
        x0, y0, x1, y1 = corners = tuple(float(value) for value in box[:4])
        place = within(corners, pixels)
    except (TypeError, ValueError, IndexError, OverflowError):
        raise LGNetError(f"Each person box must be four numbers (x0, y0, x1, y1), not {box!r}.") from None
    if x1 < x0 or y1 < y0:
        raise LGNetError(f"The box {corners} ends before it starts. Boxes are (x0, y0, x1, y1), not sizes.")
    if x1 == x0 or y1 == y0 or place is None:
        return None
    if min(corners) > -1 and max(corners) <= 1 < min(pixels.shape[:2]):
        raise LGNetError(f"The box {corners} looks like shares of the frame. Give it in pixels.")
    return place
