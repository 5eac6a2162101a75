"""Trains a model that is a global branch and nothing else, as stage 1 and the student are."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Branch, Stage1
from lgnet.config.validation import build
from lgnet.modeling.devices import place
from lgnet.modeling.global_branch import GlobalBranch, centre_view
from lgnet.modeling.grounded_branch import GroundedBranch
from lgnet.modeling.model_file import save_model
from lgnet.modeling.network import LGNet
from lgnet.store.card import ModelCard, Ties
from lgnet.store.seen import Seen
from lgnet.store.workspace import Job, Source
from lgnet_trainer.batches import Batches
from lgnet_trainer.calibration import calibrate, decision_fields
from lgnet_trainer.grounded import MappedBatches, calibrate_zones, grounded_task
from lgnet_trainer.loop import fit
from lgnet_trainer.start import new_branch, part_of, seen_by
from lgnet_trainer.task import branch_task, predict
from lgnet_trainer.team import Team


def train_one_branch(
    job: Job, settings: Stage1, seed: int, team: Team, taught_by: Source, **card_fields: Any
) -> None:
    """`taught_by` is the file with the part maps, if there are any."""
    stage = job.header.kind
    if settings.residual:
        raise LGNetError(f"{stage}.loss cannot be sum, which adds to stage 1. Use own.")
    network, details = part_of(settings, Branch), taught_by.header.details
    ties = build(Ties, details["grounding"]) if details["grounding"] else None
    data = (MappedBatches if ties else Batches)(job.inputs, network)
    seen = seen_by(settings, data.index)
    seen = seen | Seen.of(taught_by.header) if "seen" in details else seen
    index = data.index = data.index.apart_from(seen)
    torch.manual_seed(seed)

    def make(weights: str) -> GlobalBranch | GroundedBranch:
        if ties:
            return GroundedBranch(network, ties, weights)
        return GlobalBranch(network, len(index.attributes), weights)

    stage1: Path | None = job.inputs["stage1"].path if "stage1" in job.inputs else None
    branch = new_branch(make, settings, index, stage1)
    task = branch_task(stage, settings, data.rates(team.device))
    task = grounded_task(task, settings) if ties else task
    logits, record = fit(branch, task, data, seed, job.work, team)
    if isinstance(branch, GroundedBranch):
        val = index.rows("val")
        zones = predict(
            branch, lambda batch: branch(centre_view(batch["canvas"], network)[0]).zones, data, val, team
        )
        calibrate_zones(branch, zones, index.labels[val])
    if team.leads:
        fusion, thresholds, _ = calibrate(index, logits, None, settings)
        card_fields |= decision_fields(index, settings)
        card = ModelCard(thresholds=thresholds, global_branch=network, ties=ties, **card_fields)
        save_model(job.output, LGNet(card, branch, None, fusion), job.header, record, seen)


def probabilities(model: LGNet, inputs: dict[str, Source], rows: np.ndarray, team: Team) -> np.ndarray:
    """For the evaluate stage."""
    data = Batches({kind: inputs[kind] for kind in ("images", "index")}, model.card.global_branch)
    place(model, team.device)
    return predict(model, lambda batch: model(batch["canvas"]).probabilities, data, rows, team).numpy()
