"""Follows people from frame to frame, and pools what a model says about each."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.extras import extras_named
from lgnet.inference.detecting import load_detector
from lgnet.inference.pooling import Pool
from lgnet.inference.predictor import ImageLike, Predictor, clip_box
from lgnet.inference.results import Person
from lgnet.inference.runtimes.with_openvino import STREAM_BATCH
from lgnet.vision.crops import Place
from lgnet.vision.images import resize

with extras_named("video"):
    from lgnet.vision.association import Associator, Track

_SOON, _LATER, _ENOUGH = 0.3, 1.0, 6  # seconds between looks at a person, before and after so many looks
_CLEAR = 0.6  # a view that is more covered would describe someone else
VIEWS, VIEW_SIZE = 8, (128, 64)


class Sighting(NamedTuple):
    number: int
    box: Place
    clear: float  # the share of the box that no other person covers


@dataclass(eq=False)
class _Followed:
    pool: Pool
    first: float
    last: float = 0
    frames: int = 0
    number: int = 0  # given once the track is believed
    looked: float = -math.inf
    looks: int = 0
    views: list[np.ndarray] = field(default_factory=list)
    stride: int = 1  # looks for each kept view
    best: tuple[float, np.ndarray, np.ndarray] | None = None  # merit, pixels and the attributes' boxes

    def keep_view(self, crop: np.ndarray) -> None:
        """Keeps views from all along the track, and never more than twice VIEWS."""
        if not self.looks % self.stride:
            self.views.append(resize(crop, VIEW_SIZE))
        if len(self.views) == 2 * VIEWS:
            self.views, self.stride = self.views[::2], 2 * self.stride
        self.looks += 1


class Tracker:
    """Follows people through one clip or live stream. Its memory does not grow with their number.

    Args:
        model: A model file, "starter", or a `Predictor`.
        detector: The name or folder of the detector for frames that come without boxes.
        options: Those of `Predictor`, such as `colour_order`.
    """

    def __init__(self, model: str | os.PathLike[str] | Predictor, detector: str = "", **options: Any) -> None:
        self.predictor = model if isinstance(model, Predictor) else Predictor(model, **options)
        self._detector = load_detector(detector, options.get("device", "auto"))
        self._associator, self._followed = Associator(), dict[Track, _Followed]()
        self._waiting: list[tuple[_Followed, np.ndarray, float]] = []
        self._left: list[_Followed] = []
        self._count, self._time = 0, -math.inf

    def update(
        self, frame: ImageLike, time: float, boxes: Iterable[Sequence[float]] | np.ndarray | None = None
    ) -> list[Sighting]:
        """Who is in this frame. `time` is in seconds, and `boxes` are as for `Predictor.predict_frame`.

        A person is listed once the track has lasted for a moment.
        """
        if not time >= self._time:
            raise LGNetError(f"The time {time} comes before the last frame's, {self._time}.")
        self._time, pixels = time, self.predictor.pixels(frame)
        given = self._detector(pixels) if boxes is None else boxes
        places = [place for box in given if (place := clip_box(box, pixels))]
        corners = np.array(places, float).reshape(-1, 4)
        tracks, ended = self._associator.update(pixels, corners, time)
        self._left += [own for track in ended if (own := self._followed.pop(track)).number]
        sightings = []
        for track, place in zip(tracks, places, strict=True):
            if track is None:
                continue
            if track not in self._followed:
                self._followed[track] = _Followed(Pool(self.predictor.card), time)
            own, clear = self._followed[track], float(track.clear)
            own.last, own.frames = time, own.frames + 1
            if clear >= _CLEAR and time - own.looked >= (_SOON if own.looks < _ENOUGH else _LATER) - 1e-6:
                own.looked, crop = time, pixels[place[1] : place[3], place[0] : place[2]].copy()
                own.keep_view(crop)
                self._waiting.append((own, crop, clear))
            if not own.number and track.settled and own.looks > 2:
                own.number = self._count = self._count + 1
            if own.number:
                sightings.append(Sighting(own.number, place, clear))
        self._look(len(self._waiting) - len(self._waiting) % STREAM_BATCH)
        return sightings

    def people(self) -> dict[int, Person]:
        """Those who are being followed, by number, as far as they have been seen."""
        self._look(len(self._waiting))
        return {own.number: self._person(own) for own in self._followed.values() if own.number}

    def departed(self) -> list[Person]:
        """Those who have left since the last call. The tracker then forgets them."""
        left, self._left = self._left, []
        if any(own in left for own, _, _ in self._waiting):
            self._look(len(self._waiting))
        return [self._person(own) for own in left]

    def finish(self) -> list[Person]:
        """Ends every track, and gives all whom `departed` has not given."""
        self._left += [own for own in self._followed.values() if own.number]
        self._associator, self._followed, self._time = Associator(), {}, -math.inf
        return self.departed()

    def _look(self, count: int) -> None:
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        if not batch:
            return
        outputs = self.predictor.run([self.predictor.prepare_part(crop) for _, crop, _ in batch], True)
        for row, (own, crop, clear) in enumerate(batch):
            view = {name: outputs[name][row] for name in ("probabilities", "boxes", "person", "visible")}
            own.pool.add(view, crop.shape[:2], clear)
            merit = len(crop) * clear**4 * view["person"] * view["visible"].mean()
            if own.best is None or merit > own.best[0]:
                own.best = merit, crop, view["boxes"].copy()

    def _person(self, own: _Followed) -> Person:
        assert own.best
        _, thumbnail, boxes = own.best
        outputs = {name: array[None] for name, array in (own.pool.outputs() | {"boxes": boxes}).items()}
        [found] = self.predictor.conclude(outputs, [(0, 0, *thumbnail.shape[1::-1])])
        picks = np.unique(np.linspace(0, len(own.views) - 1, VIEWS).round().astype(int))
        track = own.number, own.first, own.last, own.frames
        return Person(found.attributes, True, found.person, *track, thumbnail, [own.views[n] for n in picks])
