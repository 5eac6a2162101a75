"""Links the person boxes of successive frames into tracks, by motion and by the colours of the clothes.

Boxes are (x0, y0, x1, y1) in pixels. Lengths count in heights of the person, and times in seconds.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

PATIENCE = 3.0  # how long a person may be hidden
_SETTLED = 4  # sightings after which a track is believed
_BRIEF = 0.5  # the patience with a track that is not believed yet, or that has left the frame
_JITTER, _DRIFT, _PACE = 0.1, 0.15, 0.8  # a box's error; its growth a second with, and without, a known speed
_SIZE, _COLOURS = 0.2, 0.012  # how far one person's log height and colours usually differ between sightings
_GATE = 16.0  # the highest cost of a match: a sum of errors, each in its usual size
_UNLIKE = 10.0  # colours cost no more than this, so that a person can be followed past a pole
_KNOWN, _YOUNG = 10, 8.0  # clear sightings after which colours are known, and their cost until then
_ALONE = 0.6  # a box that is less clear than this starts no track: it is often a second one on a person

_PATCH = (8, 24)  # width and height at which a box is looked at
_ROWS, _COLUMNS = np.indices(_PATCH[::-1]).reshape(2, -1) + 0.5
# How much each of its pixels says about the head, the torso and the legs. The sides are mostly background.
_REGIONS = np.array(
    [
        np.exp(-np.square((_ROWS / _PATCH[1] - y) / tall) - np.square((_COLUMNS / _PATCH[0] - 0.5) / wide))
        for y, tall, wide in ((0.1, 0.07, 0.17), (0.33, 0.14, 0.25), (0.67, 0.14, 0.2))
    ],
    np.float32,
)
_TONES = np.array([[1, 1, 1], [2, -2, 0], [-1, -1, 2]], np.float32).T / [3, 2, 1.5]  # light, red and blue
_LEVELS = np.array([np.linspace(0, 1, 10), *[np.linspace(-0.5, 0.5, 10)] * 2], np.float32)


@dataclass(eq=False)
class Track:
    centre: np.ndarray
    size: np.ndarray
    colours: np.ndarray
    last: float
    recognised: float  # when its colours last fitted
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    sightings: int = 1
    evidence: float = 0.2  # how many clear sightings `colours` is worth
    clear: float = 1  # the share of its last box that showed this person alone

    @property
    def settled(self) -> bool:
        return self.sightings >= _SETTLED

    def see(self, centre: np.ndarray, size: np.ndarray, colours: np.ndarray, time: float) -> None:
        gap, weight = max(time - self.last, 1e-3), self.clear**4  # a box round two people teaches little
        self.sightings, self.last, self.evidence = self.sightings + 1, time, self.evidence + weight
        gain = max(1 / (self.sightings - 1), gap / (gap + 0.6))
        self.velocity = self.velocity + gain * ((centre - self.centre) / gap - self.velocity)
        self.centre, self.size = centre, self.size + gain * (size - self.size)
        self.colours = self.colours + weight * max(1 / self.evidence, min(gap / 2, 0.2)) * (
            colours - self.colours
        )


class Associator:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._time, self._step = 0.0, 0.0

    def update(
        self, pixels: np.ndarray, boxes: np.ndarray, time: float
    ) -> tuple[list[Track | None], list[Track]]:
        """The track of each of the (N, 4) boxes, which lie within the frame, and the tracks that are over."""
        self._step, self._time = min(time - self._time, PATIENCE), time
        ended = [track for track in self.tracks if self._is_over(track, pixels.shape[1::-1])]
        self.tracks = [track for track in self.tracks if track not in ended]
        found: list[Track | None] = [None] * len(boxes)
        if not len(boxes):
            return found, ended
        centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        colours, apart = _colours(pixels, boxes), clear_shares(boxes)
        if self.tracks:
            costs, unlike, expected = self._costs(centres, sizes, colours)
            pairs = [pair for pair in zip(*linear_sum_assignment(costs), strict=True) if costs[pair] < 0]
            hidden = np.delete(expected, [row for row, _ in pairs], axis=0)
            clear = clear_shares(np.vstack([boxes, hidden])) if len(hidden) else apart
            for row, column in pairs:
                found[column] = track = self.tracks[row]
                fits = unlike[row, column] < _UNLIKE
                track.clear, track.recognised = (clear[column], time) if fits else (0, track.recognised)
                track.see(centres[column], sizes[column], colours[column], time)
        for column in np.flatnonzero(apart >= _ALONE):
            if found[column] is None:
                found[column] = track = Track(centres[column], sizes[column], colours[column], time, time)
                self.tracks.append(track)
        return found, ended

    def _is_over(self, track: Track, size: tuple[int, ...]) -> bool:
        gap = self._time - track.last
        if self._time - track.recognised > PATIENCE:
            return True
        if gap <= max(_BRIEF, 1.01 * self._step):
            return False
        expected = track.centre + gap * track.velocity
        return not (track.evidence >= _SETTLED and ((expected > 0) & (expected < size)).all())

    def _costs(self, centres: np.ndarray, sizes: np.ndarray, colours: np.ndarray) -> tuple[np.ndarray, ...]:
        """(tracks, boxes) costs, negative for a possible match, and gaps in colour. Also expected boxes."""
        own = {key: np.array([vars(track)[key] for track in self.tracks]) for key in vars(self.tracks[0])}
        gaps, settled = self._time - own["last"], own["sightings"] >= _SETTLED
        expected, heights = own["centre"] + gaps[:, None] * own["velocity"], own["size"][:, 1]
        spread = _JITTER + gaps * np.where(settled, _DRIFT, _PACE)
        motion = np.square(centres - expected[:, None]).sum(2) / np.square(spread * heights)[:, None]
        size = np.square(np.log(sizes[:, 1] / heights[:, None]) / _SIZE)
        unlike = (1 - np.sqrt(own["colours"]) @ np.sqrt(colours).T) / _COLOURS
        # A young track fits anyone fairly well, and so yields to an older one that fits better.
        known = np.minimum(own["evidence"] / _KNOWN, 1)[:, None]
        blended = known * unlike + (1 - known) * _YOUNG
        unlike *= np.minimum(own["evidence"] / _SETTLED, 1)[:, None]
        handicap = 2 * np.log(spread / _JITTER)  # lest a vague track take a sure one's box
        costs = motion + size + blended.clip(max=_UNLIKE + 10 * gaps[:, None]) + handicap[:, None] - _GATE
        return costs.clip(max=0), unlike, np.hstack([expected - own["size"] / 2, expected + own["size"] / 2])


def clear_shares(boxes: np.ndarray) -> np.ndarray:
    """(N,) how much of each box lies outside the other box that covers most of it."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = sides.clip(min=0).prod(2)
    areas = shared.diagonal().copy()
    np.fill_diagonal(shared, 0)
    return 1 - shared.max(1, initial=0) / areas


def _colours(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, K) histograms of the regions' tones, which sum to 1. Soft bins forgive a change of light."""
    patches = [cv2.resize(pixels[y0:y1, x0:x1], _PATCH) for x0, y0, x1, y1 in boxes.astype(int).tolist()]
    tones = np.sqrt(np.array(patches, np.float32).reshape(len(boxes), -1, 3) / 255) @ _TONES.astype(
        np.float32
    )
    shares = (1 - np.abs(tones[..., None] - _LEVELS) * 9).clip(min=0).reshape(*tones.shape[:2], -1)
    counts = _REGIONS @ shares
    return (counts / (len(_REGIONS) * counts.sum(2, keepdims=True))).reshape(len(boxes), -1)
