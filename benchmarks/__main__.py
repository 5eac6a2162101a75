"""Run as `python benchmarks COMMAND`. FOLDER holds real JPEG crops, such as PA-100K's."""

import importlib
import subprocess
import sys
from pathlib import Path

import click

from lgnet.base.errors import LGNetError
from lgnet.cli.program import keep_freed_memory
from timing import folder_argument, weights_option

_COMMANDS = {
    "step": ("training_step", "main"),
    "bfloat16": ("training_step", "bfloat16"),
    "paper-memory": ("training_step", "paper_memory"),
    "baseline": ("strong_baseline", "main"),
    "pa100k-2k": ("subset", "main"),
    "command": ("prediction", "command"),
    "label": ("labelling", "labelled_by_name"),
    "suspects": ("labelling", "suspects"),
    "starter": ("starter_scores", "main"),
    "track": ("tracking", "main"),
    "in-view": ("in_view", "main"),
    "box-sheet": ("box_sheet", "main"),
    "splits": ("drawn_splits", "main"),
    **{name: (name, "main") for name in ("compare", "epochs", "proposals", "prediction", "scale", "storage")},
}


class _Lazy(click.Group):
    """Imports only the benchmark that runs, so that the others' libraries need not be installed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *_COMMANDS]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return super().get_command(ctx, name)
        module, function = _COMMANDS[name]
        return getattr(importlib.import_module(module), function)


@click.group(cls=_Lazy, help=__doc__)
def main() -> None:
    keep_freed_memory()  # for the baselines as much as for us


def _run(*lines: list[object]) -> None:
    """Each in its own process, so that memory figures are its own."""
    for line in lines:
        subprocess.run([sys.executable, str(Path(__file__).parent), *map(str, line)], check=True)


@main.command("all")
@click.argument("model", type=click.Path(exists=True))
@folder_argument
def everything(model: str, folder: Path) -> None:
    """The speed figures in docs/performance.md but tracking."""
    _run(
        ["step"],
        ["bfloat16"],
        ["prediction", folder, "starter", model],
        ["command", folder, "starter"],
        *([name, folder] for name in ("epochs", "proposals", "scale", "storage", "splits")),
    )


@main.command()
@folder_argument
@weights_option
def gpu(folder: Path, weights: str) -> None:
    """Times training and cams on a GPU, and checks its predictions against the CPU's. Needs no Dask."""
    options = ["--device=cuda", f"--weights={weights}"]
    _run(
        ["step", *options],
        ["paper-memory", options[0]],
        ["epochs", folder, *options, "--images=100000", "--batch=256", "--compile"],
    )


try:
    main()
except LGNetError as error:
    sys.exit(f"Error: {error}")
