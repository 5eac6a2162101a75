"""Time, memory and file sizes of each stage's command, on variations of real crops."""

import subprocess
import tempfile
import time
from pathlib import Path

import click
import psutil
from timing import photos, vary

from lgnet.commands import module_command
from lgnet.console import print_table
from lgnet.stages import KINDS

# The small network keeps the run short, and leaves the stages' own overheads in plain view.
PARAMS = "datasets: {own: {root: raw}}\npreset: demo\nstage1: {epochs: 1}\nstage2: {epochs: 1}"


def measure(command: list[str], folder: str) -> tuple[float, float]:
    """Seconds, and the most memory in MB that the command and its children held together."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            try:
                peak = max(
                    peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
                )
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read().decode())
    return time.perf_counter() - start, peak / 1e6


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--images", "sizes", multiple=True, default=[10_000, 100_000], type=int)
@click.option("--until", default="stage2", type=click.Choice(list(KINDS)[1:]))
def main(folder: Path, sizes: list[int], until: str) -> None:
    kinds = list(KINDS)[1 : list(KINDS).index(until) + 1]
    for size in sizes:
        rows = []
        with tempfile.TemporaryDirectory() as work:
            vary(photos(folder, 2000), Path(work, "raw"), size)
            Path(work, "params.yaml").write_text(PARAMS)
            for kind in kinds:
                package = "lgnet_trainer" if kind.startswith("stage") else "lgnet_pipeline"
                seconds, megabytes = measure(module_command(package, kind), work)
                files = [KINDS[name].file for name in KINDS if KINDS[name].stage == kind]
                stored = [
                    f"{f} {Path(work, 'data/own', f).stat().st_size / size:,.0f}" for f in files if ".h5" in f
                ]
                rows.append([kind, f"{seconds:.1f}", f"{megabytes:,.0f}", ", ".join(stored)])
        print_table(["stage", "seconds", "peak MB", "bytes an image"], rows, f"{size:,} images")


if __name__ == "__main__":
    main()
