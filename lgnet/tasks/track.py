"""`lgnet track`: from a clip to the people in it."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lgnet.base.console import note, progress
from lgnet.base.errors import LGNetError
from lgnet.base.threads import read_ahead
from lgnet.datasets.detections import Detections
from lgnet.inference.detecting import Detect
from lgnet.inference.results import Person
from lgnet.inference.tracker import Sighting, Tracker
from lgnet.tasks.track_results import DRAWN, CropSaver, draw_people, results_folder, write_people
from lgnet.vision.video import Clip, Frame, write_clip


@dataclass(frozen=True)
class Extras:
    drawn: bool = False
    crops: bool = False


def track(
    tracker: Tracker,
    video: Path,
    source: Detections | Detect,
    rate: float | None,
    output: Path,
    extras: Extras,
) -> int:
    """Writes the results into `output`, and returns the number of people. `rate` is in frames a second."""
    clip, frames = Clip(video), 0
    with results_folder(output, extras.crops, video) as folder, ExitStack() as stack:
        writer = stack.enter_context(write_clip(folder / DRAWN, clip.rate)) if extras.drawn else None
        saver = stack.enter_context(closing(CropSaver(folder, video.stem))) if extras.crops else None

        def people() -> Iterator[Person]:
            nonlocal frames
            due, sightings = -math.inf, list[Sighting]()
            with progress("track", clip.count) as bar, closing(read_ahead(clip, 4)) as decoded:
                for frame in decoded:
                    frames = frame.number
                    if frame.time >= due:
                        due = (math.floor(frame.time * rate + 0.02) + 0.99) / rate if rate else due
                        sightings = tracker.update(frame.pixels, frame.time, _boxes(source, frame))
                        if saver:
                            saver.add(frame, sightings)
                        yield from tracker.departed()
                    if writer:
                        writer.add(draw_people(frame.pixels, sightings, tracker.people()), frame.time)
                    bar.update()
            yield from tracker.finish()

        count = write_people(people(), folder)
        if not frames:
            raise LGNetError(clip.fault or f"{video} has no frames.")
    if clip.fault:
        raise LGNetError(f"{clip.fault} {output} has the {count:,} people in what could be read.")
    if isinstance(source, Detections) and source.last > frames:
        note(f"The detections reach frame {source.last:,} of only {frames:,}. Are they this clip's?")
    return count


def _boxes(source: Detections | Detect, frame: Frame) -> np.ndarray:
    return source[frame.number] if isinstance(source, Detections) else source(frame.pixels)
