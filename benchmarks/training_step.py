"""Stage 2's training step against a plain classifier's, and against the authors' graph."""

from collections.abc import Callable
from dataclasses import replace

import click
import torch
import torch.nn.functional as F
from timing import race, show
from torchvision.ops import roi_pool

from lgnet import network, settings
from lgnet.commands import device_option, keep_freed_memory
from lgnet.devices import choose_device, mixed_precision, place
from lgnet.guidance import activation_boxes, affinity
from lgnet.images import canvas_size
from lgnet.params import preset_settings
from lgnet.proposals import grid_boxes
from lgnet_trainer.loss import weighted_loss
from lgnet_trainer.start import part_of
from lgnet_trainer.steps import make_optimiser, train_step

ATTRIBUTES, PROPOSALS = 26, 100


def steps(stage2: settings.Stage2, size: int, device: torch.device, authors: bool) -> dict[str, Callable]:
    """All share the backbone, its frozen layers, the memory format, the optimiser and the loss."""
    rates = torch.full((ATTRIBUTES,), 0.2, device=device)
    batch = {
        "canvas": torch.randint(256, (size, *canvas_size(stage2), 3), dtype=torch.uint8),
        "labels": torch.randint(2, (size, ATTRIBUTES)),
        "proposals": torch.from_numpy(grid_boxes(PROPOSALS)).repeat(size, 1, 1),
        "affinity": torch.rand(size, ATTRIBUTES, PROPOSALS).half(),
        "global_logits": torch.randn(size, ATTRIBUTES),
    }
    batch = {name: tensor.to(device) for name, tensor in batch.items()}
    pixels = network.centre_view(batch["canvas"], stage2)[0].float()

    def prepare(kind, **changes):
        branch = kind(part_of(replace(stage2, **changes), settings.LocalBranch), ATTRIBUTES)
        branch.backbone.freeze(stage2.freeze)
        return place(branch, device).train(), make_optimiser(branch, stage2)

    def bare(forward, optimiser):
        """No augmentation and no gradient clipping, both of which our own steps include."""

        def step():
            with mixed_precision(device):
                logits = forward()
            optimiser.zero_grad()
            (loss := weighted_loss(logits, batch["labels"], rates)).backward()
            optimiser.step()
            return loss.item()

        return step

    def ours(**changes):
        branch, optimiser = prepare(network.LocalBranch, **changes)
        return lambda: train_step(branch, optimiser, batch, rates, stage2).item()

    plain, plain_optimiser = prepare(network.GlobalBranch)
    entries = {
        "plain classifier": bare(lambda: plain(pixels), plain_optimiser),
        "stage 2, dense": ours(head="dense"),
        "stage 2, roi 3 x 3": ours(head="roi", roi_size=3),
    }
    if not authors:
        return entries
    frozen, (local, optimiser) = prepare(network.GlobalBranch)[0].eval(), prepare(network.LocalBranch)

    def authors_graph():
        with torch.no_grad():
            maps = F.conv2d(frozen.backbone(pixels), frozen.linear.weight[..., None, None]).float()
            boxes = activation_boxes(maps, settings.Cams(0.2, "all", False))
            weights = affinity(boxes, batch["proposals"], settings.Affinity()).float()
        trunk, last_block = local.backbone.split()
        features = trunk(local.backbone.normalise(pixels)).float()
        cells = batch["proposals"] * torch.tensor(2 * features.shape[:1:-1], device=device)
        regions = roi_pool(features, list(cells), 14).contiguous(memory_format=torch.channels_last)
        vectors = F.dropout(last_block(regions).mean((2, 3))).unflatten(0, (size, PROPOSALS))
        tile = weights.transpose(1, 2)[..., None] * vectors[:, :, None]
        return (tile.sum(1) * local.linear.weight).sum(-1) + local.linear.bias + maps.mean((2, 3))

    return entries | {"authors' graph": bare(authors_graph, optimiser)}


@click.command(help=__doc__)
@device_option
def main(device: str) -> None:
    keep_freed_memory()
    for preset, size, rounds in (("fast", 32, 15), ("paper", 4, 3)):
        entries = steps(
            preset_settings(preset).stage2, size, choose_device(device), authors=preset == "paper"
        )
        rates = {name: size / seconds for name, seconds in race(entries, rounds).items()}
        show(
            f"Training step, {preset} preset, batch {size}",
            rates,
            list(rates)[-1 if preset == "paper" else 0],
        )


if __name__ == "__main__":
    main()
