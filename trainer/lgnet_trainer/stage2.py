"""Stage 2: the local branch. The global branch is never run, only packed into the final model."""

from dataclasses import replace
from typing import Any

import torch

from lgnet import network
from lgnet.errors import LGNetError
from lgnet.modelfile import load_model, save_model
from lgnet.schema import build
from lgnet.seen import Seen
from lgnet.settings import Affinity, Cams, LocalBranch, Proposals, Settings
from lgnet.workspace import Job
from lgnet_trainer.batches import Batches
from lgnet_trainer.calibration import calibrate, decision_fields
from lgnet_trainer.loop import fit
from lgnet_trainer.start import new_branch, part_of, seen_by
from lgnet_trainer.team import Team


def train_stage2(job: Job, settings: Settings, team: Team) -> None:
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
    branch = new_branch(network.LocalBranch, local, settings.stage2, data.index, source.path)
    # Another seed than stage 1's, so that the branches see the images differently.
    logits, record = fit(branch, data, settings.stage2, settings.seed + 2**31, job.work, team)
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
        thresholds=thresholds,
        local_branch=local,
        cams=as_made("cams", Cams),
        affinity=as_made("affinity", Affinity),
        proposals=as_made("proposals", Proposals),
        usual_boxes=tuple(map(tuple, job.inputs["affinity"].header.details["usual_boxes"])),
        **decision_fields(data.index, settings.stage2),
    )
    model = network.LGNet(card, stage1.global_branch, branch, fusion)
    save_model(job.output, model, job.header, record | {"local_share": share}, seen)
