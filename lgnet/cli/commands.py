"""The `lgnet` command. Imports wait until a command runs, which keeps `--help` quick."""

from __future__ import annotations

import functools
import io
import sys
from pathlib import Path
from typing import Any

import click

from lgnet.cli import footage
from lgnet.cli.options import OUTPUT, Load, detector_options, forest_option, load_quickly, with_model
from lgnet.cli.program import FILE, PATH, Model, program
from lgnet.store.starter import STARTER, model_path

_MANY = 5000  # images


@program
def main() -> None:
    """Use a trained LG-Net model. MODEL is a model file, or `starter` for the one that comes with LG-Net.

    To train your own, start with `lgnet-pipeline init`.
    """


main.add_command(footage.track)
main.add_command(footage.label)


@main.command()
@with_model
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--output", "-o", type=OUTPUT, help="A .csv or .jsonl file. Default: standard output.")
@click.option(
    "--format", "form", type=click.Choice(["table", "csv", "jsonl"]), help="Default: by --output, or table."
)
@click.option("--threshold", type=click.FloatRange(0, 1), help="One threshold in place of the fitted ones.")
@click.option("--all-boxes", is_flag=True, help="Give boxes also for attributes that are not present.")
@click.option("--detect", is_flag=True, help="The images are whole frames: find the people in them first.")
@detector_options
@click.option("--batch-size", type=click.IntRange(1, 4096), help="Changes the speed alone.")
def predict(
    model: Path,
    load: Load,
    inputs: tuple[str, ...],
    output: Path | None,
    form: str | None,
    detect: bool,
    detector: str,
    min_score: float | None,
    **options: Any,
) -> None:
    """Predict the attributes of images, given as files, folders or globs."""
    from lgnet.base.user_output import check_output, output_file
    from lgnet.inference.detecting import load_detector
    from lgnet.inference.image_paths import Predictions, expand
    from lgnet.inference.prediction_files import FORMATS, holds_records, write_records

    form = form or (FORMATS.get(output.suffix.lower()) if output else "table")
    if form is None:
        raise click.UsageError("--output must end in .csv or .jsonl, or come with --format.")
    if output:
        check_output(output, "a file of predictions", holds_records)
    paths = expand(inputs)
    predictor = load_quickly(load, model, **options) if len(paths) < _MANY else load(model, **options)
    finder = load_detector(detector, load.keywords["device"], min_score) if detect or detector else None
    predictions = Predictions(predictor, paths, output is None and sys.stdout.isatty(), finder)
    if output is None:
        if form != "table" and isinstance(sys.stdout, io.TextIOWrapper):  # data, whatever the platform
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write_records(predictions, form, sys.stdout)
    else:
        encoding = "utf-8-sig" if form == "csv" else "utf-8"  # Excel needs the mark
        with (
            output_file(output) as path,
            path.open("w", encoding=encoding, newline="") as file,
        ):
            write_records(predictions, form, file)
    predictions.finish()


@main.command()
@functools.partial(with_model, starter=".safetensors")
@click.argument("image", type=FILE)
@click.option("--attribute", "-a", "names", metavar="NAME", multiple=True, help="Default: those present.")
@click.option("--output", "-o", type=OUTPUT, help="Default: IMAGE's name with .explained.png, here.")
def explain(model: Path, load: Load, image: Path, names: tuple[str, ...], output: Path | None) -> None:
    """Draw each attribute's activation map, box and proposals."""
    from lgnet.base.errors import find_name
    from lgnet.tasks.explain import draw_explanations, explain
    from lgnet.vision.contact_sheet import check_picture

    output = output or Path(f"{image.stem}.explained.png")
    if output.exists() and output.samefile(image):
        raise click.UsageError("--output would replace the image itself.")
    check_picture(output)
    predictor = load(model)
    explanations = explain(predictor, image)
    chosen = [explanations[find_name(name, predictor.attributes)] for name in names]
    explanations.sort(key=lambda found: -found.probability)
    chosen = chosen or [found for found in explanations if found.present] or explanations[:4]
    draw_explanations(predictor.pixels(image), chosen, output, image.name)
    click.echo(f"Wrote {output}")


class _Search(click.Command):
    """Terms such as -Logo start with a minus, so a real short option would take their letters for itself."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [{"-o": "--output", "-h": "--help"}.get(word, word) for word in args])


@main.command(cls=_Search, context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@with_model
@click.argument("words", metavar="[INPUT]... DESCRIPTION", nargs=-1, required=True)
@click.option("--top", type=click.IntRange(1), default=16, show_default=True, help="How many images to list.")
@click.option(
    "--output", "--sheet", type=OUTPUT, help="Draw the first 200 on a contact sheet (.png). Also -o."
)
def search(model: Path, load: Load, words: tuple[str, ...], top: int, output: Path | None) -> None:
    """Rank images by a description. Saved predictions, or the folder of `lgnet track`, can stand in for
    MODEL and INPUT.

    \b
    lgnet search model.safetensors crops/ "Backpack Hat -LongSleeve"
    lgnet search predictions.jsonl "Backpack Hat -LongSleeve"
    lgnet search tracked/ "HandBag or ShoulderBag or Backpack"
    """
    from lgnet.inference.image_paths import Predictions, expand
    from lgnet.inference.prediction_files import FORMATS
    from lgnet.tasks.search import draw_matches, parse_query, print_matches, rank, read_saved, split_words
    from lgnet.vision.contact_sheet import check_picture

    if unknown := [word for word in words if word.startswith("--")]:
        raise click.NoSuchOption(unknown[0])
    if output:
        check_picture(output)
    if model.suffix.lower() in FORMATS:
        records, attributes = read_saved(model)
        description = " ".join(words)
    else:
        predictor = load(model)
        attributes = predictor.attributes
        inputs, description = split_words(words, attributes)
        records = Predictions(predictor, expand(inputs))
    query = parse_query(description, attributes)
    matches = rank(records, query, top)
    print_matches(matches, query)
    if output:
        draw_matches(matches[:200], query, output, description)
    if isinstance(records, Predictions):
        records.finish()


@main.command()
@click.argument("model", type=Model(".safetensors"))
@click.option("--output", "-o", type=OUTPUT, required=True, help="The .onnx file to write.")
@click.option("--int8", is_flag=True, help="Compute in 8 bits, which is faster on a CPU.")
@click.option("--edge", is_flag=True, help="One float NCHW input, for OpenCV's DNN module and the like.")
@click.option("--batch", type=click.IntRange(1, 256), help="Fix the number of images. Default: any.")
@click.option(
    "--fixed-boxes", is_flag=True, help="Put a grid of boxes inside, so that no proposals are needed."
)
@click.option("--check", metavar="INPUT", multiple=True, help="Check on these images, not on drawn ones.")
@forest_option
def export(model: Path, output: Path, check: tuple[str, ...], forest: Path | None, **options: Any) -> None:
    """Export a model to one ONNX file, checked against PyTorch."""
    if output.suffix.lower() != ".onnx":
        raise click.UsageError("--output must end in .onnx.")
    from lgnet.inference.export import Form, copy_starter, export_model, sidecar
    from lgnet.inference.export.check import TOLERANCE
    from lgnet.inference.image_paths import expand

    form = Form(**options)
    if model == model_path(STARTER) and form == Form(int8=True) and not check:
        copy_starter(output)
        click.echo(f"Wrote {output}, a copy of the starter's own 8-bit export.")
        return
    result = export_model(model, output, form, expand(check), forest)
    change, moved = result.change, result.from_original
    written = f"{output} and {sidecar(output)}" if form.edge else output
    images = f"{result.images} {'images' if check or form.int8 else 'drawn images'}"
    reference = "PyTorch's with the same grid" if moved or form.fixed_boxes else "PyTorch's"
    if form.int8:
        click.echo(
            f"Wrote {written}. On {images}, {change.same:.2%} of its decisions agree with {reference}, and "
            f"{change.clear_same:.2%} of the clear ones. Probabilities move by {change.mean_gap:.3f} "
            "on average."
        )
    else:
        click.echo(
            f"Wrote {written}. On {images}, {change.close:.2%} of its probabilities are within {TOLERANCE} "
            f"of {reference}; the largest gap is {change.largest_gap:.1e}."
        )
    if moved:
        click.echo(
            f"The grid makes it another model. Against the original with EdgeBoxes, probabilities move by up "
            f"to {moved.largest_gap:.3f}, and {1 - moved.same:.2%} of the decisions change."
        )
        if not check and not form.int8:
            click.echo("To see that on real crops, pass --check FOLDER.")


@main.command()
@with_model
@click.option("--dataset", metavar="NAME", help="A benchmark's name, or one listed in params.yaml here.")
@click.option("--root", type=PATH, help="The dataset's folder. With it, no params.yaml is read.")
@click.option(
    "--set", "overrides", metavar="KEY=VALUE", multiple=True, help="A setting, such as dataset.partition=2."
)
@click.option(
    "--split",
    metavar="NAME",
    help="train, val, test or all. Default: test, or else all, without the images that the model has seen.",
)
@click.option(
    "--match", "pairs", metavar="OURS:THEIRS", multiple=True, help="Pair attributes whose names differ."
)
@click.option("--boxes", type=FILE, help="Score the boxes, not the labels, against this table of true ones.")
@click.option(
    "--against", type=Model(".onnx"), help="Another model or file of predictions, for paired differences."
)
@click.option("--output", "-o", type=OUTPUT, help="Write all scores to this JSON file.")
def evaluate(
    model: Path,
    load: Load,
    pairs: tuple[str, ...],
    boxes: Path | None,
    against: Path | None,
    output: Path | None,
    **source: Any,
) -> None:
    """Score a model on any labelled dataset, matching attributes by name.

    Saved predictions (.csv or .jsonl), also another method's, can stand in for MODEL.
    """
    from lgnet.base.files import json_text
    from lgnet.base.user_output import check_output, output_file
    from lgnet.inference.prediction_files import FORMATS
    from lgnet.tasks.contenders import Model, SavedPredictions
    from lgnet.tasks.evaluate import holds_scores, print_summary, score_dataset
    from lgnet.tasks.evaluate_boxes import print_box_scores, score_boxes

    if any(":" not in pair for pair in pairs):
        raise click.UsageError("--match takes the model's name and the dataset's, as in Hat:accessoryHat.")
    if output:
        check_output(output, "a file of scores", holds_scores)
    matches = [pair.split(":", 1) for pair in pairs]
    if boxes:
        if against or source["dataset"] or source["overrides"] or model.suffix.lower() in FORMATS:
            raise click.UsageError("--boxes scores one model, and takes no --against, --dataset or --set.")
        root = source["root"] or boxes.parent
        summary = score_boxes(load(model, all_boxes=True), boxes, root, source["split"], matches)
        print_box_scores(summary)
    else:
        files = [model, against] if against else [model]
        contenders = [
            SavedPredictions(file) if file.suffix.lower() in FORMATS else Model(load(file)) for file in files
        ]
        summary = score_dataset(contenders, aliases=dict(matches), **source)
        distinct = len({file.name for file in files}) == len(files)
        print_summary(summary, [file.name if distinct else str(file) for file in files])
    if output:
        with output_file(output) as path:
            path.write_bytes(json_text(summary).encode(errors="backslashreplace"))
