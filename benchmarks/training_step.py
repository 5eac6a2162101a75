"""Stage 2's training step against a plain classifier's, and against the authors' graph."""

import resource
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import click
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode
from torchvision.ops import roi_pool

from lgnet.base.console import print_table
from lgnet.cli.program import device_option
from lgnet.config import settings
from lgnet.config.presets import PRESETS
from lgnet.modeling import global_branch, local_branch
from lgnet.modeling.devices import choose_device, mixed_precision, place
from lgnet.modeling.guidance import activation_boxes, affinity
from lgnet.vision.edgeboxes import grid_boxes
from lgnet.vision.images import canvas_size
from lgnet_trainer.losses.weighted import weighted_loss
from lgnet_trainer.steps import make_optimiser, train_step
from lgnet_trainer.task import branch_task
from timing import race, show, weights_option

ATTRIBUTES, PROPOSALS = 26, 100
STEP_RUNS = (("fast", 16, 15), ("paper", 4, 5))  # preset, batch and rounds
BFLOAT16_RUN = (16, 10)


def make_batch(stage: settings.Stage2, size: int, device: torch.device) -> dict[str, torch.Tensor]:
    batch = {
        "canvas": torch.randint(256, (size, *canvas_size(stage), 3), dtype=torch.uint8),
        "labels": torch.randint(2, (size, ATTRIBUTES)),
        "proposals": torch.from_numpy(grid_boxes(PROPOSALS)).repeat(size, 1, 1),
        "affinity": torch.rand(size, ATTRIBUTES, PROPOSALS).half(),
        "global_logits": torch.randn(size, ATTRIBUTES),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


def make_branch(kind: type, stage: settings.Stage2, device: torch.device) -> tuple:
    branch = kind(stage, ATTRIBUTES, stage.weights)
    branch.backbone.freeze(stage.freeze)
    return place(branch, device).train(), make_optimiser(branch, stage)


def bare_step(forward: Callable, optimiser: torch.optim.Optimizer, labels: torch.Tensor) -> Callable:
    """Without augmentation and gradient clipping, both of which our own step includes."""
    rates = torch.full((ATTRIBUTES,), 0.2, device=labels.device)

    def step():
        with mixed_precision(labels.device):
            logits = forward()
        optimiser.zero_grad()
        (loss := weighted_loss(logits, labels, rates)).backward()
        optimiser.step()
        return loss

    return step


def our_step(stage: settings.Stage2, batch: dict[str, torch.Tensor]) -> Callable:
    device = batch["canvas"].device
    branch, optimiser = make_branch(local_branch.LocalBranch, stage, device)
    task = branch_task("stage2", stage, torch.full((ATTRIBUTES,), 0.2, device=device))
    return lambda: train_step(branch, optimiser, batch, task)


def plain_step(stage: settings.Stage2, batch: dict[str, torch.Tensor]) -> Callable:
    pixels = global_branch.centre_view(batch["canvas"], stage)[0].float()
    branch, optimiser = make_branch(global_branch.GlobalBranch, stage, pixels.device)
    return bare_step(lambda: branch(pixels), optimiser, batch["labels"])


def authors_step(stage: settings.Stage2, batch: dict[str, torch.Tensor]) -> Callable:
    """A live global branch, 100 regions of 14 x 14, and the tiled product."""
    pixels = global_branch.centre_view(batch["canvas"], stage)[0].float()
    frozen = make_branch(global_branch.GlobalBranch, stage, pixels.device)[0].eval()
    local, optimiser = make_branch(local_branch.LocalBranch, stage, pixels.device)
    trunk, last_block = local.backbone.split()

    def forward():
        with torch.no_grad():
            maps = F.conv2d(frozen.backbone(pixels), frozen.linear.weight[..., None, None]).float()
            boxes = activation_boxes(maps, settings.Cams(0.2, "all", False))
            weights = affinity(boxes, batch["proposals"], settings.Affinity(power=1))
        features = trunk(local.backbone.normalise(pixels)).float()
        cells = batch["proposals"] * torch.tensor(2 * features.shape[:1:-1], device=pixels.device)
        regions = roi_pool(features, list(cells), 14).contiguous(memory_format=torch.channels_last)
        vectors = F.dropout(last_block(regions).mean((2, 3))).unflatten(0, (-1, PROPOSALS))
        tile = weights.transpose(1, 2)[..., None] * vectors[:, :, None]
        return (tile.sum(1) * local.linear.weight).sum(-1) + local.linear.bias + maps.mean((2, 3))

    return bare_step(forward, optimiser, batch["labels"])


def gigaflops(step: Callable) -> float:
    with FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops() / 1e9


def preset(name: str, weights: str) -> settings.Stage2:
    return settings.Stage2(**PRESETS[name].get("stage2", {}) | {"weights": weights})


@click.command(help=__doc__)
@device_option
@weights_option
def main(device: str, weights: str) -> None:
    for name, size, rounds in STEP_RUNS:
        stage = preset(name, "random" if name == "paper" else weights)
        batch = make_batch(stage, size, choose_device(device))
        steps = {"authors' graph": authors_step(stage, batch)} if name == "paper" else {}
        steps |= {
            "plain classifier": plain_step(stage, batch),
            "stage 2, dense": our_step(replace(stage, head="dense"), batch),
            "stage 2, roi 3 x 3": our_step(replace(stage, head="roi", roi_size=3), batch),
        }
        # Reading the loss waits for the device.
        seconds = race({title: lambda step=step: step().item() for title, step in steps.items()}, rounds)
        rates = {title: size / value for title, value in seconds.items()}
        show(f"Training step, {name} preset, batch {size}", rates, next(iter(rates)))
        if name == "paper":  # the counter takes the fast backbone's grouped convolutions for full ones
            work = {title: gigaflops(step) for title, step in steps.items()}
            rows = [[title, f"{n / size:.1f}", f"{n / seconds[title]:.0f}"] for title, n in work.items()]
            print_table(["", "GFLOP an image", "GFLOP/s"], rows, "The arithmetic in those steps")


@click.command()
@weights_option
def bfloat16(weights: str) -> None:
    """The accurate preset's step on a CPU, with and without its bfloat16."""
    stage, (size, rounds) = preset("accurate", weights), BFLOAT16_RUN
    step = our_step(stage, make_batch(stage, size, torch.device("cpu")))
    without = mock.patch("lgnet.modeling.backbones.vit.cpu_bfloat16", nullcontext)(step)
    seconds = race({"float32": without, "as trained on this CPU": step}, rounds)
    rates = {title: size / value for title, value in seconds.items()}
    show(f"Training step, accurate preset, batch {size}", rates, "float32")


@click.command()
@device_option
@click.option("--batch", default=160)
def paper_memory(device: str, batch: int) -> None:
    """The memory of one stage-2 step of the paper preset: 100 regions of 14 x 14 an image."""
    stage, chosen = preset("paper", "random"), choose_device(device)
    loss = our_step(stage, make_batch(stage, batch, chosen))().item()
    on_gpu = chosen.type == "cuda"
    peak = (
        torch.cuda.max_memory_allocated()
        if on_gpu
        else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )
    click.echo(f"Batch {batch}: loss {loss:.2f}, peak {peak / 1e9:.1f} GB")
