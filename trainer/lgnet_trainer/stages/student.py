"""The student stage: one small network learns the labels and the final model's lessons."""

from dataclasses import replace

from lgnet.base.console import note
from lgnet.config.settings import Cams, Settings
from lgnet.store.card import write_tensors
from lgnet.store.workspace import Job, Workspace
from lgnet_trainer.one_branch import probabilities, train_one_branch
from lgnet_trainer.stages import lessons
from lgnet_trainer.team import Team, join_team, renew

__all__ = ["probabilities", "run"]


def run(workspace: Workspace, device: str, compiles: bool) -> None:
    with join_team(device, compiles) as team:
        renew(workspace, "lessons", lessons.make, team)
        workspace.run("student", lambda job: train(job, workspace.settings, team), team.leads)


def train(job: Job, settings: Settings, team: Team) -> None:
    lineage = job.header.lineage
    if not lineage["lessons"].settings["student.enabled"]:
        if team.leads:
            note("student: turned off, so its file holds no model.")
            write_tensors(job.output, {}, replace(job.header, details={"turned_off": True}))
        return
    student = settings.student
    if lineage["stage2"].settings["stage2.train_on"] != "train":  # its teacher knows the validation images
        student = replace(student, train_on="train+val")
    cams = Cams(lineage["cams"].settings["cams.threshold"], "profile")
    seed = settings.seed + 2**32
    train_one_branch(job, student, seed, team, job.inputs["lessons"], kind="student", cams=cams)
