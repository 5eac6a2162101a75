"""Stage 1: the global branch, trained on the labels and, with grounding, on the part maps."""

import numpy as np
import torch

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Branch, Settings
from lgnet.config.validation import build
from lgnet.modeling.devices import place
from lgnet.modeling.global_branch import GlobalBranch, centre_view
from lgnet.modeling.grounded_branch import GroundedBranch
from lgnet.modeling.model_file import save_model
from lgnet.modeling.network import LGNet
from lgnet.store.card import ModelCard, Ties
from lgnet.store.workspace import Job, Source, Workspace
from lgnet_trainer.batches import Batches
from lgnet_trainer.calibration import calibrate, decision_fields
from lgnet_trainer.grounded import MappedBatches, calibrate_zones, grounded_task
from lgnet_trainer.loop import fit
from lgnet_trainer.stages import maps
from lgnet_trainer.start import new_branch, part_of, seen_by
from lgnet_trainer.task import branch_task, predict
from lgnet_trainer.team import Team, join_team


def run(workspace: Workspace, device: str, compiles: bool) -> None:
    with join_team(device, compiles) as team:
        try:
            workspace.inputs(["images", "index", "maps"])
            usable = True
        except LGNetError:
            usable = False
        if not all(team.gather(usable)):
            maps.make(workspace, team)
        workspace.run("stage1", lambda job: train(job, workspace.settings, team), team.leads)


def train(job: Job, settings: Settings, team: Team) -> None:
    if settings.stage1.residual:
        raise LGNetError("stage1.loss cannot be sum, which adds to stage 1. Use own.")
    network, grounding = part_of(settings.stage1, Branch), job.inputs["maps"].header.details["grounding"]
    ties = build(Ties, grounding) if grounding else None
    data = (MappedBatches if ties else Batches)(job.inputs, network)
    seen = seen_by(settings.stage1, data.index)
    index = data.index = data.index.apart_from(seen)
    torch.manual_seed(settings.seed)

    def make(weights: str) -> GlobalBranch | GroundedBranch:
        if ties:
            return GroundedBranch(network, ties, weights)
        return GlobalBranch(network, len(index.attributes), weights)

    branch = new_branch(make, settings.stage1, index, None)
    task = branch_task("stage1", settings.stage1, data.rates(team.device))
    task = grounded_task(task, settings.stage1) if ties else task
    logits, record = fit(branch, task, data, settings.seed, job.work, team)
    if isinstance(branch, GroundedBranch):
        val = index.rows("val")
        zones = predict(
            branch, lambda batch: branch(centre_view(batch["canvas"], network)[0]).zones, data, val, team
        )
        calibrate_zones(branch, zones, index.labels[val])
    if team.leads:
        fusion, thresholds, _ = calibrate(index, logits, None, settings.stage1)
        decisions = decision_fields(index, settings.stage1)
        card = ModelCard("stage1", thresholds=thresholds, global_branch=network, ties=ties, **decisions)
        save_model(job.output, LGNet(card, branch, None, fusion), job.header, record, seen)


def probabilities(model: LGNet, inputs: dict[str, Source], rows: np.ndarray, team: Team) -> np.ndarray:
    """For the evaluate stage."""
    data = Batches(inputs, model.card.global_branch)
    place(model, team.device)
    return predict(model, lambda batch: model(batch["canvas"]).probabilities, data, rows, team).numpy()
