"""Trains variants over several seeds by running each stage's command, and tabulates their scores."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lgnet.base.console import note
from lgnet.base.errors import LGNetError, suggestion
from lgnet.cli.program import module_command
from lgnet.config.params import load_params
from lgnet.config.settings import Settings
from lgnet.evaluation.metrics import leading_f1
from lgnet.evaluation.paired import Outcome, compared_with, differences
from lgnet.store.run_scores import read_outcome
from lgnet.store.stages import PACKAGES, STAGES
from lgnet.store.workspace import Workspace
from lgnet_pipeline.result_tables import ResultTable, Spread
from lgnet_pipeline.stages.index import ensure_index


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
    "no-grounding": ["grounding.enabled=false"],
    "control": ["stage2.pooling=average"],
    "grid": ["proposals.source=grid"],
    "roi": ["stage2.head=roi"],
}
_COLUMNS = ("mA", "accuracy", "precision", "recall", "f1", "mAP", "common_mAP")


class _Result(NamedTuple):
    final: Outcome
    stage1: Outcome
    local_share: float | None

    @staticmethod
    def read(reports: Path, split: str) -> "_Result":
        share = json.loads((reports / "metrics.json").read_bytes())["protocol"]["local_share"]
        return _Result(read_outcome(reports, "lgnet", split), read_outcome(reports, "stage1", split), share)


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
        for stage, description in STAGES.items():
            if (stage == "index" and not own_index) or stage in ("lessons", "student"):
                continue
            package = PACKAGES[description.program]
            # Only the table goes to standard output.
            if subprocess.run(module_command(package, stage, *options), stdout=sys.__stderr__).returncode:
                if results:
                    _show(results, f"{base.dataset}, split {split}: the runs before {run}", base.reports)
                raise LGNetError(f"{stage} failed in {run}. Finished stages are kept for the next attempt.")
        results.setdefault(name, []).append(_Result.read(reports, split))
    over = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
    _show(results, f"{base.dataset}, split {split}: {over}", base.reports)


def _obstacle(settings: Settings) -> str | None:
    """Only a backbone with a separate last block can take the roi head."""
    if settings.stage2.head == "roi":
        from lgnet.modeling.backbones.backbone import Backbone  # slow

        try:
            Backbone(settings.stage2).split()
        except LGNetError as error:
            return str(error)
    return None


def _show(results: dict[str, list[_Result]], title: str, reports: Path) -> None:
    f1 = leading_f1(next(iter(results.values()))[0].final.scores)
    compared = compared_with(f1)
    columns = _COLUMNS if f1 == "f1" else compared
    scores = {
        name: [
            *(Spread.of([run.final.scores[key] for run in runs]) for key in columns),
            Spread.of([run.stage1.scores["common_mAP"] for run in runs]),
            Spread.of([run.local_share for run in runs]),
        ]
        for name, runs in results.items()
    }
    finals = {name: [run.final for run in runs] for name, runs in results.items()}
    first, *others = results
    gaps = {
        f"{first} - its stage 1": differences(finals[first], [run.stage1 for run in results[first]], compared)
    }
    gaps |= {f"{name} - {first}": differences(finals[name], finals[first], compared) for name in others}
    tables = {
        "scores": ResultTable(title, [*columns, "stage 1's common_mAP", "local share"], scores),
        "differences": ResultTable(
            "Differences of the means, with paired 95% bootstrap intervals", compared, gaps
        ),
    }
    for name, table in tables.items():
        table.print()
        table.save(reports / "ablation" / name)
    note(f"ablate: wrote both tables to {reports / 'ablation'} as CSV, Markdown and LaTeX")


def _parse_row(row: str) -> tuple[str, list[str]]:
    name, colon, changes = row.partition(":")
    if not colon and name not in ROWS:
        raise LGNetError(f"There is no built-in row '{name}'. {suggestion(name, ROWS)}")
    return name, changes.split() if colon else ROWS[name]
