"""The evaluate stage: scores each model that exists from the stored files, as prediction would."""

import importlib
from typing import Any

import numpy as np

from lgnet import __version__
from lgnet.base.console import note, percent, print_table
from lgnet.base.errors import LGNetError
from lgnet.base.files import write_json
from lgnet.evaluation.metrics import Scorer, decide, intervals, leading_f1, one_per_group, resample
from lgnet.evaluation.summary import Results, print_scores
from lgnet.modeling.model_file import load_model
from lgnet.store.card import is_stand_in
from lgnet.store.index import Index
from lgnet.store.provenance import FORMAT_VERSION
from lgnet.store.run_scores import save_resamples, scored_images
from lgnet.store.seen import Seen
from lgnet.store.stages import MODELS, STAGES, with_inputs
from lgnet.store.workspace import Source, Workspace
from lgnet_trainer.report.page import Scored, teacher, write_report
from lgnet_trainer.report.published import published_scores
from lgnet_trainer.report.start import print_start, score_start
from lgnet_trainer.team import Team, join_team

_PLOTTED = ("mA", "accuracy", "precision", "recall", "f1", "AP")


def run(workspace: Workspace, device: str) -> None:
    stages = _trained(workspace)
    inputs = workspace.inputs(with_inputs(stages))
    whole, seen = Index.read(inputs["index"].open()), Seen.of(inputs[stages[-1]].header)
    index = whole.apart_from(seen)
    splits = {split: rows for split in ("val", "test") if len(rows := index.rows(split))}
    with join_team(device) as team:
        models = [_predict(stage, inputs, index, splits, team) for stage in stages]
    if not team.leads:
        return

    metrics = _metrics(workspace, models, whole, index, seen, inputs["index"].header.step.fingerprint)
    shown, final = list(splits)[-1], teacher(models).kind
    if start := score_start(workspace, inputs, teacher(models), splits[shown], shown):
        metrics["start"] = start
    f1 = leading_f1(metrics[final][shown])
    tradeoff = {model.kind: _tradeoff(model.results[shown], index, f1) for model in models}
    headline = {split: {key: metrics[final][split][key] for key in ("mA", f1, "mAP")} for split in splits}
    write_json(workspace.reports / "attributes.json", _attribute_rows(metrics, list(tradeoff), shown))
    write_json(workspace.reports / "tradeoff.json", tradeoff[final])
    write_json(workspace.reports / "headline.json", {final: _rounded(headline)})
    write_json(workspace.reports / "metrics.json", metrics)
    write_report(workspace, inputs, whole, splits[shown], shown, models, metrics, tradeoff)

    print_scores({model.title: metrics[model.kind][shown] for model in models}, workspace.dataset, shown)
    if start:
        print_start(start, teacher(models).title)
    if published := shown == "test" and published_scores(workspace.dataset, whole):
        ours = [percent(metrics[final]["test"][key]) for key in published]
        print_table(["", *published], [["this run", *ours], ["the paper's table 1", *published.values()]])
    if index.guessed is not None:
        own = teacher(models).results[shown].labels >= 0
        counts = f"{own.sum():,} labels of {own.any(1).sum():,} images"
        note(f"Model-made labels count in no score, so these rest on {counts}.")
    if shown == "val":
        lack = "The model has seen every test image" if len(whole.rows("test")) else "There is no test split"
        note(f"{lack}. These images chose the epoch and the thresholds, so the scores run high.")
    note(f"evaluate: wrote {workspace.reports / 'report.html'} and metrics.json")


def _trained(workspace: Workspace) -> list[str]:
    """A student counts only beside its own teacher, so that an experiment on stage 2 need not train one."""
    stages = [stage for stage in MODELS if stage != "student" and workspace.has(stage)] or MODELS[:1]
    if not workspace.has("student"):
        return stages
    try:
        student = workspace.inputs(with_inputs([*stages, "student"]))["student"]
    except LGNetError as error:
        note(f"evaluate: left out the student. {error}")
        return stages
    return stages if is_stand_in(student.header) else [*stages, "student"]


def _predict(
    stage: str, inputs: dict[str, Source], index: Index, splits: dict[str, np.ndarray], team: Team
) -> Scored:
    """The stage that trained a model knows how to run it on the stored files."""
    source = inputs[stage]
    model = load_model(source.path, source.remedy)
    probabilities = importlib.import_module(f"{__package__}.{stage}").probabilities
    own_inputs = {kind: inputs[kind] for kind in STAGES[stage].inputs}
    results = {
        split: Results.decided(model.card, index.truth[rows], probabilities(model, own_inputs, rows, team))
        for split, rows in splits.items()
    }
    return Scored(STAGES[stage].model, model.cpu(), source.header, results)


def _metrics(
    workspace: Workspace, models: list[Scored], whole: Index, index: Index, seen: Seen, fingerprint: str
) -> dict[str, Any]:
    """The content of metrics.json. The resamples behind its intervals are saved on the way."""
    metrics: dict[str, Any] = {model.kind: {} for model in reversed(models)} | {"gain": {}}
    resampled, count = {}, workspace.settings.evaluate.resamples
    for split in models[0].results:
        rows = index.rows(split)
        samples = resample([model.results[split].scorer for model in models], index.people[rows], count)
        overlap = {
            "left_out": len(whole.rows(split)) - len(rows),
            "counted": int(seen.spoils(index.digests[rows], split).sum()),
            "complete": seen.complete,
        }
        for model, own in zip(models, samples, strict=True):
            metrics[model.kind][split] = model.results[split].summary(own) | {"seen": overlap}
            resampled[f"{model.kind}_{split}"] = own
        if {"stage1", "lgnet"} <= metrics.keys():
            metrics["gain"][split] = {"intervals": intervals(samples[1] - samples[0])}
    save_resamples(workspace.reports, scored_images(fingerprint, index), resampled)
    header = teacher(models).header
    metrics["protocol"] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "dataset": workspace.dataset,
        "splits": index.protocol,
        "leaks": whole.leaks(),
        "left_out": int((index.splits != whole.splits).sum()),
        "model_made_labels": 0 if index.guessed is None else int(index.guessed.sum()),
        "seed": header.step.settings["seed"],
        "trained_on": header.step.settings[f"{header.kind}.train_on"],
        "grounded_by": ties.source if (ties := models[-1].model.card.ties) else None,
        "local_share": header.details["training"].get("local_share"),
        "resamples": count,
        "resampled": "people" if (index.people >= 0).any() else "images",
        "model": header.step.fingerprint,
    }
    return metrics


def _rounded(scores: dict[str, dict[str, float | None]]) -> dict[str, dict[str, float | None]]:
    return {
        split: {key: value and round(value, 2) for key, value in row.items()} for split, row in scores.items()
    }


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


def _attribute_rows(metrics: dict[str, Any], kinds: list[str], split: str) -> list[dict[str, Any]]:
    each = zip(*(metrics[kind][split]["attributes"] for kind in kinds), strict=True)
    return [
        {"attribute": rows[0]["attribute"]}
        | {f"{kind}_{key}": row[key] for kind, row in zip(kinds, rows, strict=True) for key in _PLOTTED}
        for rows in each
    ]
