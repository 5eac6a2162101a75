"""The arguments and options that several `lgnet` commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from lgnet.cli.program import FILE, Model, device_option

if TYPE_CHECKING:
    from lgnet.inference.predictor import Predictor

Load: TypeAlias = "functools.partial[Predictor]"
OUTPUT = click.Path(path_type=Path, dir_okay=False)
forest_option = click.option(
    "--forest", type=FILE, help="The structured forest, if the model was trained with one."
)


def with_model(function: Callable[..., None], starter: str = ".onnx") -> Callable[..., None]:
    """Turns the MODEL argument and its options into `load`, which makes a file's `Predictor`."""

    @click.argument("model", type=Model(starter))
    @device_option
    @click.option(
        "--runtime",
        type=click.Choice(["auto", "onnxruntime", "openvino"], case_sensitive=False),
        default="auto",
        help="For an .onnx model. Default: the fastest that is installed.",
    )
    @forest_option
    @functools.wraps(function)
    def command(model: Path, device: str, runtime: str, forest: Path | None, **rest: Any) -> None:
        from lgnet.inference.predictor import Predictor

        function(model, functools.partial(Predictor, device=device, runtime=runtime, forest=forest), **rest)

    return command


def detector_options(function: Callable[..., None]) -> Callable[..., None]:
    name = click.option(
        "--detector",
        metavar="NAME",
        default="",
        help="On Hugging Face, or a folder. Default: facebook/detr-resnet-50.",
    )
    score = click.option(
        "--min-score", type=float, help="Of a person box. Default: 0.9, or 0.5 for those of a file."
    )
    return name(score(function))


def load_quickly(load: Load, model: Path, **options: Any) -> "Predictor":
    """For a short job, in which OpenVINO would not make up for its slow start."""
    is_open = load.keywords["runtime"] == "auto" and model.suffix.lower() == ".onnx"
    return load(model, **options, **{"runtime": "onnxruntime"} if is_open else {})
