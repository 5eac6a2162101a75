"""The optimiser, and one training step."""

import torch
from torch import Tensor, nn

from lgnet.config.settings import Training
from lgnet.modeling.devices import mixed_precision
from lgnet_trainer.batches import Batch
from lgnet_trainer.task import Task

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
            "weight_decay": settings.weight_decay if is_matrix else 0.0,
        }
        for (in_backbone, is_matrix), parameters in groups.items()
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(options, settings.lr, momentum=0.9, fused=True)
    return torch.optim.AdamW(options, settings.lr, fused=True)


def train_step(module: nn.Module, optimiser: torch.optim.Optimizer, batch: Batch, task: Task) -> Tensor:
    """Updates the module, and returns the loss without waiting for the device."""
    batch = task.augment(batch)
    with mixed_precision(batch["canvas"].device):
        outputs = task.forward(module, batch)
    loss = task.loss(outputs, batch)
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_([p for group in optimiser.param_groups for p in group["params"]], _CLIP)
    optimiser.step()
    return loss.detach()
