"""Links the person boxes of successive frames into tracks, by motion and by the colours of the clothes.

Boxes are (x0, y0, x1, y1) in pixels. Lengths count in heights of the person, and times in seconds.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

PATIENCE = 3.0  # how long a person may be hidden
_SETTLED = 3  # sightings after which a track is believed
_BRIEF = 0.5  # the patience with a track that is not believed yet, or that has left the frame
_JITTER, _DRIFT, _PACE = 0.12, 0.2, 0.8  # a box's error; its growth a second with, and without, a known speed
_SIZE, _COLOURS = 0.25, 0.22  # how far one person's log height and colours usually differ between sightings
_GATE = 12.0  # the highest cost of a match: a sum of squared errors, each in its usual size
_BINS = [6, 6, 6]


@dataclass(eq=False)
class Track:
    centre: np.ndarray
    height: float
    colours: np.ndarray
    last: float
    velocity: np.ndarray
    sightings: int = 1

    @property
    def settled(self) -> bool:
        return self.sightings >= _SETTLED

    def see(self, centre: np.ndarray, height: float, colours: np.ndarray, time: float, clear: float) -> None:
        """`clear` is the share of the box that no other covers."""
        gap = max(time - self.last, 1e-3)
        self.sightings, self.last = self.sightings + 1, time
        gain = max(1 / (self.sightings - 1), gap / (gap + 0.7))
        self.velocity = self.velocity + gain * ((centre - self.centre) / gap - self.velocity)
        gain = max(1 / self.sightings, min(gap, 0.3))
        self.centre, self.height = centre, self.height + max(gain, 0.2) * (height - self.height)
        self.colours = self.colours + gain * clear**4 * (colours - self.colours)


class Associator:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._time, self._step = 0.0, 0.0

    def update(self, pixels: np.ndarray, boxes: np.ndarray, time: float) -> tuple[list[Track], list[Track]]:
        """The track of each of the (N, 4) boxes, which lie within the frame, and the tracks that are over."""
        self._step, self._time = min(time - self._time, PATIENCE), time
        ended = [track for track in self.tracks if self._is_over(track, pixels.shape[1::-1])]
        self.tracks = [track for track in self.tracks if track not in ended]
        if not len(boxes):
            return [], ended
        centres, heights = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 3] - boxes[:, 1]
        colours, clear = np.array([_colours(pixels, box) for box in boxes.tolist()]), clear_shares(boxes)
        found: dict[int, Track] = {}
        if self.tracks:
            costs, doubts = self._costs(centres, heights, colours, clear)
            gains = np.where(costs < _GATE, costs + doubts[:, None] - 3 * _GATE, 0)
            for row, column in zip(*linear_sum_assignment(gains), strict=True):
                if costs[row, column] < _GATE:
                    found[column] = self.tracks[row]
                    found[column].see(centres[column], heights[column], colours[column], time, clear[column])
        for column in set(range(len(boxes))) - found.keys():
            found[column] = Track(centres[column], heights[column], colours[column], time, np.zeros(2))
            self.tracks.append(found[column])
        return [found[column] for column in range(len(boxes))], ended

    def _is_over(self, track: Track, size: tuple[int, ...]) -> bool:
        gap = self._time - track.last
        if gap <= max(_BRIEF, 1.01 * self._step):
            return False
        expected = track.centre + gap * track.velocity
        return gap > PATIENCE or not track.settled or not ((expected > 0) & (expected < size)).all()

    def _costs(
        self, centres: np.ndarray, heights: np.ndarray, colours: np.ndarray, clear: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(tracks, boxes) costs, and (tracks,) handicaps, lest a vague track take a sure one's box."""
        own = {key: np.array([vars(track)[key] for track in self.tracks]) for key in vars(self.tracks[0])}
        gaps, settled = self._time - own["last"], own["sightings"] >= _SETTLED
        expected = own["centre"] + gaps[:, None] * own["velocity"]
        spread = _JITTER + gaps * np.where(settled, _DRIFT, _PACE)
        motion = np.square(centres - expected[:, None]).sum(2) / np.square(spread * own["height"])[:, None]
        size = np.square(np.log(heights / own["height"][:, None]) / _SIZE)
        unlike = (1 - np.sqrt(own["colours"]) @ np.sqrt(colours).T) * clear / _COLOURS**2
        return motion + size + unlike, 4 * np.log(spread / _JITTER) + 3 * ~settled


def clear_shares(boxes: np.ndarray) -> np.ndarray:
    """(N,) how much of each box lies outside the other box that covers most of it."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = sides.clip(min=0).prod(2)
    areas = shared.diagonal().copy()
    np.fill_diagonal(shared, 0)
    return 1 - shared.max(1, initial=0) / areas


def _colours(pixels: np.ndarray, box: list[float]) -> np.ndarray:
    """Histograms of the torso and of the legs, which sum to 1 together."""
    x0, y0, x1, y1 = box
    left, right = int(x0 + 0.25 * (x1 - x0)), int(x1 - 0.25 * (x1 - x0)) + 1
    top, waist, knees = (int(y0 + share * (y1 - y0)) for share in (0.15, 0.5, 0.8))
    parts = pixels[top : waist + 1, left:right], pixels[waist : knees + 1, left:right]
    counts = [cv2.calcHist([part], [0, 1, 2], None, _BINS, [0, 256] * 3).ravel() for part in parts]
    return np.concatenate(
        [own / (2 * part.shape[0] * part.shape[1]) for own, part in zip(counts, parts, strict=True)]
    )
