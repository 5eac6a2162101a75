import csv
import json
import re
import statistics
from types import SimpleNamespace

import pytest

from lgnet.config.params import load_params
from lgnet_pipeline import ablation
from lgnet_pipeline.ablation import ROWS
from support import REPOSITORY, run


def test_rows_over_seeds_reuse_what_is_unchanged(workspace):
    table = run(workspace, "lgnet-pipeline", "ablate", "plain:stage2.pooling=average", "--seeds=2").stdout
    runs = [workspace / f"data/own/runs/plain-seed{seed}" for seed in (0, 1)]
    assert [path.name for path in runs[0].iterdir() if path.is_file()] == ["model.safetensors"]
    assert [(runs[1] / name).exists() for name in ("stage1.safetensors", "proposals.h5")] == [True, False]
    reports = sorted(workspace.glob("reports/own/runs/*/metrics.json"))
    scores = [json.loads(path.read_text())["lgnet"]["val"]["mAP"] for path in reports]
    assert f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}" in table
    gains = [json.loads(path.read_text()) for path in reports]
    gain = statistics.mean(run["lgnet"]["val"]["f1"] - run["stage1"]["val"]["f1"] for run in gains)
    assert re.search(rf"plain - its stage 1 .*\) +{re.escape(f'{gain:+.1f}')} \(", table)
    saved = workspace / "reports/own/ablation"
    with (saved / "scores.csv").open() as file:
        [row] = csv.DictReader(file)
    assert float(row["mAP sd"]) == pytest.approx(statistics.stdev(scores), abs=1e-3)
    assert f"| {statistics.mean(scores):.1f} ± " in (saved / "scores.md").read_text()
    assert r"common\_mAP" in (saved / "differences.tex").read_text()
    assert r"$\pm$" in (saved / "scores.tex").read_text()


def test_a_mistake_in_any_row_stops_before_the_first_run(workspace):
    for row, message in (("contrl", "Did you mean 'control'"), ("x:cams.limit=1", "'cams.limit'")):
        assert message in run(workspace, "lgnet-pipeline", "ablate", "grid", row, fails=True).output
    assert not (workspace / "data/own/runs").exists()


def test_every_built_in_row_is_another_model():
    rows = [row for name, row in ROWS.items() if name != "stride-32"]  # which is what `fast` has
    assert len({load_params(REPOSITORY / "params.yaml", "own", row).settings for row in rows}) == len(rows)


@pytest.mark.parametrize(
    ("preset", "left_out"), [("accurate", ["roi"]), ("paper", ["dilation-mixed", "no-grounding", "roi"])]
)
def test_plain_ablate_leaves_out_the_rows_that_cannot_run_or_change_nothing(
    workspace, monkeypatch, preset, left_out
):
    monkeypatch.setattr(ablation.subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=1))
    (workspace / "params.yaml").write_text(f"datasets: {{own: {{root: raw}}}}\npreset: {preset}")
    output = run(workspace, "lgnet-pipeline", "ablate", fails=True).output
    assert [name for name in re.findall(r"left out '(.*?)'", output) if name != "dilation-1"] == left_out
