"""report.html: one file, without scripts or links to anything else."""

import base64
import io
from functools import cache
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from lgnet.console import percent, printable
from lgnet.files import write_text
from lgnet.images import decode
from lgnet.index import Index
from lgnet.metrics import COMMON, leading_f1
from lgnet.scoring import Results
from lgnet.seen import remarks
from lgnet.workspace import Source, Workspace
from lgnet_trainer import charts
from lgnet_trainer.batches import Batches

_THUMBNAIL = (120, 168)  # largest width and height
_MODELS = {"stage1": "Stage 1", "lgnet": "LG-Net"}


def write_report(
    workspace: Workspace,
    inputs: dict[str, Source],
    index: Index,
    data: Batches,
    split: str,
    results: Results,
    metrics: dict[str, Any],
    tradeoff: dict[str, list[dict[str, Any]]],
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lgnet_trainer"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "printable": printable}
    summaries = {name: metrics[name][split] for name in _MODELS}
    f1 = leading_f1(summaries["lgnet"])
    records = {stage: inputs[stage].header.details["training"] for stage in ("stage1", "stage2")}
    curves = [(_MODELS[name], name, [(p["mA"], p["f1"]) for p in tradeoff[name]]) for name in _MODELS]
    chosen = [
        (f"{_MODELS[name]}, own thresholds", f"{name} chosen", [(summary["mA"], summary[f1])])
        for name, summary in summaries.items()
    ]
    page = environment.get_template("report.html").render(
        split=split,
        metrics=metrics,
        protocol=metrics["protocol"],
        summaries=summaries,
        index=index,
        f1=f1,
        seen=remarks(summaries["lgnet"]["seen"]),
        unlearnt=inputs["stage2"].header.details["card"]["unlearnt"],
        common=COMMON,
        records=records,
        settings={
            k: v for step in inputs["stage2"].header.lineage.values() for k, v in step.settings.items()
        },
        attributes=_attribute_rows(summaries, results),
        layout=charts,
        tradeoff=charts.chart("mA against F1", "mA", "F1" if f1 == "f1" else "pooled F1", curves + chosen),
        learning=_learning_curves(records),
        errors=_worst_errors(inputs, data, split, results, workspace.settings.evaluate.errors),
    )
    write_text(workspace.reports / "report.html", page)


def _attribute_rows(summaries: dict[str, Any], results: Results) -> list[dict[str, Any]]:
    """By falling mA, as in the paper's figure 3."""
    rows = [
        {"name": name, "column": column}
        | {model: summaries[model]["attributes"][column] for model in _MODELS}
        for column, name in enumerate(results.attributes)
    ]
    return sorted(rows, key=lambda row: -(row["lgnet"]["mA"] or -1))


def _learning_curves(records: dict[str, Any]) -> list[charts.Chart]:
    def curve(stage: str, key: str) -> charts.Points:
        return [(epoch, values[key]) for epoch, values in enumerate(records[stage]["history"], 1)]

    def losses(stage: str, title: str, style: str) -> charts.Chart:
        series = [
            ("train", f"{style} dashed", curve(stage, "train_loss")),
            ("val", style, curve(stage, "val_loss")),
        ]
        return charts.chart(title, "epoch", "loss", series)

    ranking = [
        ("Stage 1", "stage1", curve("stage1", "val_mAP")),
        ("Stage 2", "lgnet", curve("stage2", "val_mAP")),
    ]
    return [
        losses("stage1", "Stage 1 loss", "stage1"),
        losses("stage2", "Stage 2 loss", "lgnet"),
        charts.chart("Validation mAP", "epoch", "mAP", ranking),
    ]


def _worst_errors(
    inputs: dict[str, Source], data: Batches, split: str, results: Results, count: int
) -> list[dict[str, list[dict[str, Any]]]]:
    """For each attribute, the most confident misses and false alarms."""
    rows, cams = data.index.rows(split), inputs["cams"].open()

    @cache
    def thumbnail(row: int) -> dict[str, Any]:
        image, encoded = Image.fromarray(decode(data.images[row])), io.BytesIO()
        scale = min(_THUMBNAIL[0] / image.width, _THUMBNAIL[1] / image.height)
        image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
        image.save(encoded, "JPEG", quality=80)
        return {"jpeg": base64.b64encode(encoded.getvalue()).decode(), "size": image.size}

    def worst(column: int, label: int) -> list[dict[str, Any]]:
        probabilities = results.probabilities[:, column]
        wrong = np.flatnonzero((results.labels[:, column] == label) & (results.present[:, column] != label))
        wrong = wrong[np.argsort(probabilities[wrong] * (1 if label else -1), kind="stable")[:count]]
        return [
            thumbnail(row)
            | {
                "name": data.index.names[row],
                "probability": float(probability),
                "box": cams.read("boxes", (row, 0, column)).tolist(),
            }
            for row, probability in zip(rows[wrong].tolist(), probabilities[wrong], strict=True)
        ]

    return [{"Missed": worst(c, 1), "Wrongly found": worst(c, 0)} for c in range(len(results.attributes))]
