"""What the three command-line programs share: set-up, error handling and the stages' options."""

import functools
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lgnet import __version__
from lgnet.base.errors import LGNetError
from lgnet.base.extras import extras_named
from lgnet.store.stages import PACKAGES, STAGES
from lgnet.store.starter import model_path

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, exists=True, dir_okay=False)


class Model(click.Path):
    """A model file, or the starter in the form that `suffix` names."""

    def __init__(self, suffix: str) -> None:
        super().__init__(path_type=Path, exists=True, dir_okay=False)
        self._suffix = suffix

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = model_path(value, self._suffix)
        if ctx and ctx.info_name == "search" and path.is_dir():
            path /= "people.csv"
        return super().convert(path, param, ctx)


device_option = click.option(
    "--device",
    default="auto",
    envvar="LGNET_DEVICE",
    show_default=True,
    show_envvar=True,
    help="auto, cpu, cuda[:N] or mps.",
)

# What a row of STAGES may ask for, by the name of its `run` function's argument.
OPTIONS = {
    "device": device_option,
    "compiles": click.option("--compile", "compiles", is_flag=True, help="Use torch.compile, for long runs."),
    "workers": click.option(
        "--workers", type=click.IntRange(1), envvar="LGNET_WORKERS", help="Default: one per core."
    ),
    "scheduler": click.option(
        "--scheduler", metavar="ADDRESS", envvar="LGNET_SCHEDULER", help="Use this Dask cluster."
    ),
    "shard_size": click.option(
        "--shard-size", type=click.IntRange(1, 100_000), default=250, show_default=True
    ),
}


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        _set_up_process()
        # Exiting unwinds the stack, which removes partial files.
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            with extras_named(None if self.callback.__module__.startswith("lgnet.") else "train"):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (LGNetError, OSError, MemoryError) as error:
            if os.environ.get("LGNET_DEBUG"):
                raise
            raise click.ClickException(str(error) or "Out of memory.") from None
        except RuntimeError as error:
            if "out of memory" not in str(error) or os.environ.get("LGNET_DEBUG"):  # as CUDA and MPS say it
                raise
            raise click.ClickException(
                "The GPU is out of memory. Lower the stage's `batch` or --batch-size, or use --device cpu."
            ) from None
        finally:
            signal.signal(signal.SIGTERM, before)


def _set_up_process() -> None:
    """What only a command may change. The library leaves a calling program's process as it is."""
    from lgnet.base.threads import cores, cpu_quota

    keep_freed_memory()
    if cpu_quota():  # torch would start a thread for each of the host's cores
        os.environ.setdefault("OMP_NUM_THREADS", str(cores()))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Our own limit on pixels is lower than Pillow's, and gives the better message.
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")


def program(function: Callable[[], None]) -> click.Group:
    group = click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})(function)
    return click.version_option(__version__, prog_name="LG-Net")(group)


def stage_options(function: Callable[..., None]) -> Callable[..., None]:
    """Turns the common options into the function's first argument, a `Workspace`."""

    @click.option("--dataset", metavar="NAME", help="Default: the first one in params.yaml.")
    @click.option("--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Override params.yaml.")
    @click.option("--run", metavar="NAME", help="Keep an experiment's files apart, reusing what matches.")
    @click.option("--force", is_flag=True, help="Run even if the result is up to date.")
    @functools.wraps(function)
    def command(
        dataset: str | None, overrides: tuple[str, ...], run: str | None, force: bool, **rest: Any
    ) -> None:
        from lgnet.config.params import load_params
        from lgnet.store.workspace import Workspace

        function(Workspace(load_params(Path("params.yaml"), dataset, overrides), run, force), **rest)

    return command


def add_stages(group: click.Group, name: str) -> None:
    """Gives a program a command for each of its stages. A stage's module is imported only when it runs."""

    def add(stage: str) -> None:
        def command(workspace: Any, **options: Any) -> None:
            importlib.import_module(f"{PACKAGES[name]}.stages.{stage}").run(workspace, **options)

        for option in reversed(STAGES[stage].options):
            command = OPTIONS[option](command)
        group.command(stage, help=STAGES[stage].summary)(stage_options(command))

    for stage in STAGES:
        if STAGES[stage].program == name:
            add(stage)


def module_command(package: str, *arguments: object) -> list[str]:
    """The command line of a sibling program in this same environment."""
    return [sys.executable, "-m", package, *map(str, arguments)]


def keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, whose page faults halve CPU speed.

    It holds for the whole process, so only our own commands call it.
    """
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
