"""What the training loop needs to know about one kind of training, and that of either branch."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lgnet.base.console import progress
from lgnet.base.threads import batched
from lgnet.config.settings import Stage1, Stage2, Training
from lgnet.evaluation.metrics import COMMON, Scorer
from lgnet.modeling.devices import exact_inference
from lgnet.modeling.global_branch import centre_view
from lgnet.modeling.grounded_branch import Sights
from lgnet.modeling.local_branch import Parts
from lgnet_trainer.augment import random_view
from lgnet_trainer.batches import Batch, Batches, Request
from lgnet_trainer.losses.weighted import weighted_loss
from lgnet_trainer.team import Team


@dataclass(frozen=True)
class Validation:
    score: float  # the epoch with the highest is kept; NaN stops the run
    record: dict[str, float | None]  # for the learning curves
    logits: Tensor  # handed back for the best epoch


@dataclass(frozen=True)
class Task:
    name: str  # the section of its settings
    settings: Training
    augment: Callable[[Batch], Batch]
    forward: Callable[[nn.Module, Batch], Any]  # runs in mixed precision
    loss: Callable[[Any, Batch], Tensor]
    validate: Callable[[nn.Module, Batches, Team], Validation]


def branch_task(name: str, settings: Stage1 | Stage2, rates: Tensor) -> Task:
    """`rates` are the attributes' shares of positives, on the training device."""
    loss = importlib.import_module(f"lgnet_trainer.losses.{settings.loss}").loss

    def validate(branch: nn.Module, data: Batches, team: Team) -> Validation:
        rows = data.index.rows("val")
        own = predict_logits(branch, data, rows, team)
        if not own.isfinite().all():
            return Validation(np.nan, {}, own)
        trained, labels = (
            own + data.global_logits(rows) if settings.residual else own,
            data.index.labels[rows],
        )
        scorer = Scorer(labels, trained.numpy(), trained.numpy() >= 0)
        # The AP of an attribute with few positives is mostly noise, so it has less say.
        say = np.minimum(scorer.positives / COMMON, 1)[scorer.scored]
        score = float(scorer.per_attribute()["AP"][scorer.scored] @ say / max(say.sum(), 1e-9))
        val_loss = weighted_loss(trained, torch.from_numpy(labels), rates.cpu()).item()
        # Model-made labels help to choose the epoch, but are no truth to report.
        shown = Scorer(data.index.truth[rows], trained.numpy(), trained.numpy() >= 0)
        return Validation(score, {"val_loss": val_loss, "val_mAP": shown.scores()["mAP"]}, own)

    return Task(
        name,
        settings,
        lambda batch: with_view(batch, *random_view(batch["canvas"], settings)),
        run_branch,
        lambda parts, batch: loss(parts, batch, rates),
        validate,
    )


def with_view(batch: Batch, pixels: Tensor, window: Tensor) -> Batch:
    return batch | {"pixels": pixels, "window": window}


def run_branch(branch: nn.Module, batch: Batch) -> Parts | Sights:
    if "affinity" in batch:
        return branch(batch["pixels"], batch["window"], batch["proposals"], batch["affinity"])
    found = branch(batch["pixels"])
    return Parts.whole(found) if isinstance(found, Tensor) else found


def predict_logits(branch: nn.Module, data: Batches, rows: np.ndarray, team: Team) -> Tensor:
    """(len(rows), C) logits of this branch alone."""

    def logits(batch: Batch) -> Tensor:
        return run_branch(branch, with_view(batch, *centre_view(batch["canvas"], data.branch))).pooled()

    return predict(branch, logits, data, rows, team)


def predict(
    module: nn.Module, run: Callable[[Batch], Tensor], data: Batches, rows: np.ndarray, team: Team
) -> Tensor:
    """What `run` gets from the module for each row, on the CPU of every process."""
    size = 16 if team.device.type == "cpu" else 128
    requests = [Request.plain(np.array(part)) for part in batched(team.share(rows), size)]
    module.eval()
    parts = []
    with progress("predict", len(team.share(rows)), hidden=len(rows) < 2000 or not team.leads) as bar:
        for batch in data.stream(requests, team.device, team.size):
            with exact_inference(team.device):
                parts.append(run(batch))
            bar.update(len(parts[-1]))
    return torch.cat([part for own in team.gather([part.cpu() for part in parts]) for part in own])
