"""The `lgnet-train` command."""

from typing import Any

import click

from lgnet.cli.program import add_stages, device_option, program, stage_options
from lgnet.store.stages import TRAINER


@program
def main() -> None:
    """Train and evaluate LG-Net."""


add_stages(main, TRAINER)


@main.command()
@stage_options
@device_option
@click.option(
    "--folds", type=click.IntRange(2, 20), default=2, show_default=True, help="More are slower and surer."
)
def suspects(workspace: Any, device: str, folds: int) -> None:
    """Rank the labels that are likely to be wrong, in reports/NAME/suspects.csv. Needs only the index."""
    from lgnet_trainer.suspects import run

    run(workspace, device, folds)
