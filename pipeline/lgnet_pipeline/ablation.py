"""Trains variants over several seeds by running each stage's command, and tabulates their scores."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lgnet.commands import module_command
from lgnet.comparison import COMPARED, Outcome, differences
from lgnet.console import note, print_table
from lgnet.errors import LGNetError, suggestion
from lgnet.metrics import leading_f1
from lgnet.params import load_params
from lgnet.settings import Settings
from lgnet.workspace import Workspace
from lgnet_pipeline.indexing import ensure_index


def _both(*settings: str) -> list[str]:
    return [f"{stage}.{setting}" for stage in ("stage1", "stage2") for setting in settings]


ROWS = {
    "default": [],
    "stride-32": _both("stride=32"),
    "dilation-1": _both("stride=16", "dilation=1"),
    "dilation-2": _both("stride=16", "dilation=2"),
    "dilation-mixed": _both("stride=16", "dilation=mixed"),
    "overlap": ["affinity.measure=overlap"],
    "no-localisation": ["affinity.measure=uniform"],
    "own-boxes": ["affinity.usual=0"],
    "control": ["stage2.pooling=average"],
    "grid": ["proposals.source=grid"],
    "roi": ["stage2.head=roi"],
}
_STEPS = [
    ("lgnet_pipeline", "proposals"),
    ("lgnet_trainer", "stage1"),
    ("lgnet_pipeline", "cams"),
    ("lgnet_pipeline", "affinity"),
    ("lgnet_trainer", "stage2"),
    ("lgnet_trainer", "evaluate"),
]
_COLUMNS = ("mA", "accuracy", "precision", "recall", "f1", "mAP", "common_mAP")


class _Result(NamedTuple):
    final: Outcome
    stage1: Outcome
    local_share: float | None

    @staticmethod
    def read(reports: Path, split: str) -> "_Result":
        share = json.loads((reports / "metrics.json").read_bytes())["protocol"]["local_share"]
        return _Result(Outcome.read(reports, "lgnet", split), Outcome.read(reports, "stage1", split), share)


def run_ablation(
    rows: Sequence[str], dataset: str | None, overrides: Sequence[str], seeds: int, split: str
) -> None:
    file = Path("params.yaml")
    base = Workspace(load_params(file, dataset, overrides))
    runs = []  # all are checked before the first one starts
    for name, changes in dict(map(_parse_row, rows or ROWS)).items():
        variant = load_params(file, dataset, [*overrides, *changes]).settings
        obstacle = _obstacle(variant)
        if rows and obstacle:
            raise LGNetError(f"The row '{name}' cannot run. {obstacle}")
        if not rows and changes and (obstacle or variant == base.settings):
            note(f"ablate: left out '{name}'. {obstacle or 'It is the same as default.'}")
            continue
        for seed in range(base.settings.seed, base.settings.seed + seeds):
            settings, run = [*overrides, *changes, f"seed={seed}"], f"{name}-seed{seed}"
            runs.append((name, run, settings, Workspace(load_params(file, dataset, settings), run).reports))
    ensure_index(base)

    results: dict[str, list[_Result]] = {}
    for name, run, settings, reports in runs:
        note(f"ablate: {run}")
        options = [f"--dataset={base.dataset}", f"--run={run}", *(f"--set={setting}" for setting in settings)]
        own_index = any(setting.startswith("dataset") for setting in settings)
        for package, stage in [("lgnet_pipeline", "index")] * own_index + _STEPS:
            # Only the table goes to standard output.
            if subprocess.run(module_command(package, stage, *options), stdout=sys.__stderr__).returncode:
                if results:
                    _print_tables(results, f"{base.dataset}, split {split}: the runs before {run}")
                raise LGNetError(f"{stage} failed in {run}. Finished stages are kept for the next attempt.")
        results.setdefault(name, []).append(_Result.read(reports, split))
    over = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
    _print_tables(results, f"{base.dataset}, split {split}: {over}")


def _obstacle(settings: Settings) -> str | None:
    """Only a backbone with a separate last block can take the roi head."""
    if settings.stage2.head == "roi":
        from lgnet.backbones import Backbone  # slow

        try:
            Backbone(settings.stage2).split()
        except LGNetError as error:
            return str(error)
    return None


def _print_tables(results: dict[str, list[_Result]], title: str) -> None:
    f1 = leading_f1(next(iter(results.values()))[0].final.scores)
    compared = [f1 if key == "f1" else key for key in COMPARED]
    columns = _COLUMNS if f1 == "f1" else compared
    table = [
        [
            name,
            *(_spread([run.final.scores[key] for run in runs]) for key in columns),
            _spread([run.stage1.scores["common_mAP"] for run in runs]),
            _spread([run.local_share for run in runs]),
        ]
        for name, runs in results.items()
    ]
    print_table(["row", *columns, "stage 1's common_mAP", "local share"], table, title)
    finals = {name: [run.final for run in runs] for name, runs in results.items()}
    first, *others = results
    gaps = [
        [
            f"{first} - its stage 1",
            *differences(finals[first], [run.stage1 for run in results[first]], compared),
        ]
    ]
    gaps += [[f"{name} - {first}", *differences(finals[name], finals[first], compared)] for name in others]
    print_table(["", *compared], gaps, "Differences of the means, with paired 95% bootstrap intervals")


def _parse_row(row: str) -> tuple[str, list[str]]:
    name, colon, changes = row.partition(":")
    if not colon and name not in ROWS:
        raise LGNetError(f"There is no built-in row '{name}'. {suggestion(name, ROWS)}")
    return name, changes.split() if colon else ROWS[name]


def _spread(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "n/a"
    return f"{statistics.mean(known):.1f}" + (f" ± {statistics.stdev(known):.1f}" if len(known) > 1 else "")
