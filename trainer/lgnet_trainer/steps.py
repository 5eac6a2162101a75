"""One training step, and a branch's logits on held-out images."""

import numpy as np
import torch
from torch import Tensor, nn

from lgnet.devices import exact_inference, mixed_precision
from lgnet.network import Parts, centre_view
from lgnet.settings import Stage1, Stage2, Training
from lgnet.threads import batched
from lgnet_trainer.augment import random_view
from lgnet_trainer.batches import Batch, Batches, Request
from lgnet_trainer.loss import weighted_loss
from lgnet_trainer.team import Team

_CLIP = 10.0


def make_optimiser(branch: nn.Module, settings: Training) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], list[Tensor]] = {}
    for name, parameter in branch.named_parameters():
        if parameter.requires_grad:
            groups.setdefault((name.startswith("backbone."), parameter.ndim > 1), []).append(parameter)
    options = [
        {
            "params": parameters,
            "peak_lr": settings.lr * (1 if in_backbone else settings.head_lr),
            "weight_decay": settings.weight_decay * is_matrix,
        }
        for (in_backbone, is_matrix), parameters in groups.items()
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(options, settings.lr, momentum=0.9, fused=True)
    return torch.optim.AdamW(options, settings.lr, fused=True)


def run_branch(branch: nn.Module, pixels: Tensor, window: Tensor, batch: Batch) -> Parts:
    if "affinity" in batch:
        return branch(pixels, window, batch["proposals"], batch["affinity"])
    return Parts.whole(branch(pixels))


def train_step(
    branch: nn.Module,
    optimiser: torch.optim.Optimizer,
    batch: Batch,
    rates: Tensor,
    settings: Stage1 | Stage2,
) -> Tensor:
    """Updates the branch, and returns the loss without waiting for the device."""
    pixels, window = random_view(batch["canvas"], settings)
    with mixed_precision(pixels.device):
        parts = run_branch(branch, pixels, window, batch)
    loss = _loss(parts, batch, rates, settings)
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_([p for group in optimiser.param_groups for p in group["params"]], _CLIP)
    optimiser.step()
    return loss.detach()


def _loss(parts: Parts, batch: Batch, rates: Tensor, settings: Stage1 | Stage2) -> Tensor:
    def pooled(offset: Tensor | float = 0.0) -> Tensor:
        return weighted_loss(parts.pooled() + offset, batch["labels"], rates)

    if isinstance(settings, Stage1) or settings.loss == "own":
        return pooled()
    if settings.loss == "sum":
        return pooled(batch["global_logits"])
    # Attention learns from the pooled logit alone. Here it would only seek out the parts that agree already.
    each = weighted_loss(parts.logits, batch["labels"], rates, parts.weights.detach())
    return (each + pooled()) / 2 if settings.pooling == "attention" else each


def predict_logits(branch: nn.Module, data: Batches, rows: np.ndarray, team: Team) -> Tensor:
    """(len(rows), C) logits of this branch alone, on the CPU of every process."""
    size = 16 if team.device.type == "cpu" else 128
    requests = [Request.plain(np.array(part)) for part in batched(team.share(rows), size)]
    branch.eval()
    parts = []
    for batch in data.stream(requests, team.device, team.size):
        with exact_inference(team.device):
            parts.append(run_branch(branch, *centre_view(batch["canvas"], data.branch), batch).pooled())
    own = torch.cat(parts).cpu() if parts else torch.zeros(0, len(data.index.attributes))
    return torch.cat(team.gather(own))
