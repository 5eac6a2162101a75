"""The `lgnet` commands for those who start from their own footage."""

from pathlib import Path

import click

from lgnet.cli.options import OUTPUT, Load, detector_options, forest_option, load_quickly, with_model
from lgnet.cli.program import FILE, Model, device_option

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
    from lgnet.datasets.detections import Detections
    from lgnet.inference.detecting import load_detector
    from lgnet.inference.tracker import Tracker

    if detections and detector:
        raise click.UsageError("Pass --detections or --detector, not both.")
    source = (
        Detections(detections, min_score)
        if detections
        else load_detector(detector, load.keywords["device"], min_score)
    )
    rate = rate or (None if detections else _DETECTOR_RATE)
    count = tracking.track(
        Tracker(load_quickly(load, model)), video, source, rate, output, tracking.Extras(draw, crops)
    )
    click.echo(f"Wrote {count:,} {'person' if count == 1 else 'people'} to {output / 'people.csv'}")


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--attribute",
    "-a",
    "names",
    metavar="NAME",
    multiple=True,
    help='Such as "hard hat", "vest: an orange safety vest" or "top colour=red,blue,black".',
)
@click.option("--output", "-o", type=OUTPUT, required=True, help="The .csv table to make, or to add to.")
@click.option("--model", type=Model(".onnx"), help="Ask this trained model, or `starter`, and not SigLIP 2.")
@click.option("--weights", type=FILE, help="SigLIP 2's model.safetensors. Default: download it.")
@device_option
@forest_option
def label(
    inputs: tuple[str, ...],
    names: tuple[str, ...],
    output: Path,
    model: Path | None,
    weights: Path | None,
    device: str,
    forest: Path | None,
) -> None:
    """Make a first table of labels for crops, from the attributes' names alone.

    The labels are model-made. Your own cells are never changed, and the next run learns from them.
    """
    from lgnet.inference.predictor import Predictor
    from lgnet.tasks import label as labelling
    from lgnet.tasks.label.labellers import ByModel, ByName
    from lgnet.tasks.label.questions import parse_questions

    if output.suffix.lower() != ".csv":
        raise click.UsageError("--output must end in .csv. Save a workbook as CSV first.")
    questions, cache = parse_questions(names), output.with_name(f".{output.stem}.descriptions")
    labeller = (
        ByModel(questions, Predictor(model, device, forest=forest))
        if model
        else ByName(questions, str(weights or ""), device, cache)
    )
    labelling.label(labeller, inputs, output)
