"""The `lgnet-pipeline` command. Imports wait until a command runs, which keeps `--help` quick."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lgnet.cli.program import PATH, Model, add_stages, program, stage_options
from lgnet.store.stages import PIPELINE

if TYPE_CHECKING:
    from lgnet.store.workspace import Workspace


@program
def main() -> None:
    """Set up a workspace and run LG-Net's offline stages."""


add_stages(main, PIPELINE)


@main.command()
@click.argument("directory", type=click.Path(path_type=Path, file_okay=False))
@click.option("--dataset", metavar="NAME", help="demo, pa100k, rap, rap2, peta, market, or your own name.")
@click.option("--root", type=PATH, help="The dataset's folder. Default: data/raw/NAME in the workspace.")
@click.option("--preset", type=click.Choice(["fast", "accurate", "paper", "demo"], case_sensitive=False))
@click.option(
    "--from", "model", type=Model(".safetensors"), help="Start training from this model, or starter."
)
def init(
    directory: Path, dataset: str | None, root: Path | None, preset: str | None, model: Path | None
) -> None:
    """Make DIRECTORY a DVC workspace, or upgrade one. Your own files are kept."""
    from lgnet_pipeline.init import init_workspace

    init_workspace(directory, dataset, root, preset, model)


@main.command()
def watch() -> None:
    """Write down what each stage uses, for DVC to depend on. `dvc repro` runs this first."""
    from lgnet_pipeline import watch as watching

    watching.watch()


@main.command()
@stage_options
@click.option("--attribute", metavar="NAME", help="Show images that have this attribute, with its box.")
@click.option("--count", type=click.IntRange(1, 200), default=16, show_default=True, help="Images to show.")
@click.option("--output", type=PATH, help="Default: reports/NAME/inspect.png.")
def inspect(workspace: Workspace, attribute: str | None, count: int, output: Path | None) -> None:
    """Print a dataset's splits, labels and leaks, and draw a contact sheet."""
    from lgnet.vision.contact_sheet import check_picture
    from lgnet_pipeline.inspection import inspect_dataset
    from lgnet_pipeline.stages.index import ensure_index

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

    The tables are also saved as CSV, Markdown and LaTeX, in reports/NAME/ablation/.

    A ROW is a built-in name, or your own as in "low:cams.threshold=0.2 stage2.head=roi". The default is
    every built-in row that changes something under this preset, which includes the paper's table 2.
    """
    from lgnet_pipeline.ablation import run_ablation

    run_ablation(rows, dataset, overrides, seeds, split)


@main.command()
@stage_options
def settings(workspace: Workspace) -> None:
    """List every setting with the value in force and its meaning, the essential ones first."""
    from lgnet.base.console import print_table
    from lgnet.config.settings import ESSENTIAL
    from lgnet.config.validation import describe

    header, rows = (
        ["key", "value", "allowed", "meaning"],
        {row[0]: row for row in describe(workspace.settings)},
    )
    print_table(header, [rows.pop(key) for key in ESSENTIAL], "The settings that matter most")
    print_table(header, rows.values(), "All the others")
