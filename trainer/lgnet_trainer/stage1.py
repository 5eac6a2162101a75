"""Stage 1: the global branch, trained as a plain classifier."""

import torch

from lgnet.card import ModelCard
from lgnet.modelfile import save_model
from lgnet.network import GlobalBranch, LGNet
from lgnet.settings import Branch, Settings
from lgnet.workspace import Job
from lgnet_trainer.batches import Batches
from lgnet_trainer.calibration import calibrate, decision_fields
from lgnet_trainer.loop import fit
from lgnet_trainer.start import new_branch, part_of, seen_by
from lgnet_trainer.team import Team


def train_stage1(job: Job, settings: Settings, team: Team) -> None:
    network = part_of(settings.stage1, Branch)
    data = Batches(job.inputs, network)
    seen = seen_by(settings.stage1, data.index)
    index = data.index = data.index.apart_from(seen)
    torch.manual_seed(settings.seed)
    branch = new_branch(GlobalBranch, network, settings.stage1, index, None)
    logits, record = fit(branch, data, settings.stage1, settings.seed, job.work, team)
    if team.leads:
        fusion, thresholds, _ = calibrate(index, logits, None, settings.stage1)
        card = ModelCard(
            thresholds=thresholds, global_branch=network, **decision_fields(index, settings.stage1)
        )
        save_model(job.output, LGNet(card, branch, None, fusion), job.header, record, seen)
