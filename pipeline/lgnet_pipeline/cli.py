"""The `lgnet-pipeline` command. Imports wait until a command runs, which keeps `--help` quick."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lgnet.commands import PATH, device_option, program, stage_options

if TYPE_CHECKING:
    from lgnet.workspace import Workspace


@program
def main() -> None:
    """Set up a workspace and run LG-Net's offline stages."""


@main.command()
@click.argument("directory", type=click.Path(path_type=Path, file_okay=False))
@click.option("--dataset", metavar="NAME", help="demo, pa100k, rap, rap2, peta, market, or your own name.")
@click.option("--root", type=PATH, help="The dataset's folder. Default: data/raw/NAME in the workspace.")
@click.option("--preset", type=click.Choice(["fast", "accurate", "paper", "demo"], case_sensitive=False))
def init(directory: Path, dataset: str | None, root: Path | None, preset: str | None) -> None:
    """Make DIRECTORY a DVC workspace, or upgrade one. Your own files are kept."""
    from lgnet_pipeline.init import init_workspace

    init_workspace(directory, dataset, root, preset)


@main.command()
def watch() -> None:
    """Write down what each stage uses, for DVC to depend on. `dvc repro` runs this first."""
    from lgnet_pipeline import watching

    watching.watch()


@main.command()
@stage_options
def index(workspace: Workspace) -> None:
    """Check a dataset, and pack its images and labels."""
    from lgnet_pipeline.indexing import build_index

    build_index(workspace)


@main.command()
@stage_options
@click.option("--workers", type=click.IntRange(1), envvar="LGNET_WORKERS", help="Default: one per core.")
@click.option("--scheduler", metavar="ADDRESS", envvar="LGNET_SCHEDULER", help="Use this Dask cluster.")
@click.option("--shard-size", type=click.IntRange(1, 100_000), default=250, show_default=True)
def proposals(workspace: Workspace, workers: int | None, scheduler: str | None, shard_size: int) -> None:
    """Compute EdgeBoxes proposals on Dask. Builds the index if there is none."""
    from lgnet_pipeline.indexing import ensure_index
    from lgnet_pipeline.proposals import build_proposals

    ensure_index(workspace)
    workspace.run("proposals", lambda job: build_proposals(workspace, job, workers, scheduler, shard_size))


@main.command()
@stage_options
@device_option
def cams(workspace: Workspace, device: str) -> None:
    """Store the frozen stage-1 model's class activation boxes and logits."""
    from lgnet_pipeline.cams import build_cams

    workspace.run("cams", lambda job: build_cams(job, workspace.settings.cams, device))


@main.command()
@stage_options
def affinity(workspace: Workspace) -> None:
    """Store each attribute's affinity with each proposal."""
    from lgnet_pipeline.affinity import build_affinity

    workspace.run("affinity", lambda job: build_affinity(job, workspace.settings.affinity))


@main.command()
@stage_options
@click.option("--attribute", metavar="NAME", help="Show images that have this attribute, with its box.")
@click.option("--count", type=click.IntRange(1, 200), default=16, show_default=True, help="Images to show.")
@click.option("--output", type=PATH, help="Default: reports/NAME/inspect.png.")
def inspect(workspace: Workspace, attribute: str | None, count: int, output: Path | None) -> None:
    """Print a dataset's splits, labels and leaks, and draw a contact sheet."""
    from lgnet.drawing import check_picture
    from lgnet_pipeline.indexing import ensure_index
    from lgnet_pipeline.inspection import inspect_dataset

    if output:
        check_picture(output)
    ensure_index(workspace)
    inspect_dataset(workspace, attribute, count, output or workspace.reports / "inspect.png")


@main.command()
@click.argument("rows", metavar="[ROW]...", nargs=-1)
@click.option("--dataset", metavar="NAME", help="Default: the first one in params.yaml.")
@click.option(
    "--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Override params.yaml in every row."
)
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs per row.")
@click.option("--split", type=click.Choice(["val", "test"]), default="val", show_default=True)
def ablate(
    rows: tuple[str, ...], dataset: str | None, overrides: tuple[str, ...], seeds: int, split: str
) -> None:
    """Train variants over several seeds and compare them. Run it again to resume.

    A ROW is a built-in name, or your own as in "low:cams.threshold=0.2 stage2.head=roi". The default is
    every built-in row that changes something under this preset, which includes the paper's table 2.
    """
    from lgnet_pipeline.ablation import run_ablation

    run_ablation(rows, dataset, overrides, seeds, split)


@main.command()
@stage_options
def settings(workspace: Workspace) -> None:
    """List every setting with the value in force and its meaning."""
    from lgnet.console import print_table
    from lgnet.schema import describe

    print_table(["key", "value", "allowed", "meaning"], describe(workspace.settings))
