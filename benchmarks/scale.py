"""Time, memory and file sizes of each stage's command, on variations of real crops."""

import subprocess
import tempfile
import time
from pathlib import Path

import click
import psutil

from lgnet.base.console import print_table
from lgnet.cli.program import module_command
from lgnet.store.stages import KINDS
from timing import folder_argument, photos, run_stage, stage_command, vary

# The small network keeps the run short, and leaves the stages' own overheads in plain view.
SMALL = ["--set=preset=demo", "--set=stage1.epochs=1", "--set=stage2.epochs=1"]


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
@folder_argument
@click.option("--images", "sizes", multiple=True, default=[10_000, 100_000], type=int)
def main(folder: Path, sizes: list[int]) -> None:
    for size in sizes:
        rows = []
        with tempfile.TemporaryDirectory() as work:
            run_stage(work, "init", ".", "--dataset=own")
            vary(photos(folder, 2000), Path(work, "data/raw/own"), size)
            for kind in list(KINDS)[1:]:
                seconds, megabytes = measure(stage_command(kind, *SMALL), work)
                files = [Path(work, "data/own", made.file) for made in KINDS.values() if made.stage == kind]
                stored = [
                    f"{file.name} {file.stat().st_size / size:,.0f}" for file in files if file.suffix == ".h5"
                ]
                rows.append([kind, f"{seconds:.1f}", f"{megabytes:,.0f}", ", ".join(stored)])
            run_stage(work, "evaluate", "--set=evaluate.resamples=20")
            run_stage(work, "watch")
            measure(module_command("dvc", "commit", "--force"), work)  # as if DVC had run the stages
            seconds, megabytes = measure(module_command("dvc", "repro"), work)
            rows.append(["dvc repro, nothing to do", f"{seconds:.1f}", f"{megabytes:,.0f}", ""])
        print_table(["command", "seconds", "peak MB", "bytes an image"], rows, f"{size:,} images")
