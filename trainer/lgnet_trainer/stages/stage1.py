"""Stage 1: the global branch, trained on the labels and, with grounding, on the part maps."""

from lgnet.config.settings import Settings
from lgnet.store.workspace import Job, Workspace
from lgnet_trainer.one_branch import probabilities, train_one_branch
from lgnet_trainer.stages import maps
from lgnet_trainer.team import Team, join_team, renew

__all__ = ["probabilities", "run"]


def run(workspace: Workspace, device: str, compiles: bool) -> None:
    with join_team(device, compiles) as team:
        renew(workspace, "maps", maps.make, team)
        workspace.run("stage1", lambda job: train(job, workspace.settings, team), team.leads)


def train(job: Job, settings: Settings, team: Team) -> None:
    train_one_branch(job, settings.stage1, settings.seed, team, job.inputs["maps"], kind="stage1")
