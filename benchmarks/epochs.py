"""A whole epoch of each stage, and cams, through their commands, against the bare model. No grounding."""

import tempfile
from pathlib import Path

import click
import numpy as np
import torch

from lgnet import Predictor
from lgnet.cli.program import device_option
from lgnet.config import settings
from lgnet.modeling import global_branch, local_branch
from lgnet.modeling.devices import choose_device, exact_inference
from timing import folder_argument, photos, race, run_stage, show, vary, weights_option
from training_step import bare_step, make_batch, make_branch, plain_step, preset

_STEPS = 10


@click.command(help=__doc__)
@folder_argument
@device_option
@weights_option
@click.option("--images", default=10_000, help="A tenth of them is for validation.")
@click.option("--batch", default=32)
@click.option("--compile", "compiles", is_flag=True, help="Time stage 1 with --compile too.")
def main(folder: Path, device: str, weights: str, images: int, batch: int, compiles: bool) -> None:
    chosen = choose_device(device)
    weights = weights if weights in ("imagenet", "random") else str(Path(weights).resolve())
    stage1, stage2 = settings.Stage1(weights=weights), preset("fast", weights)
    first, second = (make_batch(stage, batch, chosen) for stage in (stage1, stage2))
    local, optimiser = make_branch(local_branch.LocalBranch, stage2, chosen)
    pixels, window = global_branch.centre_view(second["canvas"], stage2)
    arguments = pixels.float(), window, second["proposals"], second["affinity"]
    frozen = make_branch(global_branch.GlobalBranch, stage1, chosen)[0].eval()
    views = global_branch.centre_view(first["canvas"], stage1)[0].float()

    def both_views() -> torch.Tensor:
        with exact_inference(chosen):  # in the batch size that suits the device best
            return sum(frozen(part).sum() for part in 2 * views.split(16 if chosen.type == "cpu" else batch))

    bare = {
        "stage1": plain_step(stage1, first),
        "cams": both_views,
        "stage2": bare_step(lambda: local(*arguments).pooled(), optimiser, second["labels"]),
    }
    options = ["--dataset=own", "--force", "--set=proposals.source=grid"]  # a grid needs no Dask
    options.append("--set=grounding.enabled=false")  # the bare stage 1 is a plain classifier
    options += [
        f"--set={stage}.{setting}"
        for stage in ("stage1", "stage2")
        for setting in ("epochs=1", f"batch={batch}", f"weights={weights}")
    ]
    with tempfile.TemporaryDirectory() as work:
        vary(photos(folder, 2000), Path(work, "data/raw/own"), images)
        run_stage(work, "proposals", *options)
        for stage, step in bare.items():
            if stage == "stage2":
                run_stage(work, "affinity", *options)
            count = images if stage == "cams" else images * 9 // 10 // batch * batch
            line = [work, stage, *options, f"--device={device}"]
            steps = {"bare model": lambda step=step: [step() for _ in range(_STEPS)][-1].item()}
            commands = {"the command": lambda line=line: run_stage(*line)}
            if compiles and stage == "stage1":
                commands["with --compile"] = lambda line=line: run_stage(*line, "--compile")
            before, whole, after = race(steps, 2), race(commands, 1, warm_up=False), race(steps, 2)
            rates = {"bare model": 2 * _STEPS * batch / (before["bare model"] + after["bare model"])}
            rates |= {name: count / seconds for name, seconds in whole.items()}
            show(f"{stage} on {chosen}, {count:,} images", rates, "bare model")
        if chosen.type != "cpu":
            _compare_devices(Path(work, "data/own/model.safetensors"), photos(folder, 500), device)


def _compare_devices(model: Path, paths: list[Path], device: str) -> None:
    results = [Predictor(model, name).predict_batch(paths) for name in ("cpu", device)]
    on_cpu, on_device = (
        np.array([[a.probability for a in p.attributes.values()] for p in r]) for r in results
    )
    agreement = (np.abs(on_cpu - on_device) <= 1e-3).mean()
    click.echo(f"{agreement:.2%} of the probabilities on {device} are within 0.001 of the CPU's.")
    if agreement < 0.999:
        raise SystemExit(1)
