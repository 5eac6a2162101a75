"""From JPEG files to results: LG-Net's models against plain classifiers, each at its best.

MODELS are .onnx or .safetensors files, or `starter`. The classifiers have random weights, which run as fast
as trained ones. They get our decoder, and stop at an array of decisions.
"""

import shutil
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click

from classifiers import Network, classifier_forms, load
from lgnet import Predictor
from lgnet.base.console import print_table
from lgnet.base.threads import batched, cores
from lgnet.cli.program import Model, module_command
from timing import folder_argument, photos, race, show

BASELINES = {"lcnet_100": "PP-LCNet", "resnet50": "ResNet-50"}
_SECONDS = 1.0  # for one turn of one entry

Run = Callable[[list[Path]], object]
Entry = tuple[str, str, str]  # model, runtime and form


def classifier_runs(name: str, folder: Path, paths: list[Path]) -> dict[Entry, tuple[Run, Run]]:
    """For many images and for one. With many, each core has a stream of its own."""
    pool = ThreadPoolExecutor(cores())

    def many(network: Network, size: int, paths: list[Path]) -> object:
        return list(pool.map(lambda batch: network(load(batch)) > 0, batched(paths, size)))

    def one(network: Network, paths: list[Path]) -> object:
        return network(load(paths)) > 0

    runs = {}
    for (runtime, form), make in classifier_forms(name, folder, paths).items():
        for size in (1, 4):
            entry = BASELINES[name], runtime, f"{form}, batch {size}"
            runs[entry] = partial(many, make(size, streams=cores()), size), partial(one, make(1, streams=1))
    return runs


def lgnet_runs(model: Path) -> dict[Entry, tuple[Run, Run]]:
    runs = {}
    for runtime in ("onnxruntime", "openvino") if model.suffix == ".onnx" else ("auto",):
        predictor = Predictor(model, "cpu", runtime=runtime)
        entry = model.name, runtime.replace("auto", "PyTorch"), ""
        runs[entry] = predictor.predict_batch, lambda paths, own=predictor: own.predict(paths[0])
    return runs


def rates(runs: dict[Entry, Run], paths: list[Path]) -> dict[Entry, float]:
    """Images a second. Each entry gets as many as keep it busy for a turn."""
    trial = race({entry: partial(run, paths[:32]) for entry, run in runs.items()}, 1)
    own = {entry: paths[: 32 * max(1, int(_SECONDS / trial[entry]))] for entry in runs}
    seconds = race({entry: partial(run, own[entry]) for entry, run in runs.items()}, 3, warm_up=False)
    return {entry: len(own[entry]) / seconds[entry] for entry in runs}


def latency(run: Run, paths: list[Path]) -> float:
    seconds = []
    for path in paths:
        start = time.perf_counter()
        run([path])
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


@click.command(help=__doc__)
@folder_argument
@click.argument("models", nargs=-1, required=True, type=Model(".onnx"))
def main(folder: Path, models: tuple[Path, ...]) -> None:
    warnings.simplefilter("ignore")
    paths, runs = photos(folder, 2000), {}
    with tempfile.TemporaryDirectory() as temporary:
        for name in BASELINES:
            runs |= classifier_runs(name, Path(temporary), paths[:32])
    for model in models:
        runs |= lgnet_runs(model)
    many = rates({entry: both[0] for entry, both in runs.items()}, paths)
    one = {entry: min(latency(both[1], paths[:31]) for _ in range(2)) for entry, both in runs.items()}
    rival = [entry for entry in runs if entry[0] == next(iter(BASELINES.values()))]
    best, quickest = max(many[entry] for entry in rival), min(one[entry] for entry in rival)
    rows = [
        [*e, f"{many[e]:,.0f}", f"{many[e] / best:.2f}", f"{1000 * one[e]:.2f}", f"{quickest / one[e]:.2f}"]
        for e in runs
    ]
    header = ["model", "runtime", "form", "images/s", "ratio", "ms for one", "ratio"]
    print_table(header, rows, f"{cores()} cores. Ratios are to {rival[0][0]}'s best.")


@click.command()
@folder_argument
@click.argument("model", type=Model(".onnx"))
@click.option("--images", default=20_000, show_default=True)
def command(folder: Path, model: Path, images: int) -> None:
    """`lgnet predict` on many files, start-up included, against `predict_batch` on the same."""
    sources, predictor = photos(folder, images), Predictor(model, "cpu")
    with tempfile.TemporaryDirectory() as temporary:
        (crops := Path(temporary, "crops")).mkdir()
        paths = [shutil.copy(sources[n % len(sources)], crops / f"{n}.jpg") for n in range(images)]
        predictor.predict_batch(paths[:64])
        entries: dict[str, Callable[[], object]] = {"predict_batch": lambda: predictor.predict_batch(paths)}
        for name in ("results.csv", "results.jsonl"):
            line = module_command("lgnet", "predict", model, crops, "-o", Path(temporary, name))
            entries[f"the command, to {name}"] = partial(
                subprocess.run, line, check=True, capture_output=True
            )
        seconds = race(entries, 1, warm_up=False)
    show(f"{images:,} files", {name: images / value for name, value in seconds.items()}, "predict_batch")
