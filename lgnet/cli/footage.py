"""The `lgnet` commands for those who start from their own footage."""

from pathlib import Path

import click

from lgnet.cli.options import Load, detector_options, with_model
from lgnet.cli.program import FILE

_DETECTOR_RATE = 3


@click.command()
@with_model
@click.argument("video", type=FILE)
@click.option(
    "--output", "-o", type=click.Path(path_type=Path, file_okay=False), required=True, metavar="DIR"
)
@click.option("--detections", type=FILE, help="Person boxes in the MOT format, in place of the detector.")
@detector_options
@click.option(
    "--rate",
    type=click.FloatRange(0.5),
    help=f"Frames a second. Default: {_DETECTOR_RATE} with the detector, and all with --detections.",
)
@click.option("--draw", is_flag=True, help="Also write drawn.mp4, with boxes and attributes.")
@click.option("--crops", is_flag=True, help="Also write crops/, ready to label and train on.")
def track(
    model: Path,
    load: Load,
    video: Path,
    output: Path,
    detections: Path | None,
    detector: str,
    min_score: float | None,
    rate: float | None,
    draw: bool,
    crops: bool,
) -> None:
    """Follow the people in a clip, and write a row for each to DIR/people.csv."""
    from lgnet.base.extras import extras_named

    with extras_named("video"):
        from lgnet.tasks import track as tracking
    from lgnet.inference.detecting import Detections, load_detector
    from lgnet.inference.tracker import Tracker

    if detections and detector:
        raise click.UsageError("Pass --detections or --detector, not both.")
    source = (
        Detections(detections, min_score)
        if detections
        else load_detector(detector, load.keywords["device"], min_score)
    )
    rate = rate or (None if detections else _DETECTOR_RATE)
    count = tracking.track(Tracker(load(model)), video, source, rate, output, tracking.Extras(draw, crops))
    click.echo(f"Wrote {count:,} {'person' if count == 1 else 'people'} to {output / 'people.csv'}")
