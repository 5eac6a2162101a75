"""Stage 2: the local branch. The global branch is never run, only packed into the final model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Affinity, Cams, LocalBranch, Proposals, Settings
from lgnet.config.validation import build
from lgnet.modeling import local_branch, network
from lgnet.modeling.devices import place
from lgnet.modeling.model_file import load_model, save_model
from lgnet.store.seen import Seen
from lgnet.store.workspace import Job, Source, Workspace
from lgnet_trainer.batches import Batches
from lgnet_trainer.calibration import calibrate, decision_fields
from lgnet_trainer.loop import fit
from lgnet_trainer.start import new_branch, part_of, seen_by
from lgnet_trainer.task import branch_task, predict_logits
from lgnet_trainer.team import Team, join_team


def run(workspace: Workspace, device: str, compiles: bool) -> None:
    with join_team(device, compiles) as team:
        workspace.run("stage2", lambda job: train(job, workspace.settings, team), team.leads)


def train(job: Job, settings: Settings, team: Team) -> None:
    if job.header.lineage["stage1"].settings["stage1.train_on"] not in ("train", settings.stage2.train_on):
        raise LGNetError(
            "Stage 1 has trained on the validation images, so set stage2.train_on=train+val too."
        )
    local = part_of(settings.stage2, LocalBranch)
    data = Batches(job.inputs, local)
    source = job.inputs["stage1"]
    stage1 = load_model(source.path, source.remedy)
    seen = seen_by(settings.stage2, data.index) | Seen.of(source.header)
    data.index = data.index.apart_from(seen)
    torch.manual_seed(settings.seed + 1)
    make = partial(local_branch.LocalBranch, local, len(data.index.attributes))
    start = settings.stage2
    if start.weights == "auto":  # what stage 1 has learnt from SigLIP 2 is worth more than a fresh view
        alike = stage1.card.ties and stage1.card.global_branch.backbone == local.backbone
        start = replace(start, weights="stage1" if alike else "imagenet")
    branch = new_branch(make, start, data.index, source.path)
    task = branch_task("stage2", settings.stage2, data.rates(team.device))
    # Another seed than stage 1's, so that the branches see the images differently.
    logits, record = fit(branch, task, data, settings.seed + 2**31, job.work, team)
    if not team.leads:
        return
    global_logits = data.global_logits(data.index.rows("val"))
    fusion, thresholds, share = calibrate(data.index, global_logits, logits, settings.stage2)

    def as_made(kind: str, cls: type) -> Any:
        """Prediction must repeat what the stored files were made with, whatever params.yaml says now."""
        made = job.header.lineage[kind].settings
        return build(cls, {key.partition(".")[2]: value for key, value in made.items()})

    card = replace(
        stage1.card,
        kind="lgnet",
        thresholds=thresholds,
        local_branch=local,
        cams=as_made("cams", Cams),
        affinity=as_made("affinity", Affinity),
        proposals=as_made("proposals", Proposals),
        **decision_fields(data.index, settings.stage2),
    )
    model = network.LGNet(card, stage1.global_branch, branch, fusion)
    save_model(job.output, model, job.header, record | {"local_share": share}, seen)


def probabilities(
    model: network.LGNet, inputs: dict[str, Source], rows: np.ndarray, team: Team
) -> np.ndarray:
    """For the evaluate stage. The global logits are the stored ones."""
    assert model.local_branch
    data = Batches(inputs, model.local_branch.branch)
    local = predict_logits(place(model.local_branch, team.device), data, rows, team)
    return model.fusion(data.global_logits(rows), local, data.visible(rows)).numpy()
