"""The `lgnet-train` command. Imports wait until a command runs, which keeps `--help` quick."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from lgnet.commands import device_option, program, stage_options

if TYPE_CHECKING:
    from lgnet.workspace import Workspace

compile_option = click.option("--compile", "compiles", is_flag=True, help="Use torch.compile, for long runs.")


@program
def main() -> None:
    """Train and evaluate LG-Net."""


@main.command()
@stage_options
@device_option
@compile_option
def stage1(workspace: Workspace, device: str, compiles: bool) -> None:
    """Train the global branch, a plain classifier."""
    from lgnet_trainer.stage1 import train_stage1
    from lgnet_trainer.team import join_team

    with join_team(device, compiles) as team:
        workspace.run("stage1", lambda job: train_stage1(job, workspace.settings, team), team.leads)


@main.command()
@stage_options
@device_option
@compile_option
def stage2(workspace: Workspace, device: str, compiles: bool) -> None:
    """Train the local branch from images, proposals, affinities and stored logits."""
    from lgnet_trainer.stage2 import train_stage2
    from lgnet_trainer.team import join_team

    with join_team(device, compiles) as team:
        workspace.run("stage2", lambda job: train_stage2(job, workspace.settings, team), team.leads)


@main.command()
@stage_options
@device_option
def evaluate(workspace: Workspace, device: str) -> None:
    """Score stage 1 and LG-Net, and write metrics.json and report.html."""
    from lgnet_trainer.evaluation import evaluate_run
    from lgnet_trainer.team import join_team

    with join_team(device) as team:
        evaluate_run(workspace, team)
