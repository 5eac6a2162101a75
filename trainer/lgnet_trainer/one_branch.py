"""Trains a model that is a global branch and nothing else, as stage 1 and the student are."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Course:
    """What such a branch learns from."""

    settings: Stage1
    data: Batches
    ties: Ties | None
    stage1: Path | None

    @staticmethod
    def of(inputs: dict[str, Source], settings: Stage1, taught_by: Source) -> "Course":
        """`taught_by` is the file with the part maps, if there are any."""
        details = taught_by.header.details
        ties = build(Ties, details["grounding"]) if details["grounding"] else None
        data = (MappedBatches if ties else Batches)(inputs, part_of(settings, Branch))
        return Course(settings, data, ties, inputs["stage1"].path if "stage1" in inputs else None)

    def train(
        self, stage: str, seed: int, work: Path, team: Team
    ) -> tuple[GlobalBranch | GroundedBranch, torch.Tensor, dict[str, Any]]:
        """The branch, its validation logits and the run's record."""
        settings, data = self.settings, self.data
        if settings.residual:
            raise LGNetError(f"{stage}.loss cannot be sum, which adds to stage 1. Use own.")

        def make(weights: str) -> GlobalBranch | GroundedBranch:
            if self.ties:
                return GroundedBranch(data.branch, self.ties, weights)
            return GlobalBranch(data.branch, len(data.index.attributes), weights)

        torch.manual_seed(seed)
        branch = new_branch(make, settings, data.index, self.stage1)
        task = branch_task(stage, settings, data.rates(team.device))
        return branch, *fit(
            branch, grounded_task(task, settings) if self.ties else task, data, seed, work, team
        )


def train_one_branch(
    job: Job, settings: Stage1, seed: int, team: Team, taught_by: Source, **card_fields: Any
) -> None:
    course = Course.of(job.inputs, settings, taught_by)
    data, network, ties = course.data, course.data.branch, course.ties
    seen = seen_by(settings, data.index)
    seen = seen | Seen.of(taught_by.header) if "seen" in taught_by.header.details else seen
    index = data.index = data.index.apart_from(seen)
    branch, logits, record = course.train(job.header.kind, seed, job.work, team)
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
