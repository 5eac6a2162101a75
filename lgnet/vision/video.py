"""Reads a clip's frames, upright and with their times, and writes a drawn clip."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.vision.images import MAX_PIXELS

_SLACK = 0.5  # seconds by which a whole clip may fall short of the length that it states
_TICK = Fraction(1, 90_000)


class Frame(NamedTuple):
    number: int  # from 1, as in the MOT format
    time: float  # seconds since the first frame
    pixels: np.ndarray  # (H, W, 3) RGB uint8


class Clip:
    """Iterates over the frames once. Afterwards, `fault` says whether some could not be read."""

    def __init__(self, path: Path) -> None:
        self._path, self.fault, self._time = path, "", 0.0
        options = {"protocol_whitelist": "file"}  # a playlist under a clip's name must not reach the network
        try:
            self._container = av.open(f"file:{path.absolute()}", options=options)
        except av.FFmpegError as error:
            raise LGNetError(f"{path} is not a video, or its index is cut off ({error.strerror}).") from None
        stream: Any = self._container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise LGNetError(f"{path} holds no video that can be decoded.")
        self._stream = stream
        self._stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self._stream.codec_context.thread_type = "AUTO"
        self.count: int | None = self._stream.frames or None
        self.rate = self._stream.average_rate or self._stream.guessed_rate or Fraction(25)

    def __iter__(self) -> Iterator[Frame]:
        reformatter, start = VideoReformatter(), None  # one for all frames, as each needs setting up
        with self._container:
            for number, frame in enumerate(self._decoded(), 1):
                stamp = float((number - 1) / self.rate) if frame.time is None else frame.time
                if start is None:
                    start = stamp
                elif stamp - start < self._time - 1:  # a camera's clock has started again
                    start = stamp - self._time - float(1 / self.rate)
                self._time = max(self._time, stamp - start)
                pixels = reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                yield Frame(number, self._time, np.rot90(pixels, round(frame.rotation / 90)))

    def _decoded(self) -> Iterator[av.VideoFrame]:
        reached, damaged = 0.0, 0
        try:
            for packet in self._container.demux():  # sound may last longer than the picture
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream is self._stream:
                    try:
                        frames: list[Any] = packet.decode()
                    except av.FFmpegError:
                        damaged += 1
                        continue
                    damaged += packet.is_corrupt or any(frame.is_corrupt for frame in frames)
                    yield from frames
        except av.FFmpegError:
            damaged += 1
        if reached < self._stated_length() - _SLACK:
            self.fault = f"{self._path} is cut off at {self._time:.1f} s of {self._stated_length():.1f} s."
        elif damaged:
            self.fault = f"{self._path} is damaged or cut off: {damaged:,} frames could not be read whole."

    def _stated_length(self) -> float:
        if self._container.format.name == "avi":  # FFmpeg shortens its duration to what the file still holds
            return float(self._stream.frames * self._stream.time_base)
        return (self._container.duration or 0) / av.time_base


class ClipWriter:
    def __init__(self, container: Any, rate: Fraction) -> None:
        self._container, self._last = container, -1
        self._stream = container.add_stream("libx264", rate, {"preset": "veryfast"})
        self._stream.codec_context.time_base = _TICK

    def add(self, pixels: np.ndarray, time: float) -> None:
        if self._last < 0:  # H.264 needs even sides
            codec = self._stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        self._last = max(self._last + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._last, _TICK
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        if self._last >= 0:
            self._container.mux(self._stream.encode())


@contextmanager
def write_clip(path: Path, rate: Fraction) -> Iterator[ClipWriter]:
    with atomic(path) as temporary, av.open(f"file:{temporary.absolute()}", "w", "mp4") as container:
        yield (writer := ClipWriter(container, rate))
        writer.finish()
