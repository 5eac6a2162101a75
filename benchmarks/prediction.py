"""From JPEG files to results: an LG-Net model against plain classifiers, each under every runtime."""

import copy
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import cv2
import numpy as np
import onnxruntime
import timm
import torch

from lgnet import Predictor
from lgnet.base.console import print_table
from lgnet.base.threads import batched, cores
from lgnet.inference.export import export_model
from timing import folder_argument, photos, race

BASELINES = {"resnet50": "ResNet-50", "lcnet_100": "PP-LCNet"}
HEIGHT, WIDTH = 256, 192

Run = Callable[[list[Path]], object]


def load(paths: list[Path]) -> np.ndarray:
    images = [cv2.resize(cv2.imread(str(path)), (WIDTH, HEIGHT)) for path in paths]
    return cv2.dnn.blobFromImages(images, 1 / 58, mean=(124, 116, 104), swapRB=True)


def classifier_runs(name: str, folder: Path) -> dict[str, Run]:
    """Random weights, which run as fast as trained ones."""
    model = timm.create_model(name, num_classes=26).eval()
    for norm in model.modules():
        if isinstance(
            norm, torch.nn.BatchNorm2d
        ):  # timm starts some at zero, which an optimiser could exploit
            torch.nn.init.uniform_(norm.weight, 0.5, 1)
    example, file = torch.rand(2, 3, HEIGHT, WIDTH), folder / f"{name}.onnx"
    shapes = [{0: torch.export.Dim("batch")}]
    torch.onnx.export(model, (example,), file, input_names=["x"], dynamic_shapes=shapes, verbose=False)
    with torch.no_grad():
        traced = torch.jit.trace(copy.deepcopy(model).to(memory_format=torch.channels_last), example)
        frozen = torch.jit.freeze(traced)

    def session(threads: int) -> Callable[[list[Path]], object]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        runtime = onnxruntime.InferenceSession(file, options)
        return lambda paths: runtime.run(None, {"x": load(paths)})[0] > 0

    def with_torch(paths: list[Path]) -> object:
        with torch.inference_mode():
            return frozen(torch.from_numpy(load(paths)).contiguous(memory_format=torch.channels_last)) > 0

    wide, narrow, pool = session(cores()), session(1), ThreadPoolExecutor(cores())
    return {
        "PyTorch, frozen": lambda paths: [with_torch(batch) for batch in batched(paths, 8)],
        "onnxruntime": lambda paths: [wide(batch) for batch in batched(paths, 8)],
        "onnxruntime, a stream per core": lambda paths: list(pool.map(narrow, batched(paths, 2))),
    }


def lgnet_run(model: Path) -> Run:
    predictor = Predictor(model, "cpu")
    return lambda paths: predictor.predict(paths[0]) if len(paths) == 1 else predictor.predict_batch(paths)


def latency(run: Run, paths: list[Path]) -> float:
    seconds = []
    for path in paths:
        start = time.perf_counter()
        run([path])
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@folder_argument
def main(model: Path, folder: Path) -> None:
    warnings.simplefilter("ignore")
    paths = photos(folder, 128)
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        export_model(model, work / "model.onnx")
        export_model(model, work / "fixed.onnx", fixed_boxes=True)
        runs = {
            "LG-Net | PyTorch": lgnet_run(model),
            "LG-Net | onnxruntime": lgnet_run(work / "model.onnx"),
            "LG-Net, fixed boxes | onnxruntime": lgnet_run(work / "fixed.onnx"),
        }
        for name, title in BASELINES.items():
            runs |= {f"{title} | {runtime}": run for runtime, run in classifier_runs(name, work).items()}
    seconds = race({name: lambda run=run: run(paths) for name, run in runs.items()}, 3)
    best = min(value for name, value in seconds.items() if name.startswith("ResNet-50"))
    rows = [
        [
            *name.split(" | "),
            f"{len(paths) / value:.1f}",
            f"{best / value:.2f}",
            f"{1000 * latency(runs[name], paths[:41]):.1f}",
        ]
        for name, value in seconds.items()
    ]
    print_table(["model", "runtime", "images/s", "x ResNet-50", "ms at batch 1"], rows, f"{cores()} cores")
