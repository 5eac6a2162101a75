"""The evaluate stage: scores stage 1 and LG-Net from the stored files, as prediction would."""

from typing import Any

import numpy as np
import torch

from lgnet import __version__
from lgnet.comparison import save_resamples, scored_images
from lgnet.console import note, percent, print_table, progress
from lgnet.devices import place
from lgnet.errors import LGNetError
from lgnet.files import write_json
from lgnet.index import Index
from lgnet.metrics import Scorer, decide, intervals, leading_f1, one_per_group, resample
from lgnet.modelfile import load_model
from lgnet.network import LGNet
from lgnet.provenance import FORMAT_VERSION
from lgnet.scoring import Results, print_scores
from lgnet.seen import Seen
from lgnet.stages import KINDS
from lgnet.workspace import Workspace
from lgnet_trainer.batches import Batches
from lgnet_trainer.published import published_scores
from lgnet_trainer.report import write_report
from lgnet_trainer.steps import predict_logits
from lgnet_trainer.team import Team

_BLOCK = 4096
_PLOTTED = ("mA", "accuracy", "precision", "recall", "f1", "AP")


def evaluate_run(workspace: Workspace, team: Team) -> None:
    inputs = workspace.inputs(KINDS)
    stage1, final = (load_model(inputs[kind].path, inputs[kind].remedy) for kind in ("stage1", "stage2"))
    if final.local_branch is None:
        raise LGNetError(f"{inputs['stage2'].path} has no local branch. {inputs['stage2'].remedy}")
    local_branch = place(final.local_branch, team.device)
    data = Batches(inputs, local_branch.branch)
    whole, seen = data.index, Seen.of(inputs["stage2"].header)
    index = data.index = whole.apart_from(seen)
    splits = {split: rows for split in ("val", "test") if len(rows := index.rows(split))}

    results: dict[str, dict[str, Results]] = {}
    with progress("evaluate", sum(map(len, splits.values())), hidden=not team.leads) as bar:
        for split, rows in splits.items():
            parts = []
            for start in range(0, len(rows), _BLOCK):
                parts.append(predict_logits(local_branch, data, rows[start : start + _BLOCK], team))
                bar.update(len(parts[-1]))
            global_logits, local = data.global_logits(rows), torch.cat(parts)
            results[split] = {
                "lgnet": _results(final, index, rows, global_logits, local),
                "stage1": _results(stage1, index, rows, global_logits, torch.zeros_like(local)),
            }
    if not team.leads:
        return

    metrics: dict[str, Any] = {"lgnet": {}, "stage1": {}, "gain": {}}
    resampled = {}
    for split, both in results.items():
        scorers = [result.scorer for result in both.values()]
        samples = resample(scorers, index.people[splits[split]], workspace.settings.evaluate.resamples)
        overlap = {
            "left_out": len(whole.rows(split)) - len(splits[split]),
            "counted": int(seen.spoils(index.digests[splits[split]], split).sum()),
            "complete": seen.complete,
        }
        for (name, result), own in zip(both.items(), samples, strict=True):
            metrics[name][split] = result.summary(own) | {"seen": overlap}
            resampled[f"{name}_{split}"] = own
        metrics["gain"][split] = {"intervals": intervals(samples[0] - samples[1])}
    header = inputs["stage2"].header
    metrics["protocol"] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "dataset": workspace.dataset,
        "splits": index.protocol,
        "leaks": whole.leaks(),
        "left_out": int((index.splits != whole.splits).sum()),
        "seed": header.step.settings["seed"],
        "trained_on": header.step.settings["stage2.train_on"],
        "local_share": header.details["training"]["local_share"],
        "resamples": workspace.settings.evaluate.resamples,
        "resampled": "people" if (index.people >= 0).any() else "images",
        "model": header.step.fingerprint,
    }

    shown = list(splits)[-1]
    f1 = leading_f1(metrics["lgnet"][shown])
    tradeoff = {name: _tradeoff(result, index, f1) for name, result in results[shown].items()}
    write_json(workspace.reports / "attributes.json", _attribute_rows(metrics, shown))
    write_json(workspace.reports / "tradeoff.json", tradeoff["lgnet"])
    save_resamples(
        workspace.reports, scored_images(inputs["index"].header.step.fingerprint, index), resampled
    )
    write_json(workspace.reports / "metrics.json", metrics)
    write_report(workspace, inputs, whole, data, shown, results[shown]["lgnet"], metrics, tradeoff)

    columns = {"stage 1": metrics["stage1"][shown], "LG-Net": metrics["lgnet"][shown]}
    print_scores(columns, workspace.dataset, shown)
    if published := shown == "test" and published_scores(workspace.dataset, whole):
        ours = [percent(metrics["lgnet"]["test"][key]) for key in published]
        print_table(["", *published], [["this run", *ours], ["the paper's table 1", *published.values()]])
    if shown == "val":
        lack = "The model has seen every test image" if len(whole.rows("test")) else "There is no test split"
        note(f"{lack}. These images chose the epoch and the thresholds, so the scores run high.")
    note(f"evaluate: wrote {workspace.reports / 'report.html'} and metrics.json")


def _results(model: LGNet, index: Index, rows: np.ndarray, *logits: torch.Tensor) -> Results:
    probabilities, card = model.fusion(*logits).numpy(), model.card
    decisions = (decide(probabilities, thresholds, card.groups) for thresholds in (card.cutoffs, 0.5))
    return Results(card.attributes, index.labels[rows], probabilities, card.cutoffs, *decisions)


def _tradeoff(results: Results, index: Index, f1: str) -> list[dict[str, Any]]:
    """mA and F1 as the thresholds move, in log-odds, from 0.5 to each attribute's share of positives."""
    rates = index.positive_rates()
    scorer = Scorer(results.labels, results.probabilities, results.present)
    points = []
    for pull in np.linspace(0, 1, 11).round(1).tolist():
        odds = (rates / (1 - rates)) ** pull
        thresholds = one_per_group(odds / (1 + odds), index.groups)
        scorer.set_decisions(decide(results.probabilities, thresholds, index.groups))
        scores = scorer.scores()
        points.append({"pull": pull, "mA": scores["mA"], "f1": scores[f1]})
    return points


def _attribute_rows(metrics: dict[str, Any], split: str) -> list[dict[str, Any]]:
    both = zip(metrics["stage1"][split]["attributes"], metrics["lgnet"][split]["attributes"], strict=True)
    return [
        {"attribute": final["attribute"]}
        | {f"stage1_{key}": first[key] for key in _PLOTTED}
        | {f"lgnet_{key}": final[key] for key in _PLOTTED}
        for first, final in both
    ]
