"""Stage 1: the global branch, trained as a plain classifier."""

import numpy as np
import torch

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Branch, Settings
from lgnet.modeling.devices import place
from lgnet.modeling.model_file import save_model
from lgnet.modeling.network import GlobalBranch, LGNet
from lgnet.store.card import ModelCard
from lgnet.store.workspace import Job, Source, Workspace
from lgnet_trainer.batches import Batches
from lgnet_trainer.calibration import calibrate, decision_fields
from lgnet_trainer.loop import fit
from lgnet_trainer.start import new_branch, part_of, seen_by
from lgnet_trainer.task import branch_task, predict_logits
from lgnet_trainer.team import Team, join_team


def run(workspace: Workspace, device: str, compiles: bool) -> None:
    with join_team(device, compiles) as team:
        workspace.run("stage1", lambda job: train(job, workspace.settings, team), team.leads)


def train(job: Job, settings: Settings, team: Team) -> None:
    if settings.stage1.residual:
        raise LGNetError("stage1.loss cannot be sum, which adds to stage 1. Use own.")
    network = part_of(settings.stage1, Branch)
    data = Batches(job.inputs, network)
    seen = seen_by(settings.stage1, data.index)
    index = data.index = data.index.apart_from(seen)
    torch.manual_seed(settings.seed)
    branch = new_branch(GlobalBranch, network, settings.stage1, index, None)
    task = branch_task("stage1", settings.stage1, data.rates(team.device))
    logits, record = fit(branch, task, data, settings.seed, job.work, team)
    if team.leads:
        fusion, thresholds, _ = calibrate(index, logits, None, settings.stage1)
        card = ModelCard(
            "stage1", thresholds=thresholds, global_branch=network, **decision_fields(index, settings.stage1)
        )
        save_model(job.output, LGNet(card, branch, None, fusion), job.header, record, seen)


def probabilities(model: LGNet, inputs: dict[str, Source], rows: np.ndarray, team: Team) -> np.ndarray:
    """For the evaluate stage."""
    data = Batches(inputs, model.card.global_branch)
    logits = predict_logits(place(model.global_branch, team.device), data, rows, team)
    return model.fusion(logits, torch.zeros_like(logits)).numpy()
