"""`lgnet track` with the starter on VIDEO and its DETECTIONS, against decoding, and on a longer clip."""

import subprocess
import sys
import tempfile
from pathlib import Path

import av
import click

from lgnet import Tracker
from lgnet.base.console import print_table
from lgnet.cli.program import FILE, module_command
from lgnet.datasets.detections import Detections
from lgnet.tasks.track import Extras, track
from lgnet.vision.video import Clip
from timing import race

_ROUNDS = 3
_DECODE = (
    "import av, sys\nfor frame in av.open(sys.argv[1]).decode(video=0): frame.to_ndarray(format='rgb24')"
)


def peak_memory(command: list[str]) -> int:
    """In MB. A small process starts it, as a child's peak counts the parent that it was forked from."""
    script = (
        "import resource, subprocess, sys\nsubprocess.run(sys.argv[1:], check=True, capture_output=True)\n"
    )
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)"
    return int(subprocess.check_output([sys.executable, "-c", script, *command]))


def repeat(video: Path, detections: Path, frames: int, times: int, folder: Path) -> tuple[Path, Path]:
    clip, boxes = folder / f"long{video.suffix}", folder / "long.txt"
    with av.open(clip, "w") as target:
        for turn in range(times):
            with av.open(video) as source:
                own = source.streams.video[0]
                stream = target.streams[0] if turn else target.add_stream_from_template(own)
                stream.time_base = stream.time_base or own.time_base
                for packet in source.demux(own):
                    if packet.size:
                        shift = round(turn * frames / own.average_rate / packet.time_base)
                        packet.pts, packet.dts = (packet.pts or 0) + shift, packet.dts + shift
                        packet.stream = stream
                        target.mux(packet)
    rows = [line.split(",", 1) for line in detections.read_text().split()]
    boxes.write_text(
        "".join(f"{int(n) + turn * frames},{rest}\n" for turn in range(times) for n, rest in rows)
    )
    return clip, boxes


@click.command(help=__doc__)
@click.argument("video", type=FILE)
@click.argument("detections", type=FILE)
@click.option("--times", default=10, show_default=True, help="How much longer the second clip is.")
def main(video: Path, detections: Path, times: int) -> None:
    clip = Clip(video)
    frames = sum(1 for _ in clip)
    with tempfile.TemporaryDirectory() as temporary:
        folder, tracker = Path(temporary), Tracker("starter")

        def command(video: Path, detections: Path) -> list[str]:
            return module_command(
                "lgnet", "track", "starter", video, "--detections", detections, "-o", folder / "out"
            )

        def whole(line: list[str]) -> object:
            return subprocess.run(line, check=True, capture_output=True)

        entries = {
            "decoding alone": lambda: sum(1 for _ in Clip(video)),
            "tracking": lambda: track(tracker, video, Detections(detections), None, folder / "out", Extras()),
            "decoding alone, with start-up": lambda: whole([sys.executable, "-c", _DECODE, str(video)]),
            "the command, with start-up": lambda: whole(command(video, detections)),
        }
        seconds = race(entries, _ROUNDS)
        rows = [
            [name, f"{value:.2f}", f"{float(frames / clip.rate) / value:.1f}"]
            for name, value in seconds.items()
        ]
        print_table(["", "seconds", "times real time"], rows)
        both = {frames: (video, detections), times * frames: repeat(video, detections, frames, times, folder)}
        print_table(
            ["frames", "peak MB"], [[count, peak_memory(command(*own))] for count, own in both.items()]
        )
