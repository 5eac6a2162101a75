"""report.html: one file, without scripts or links to anything else."""

import base64
import io
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np
import torch
from PIL import Image

from lgnet.base.console import percent, printable
from lgnet.base.files import write_text
from lgnet.evaluation.metrics import COMMON, leading_f1
from lgnet.evaluation.summary import Results, seen_remarks
from lgnet.modeling.devices import exact_inference
from lgnet.modeling.network import LGNet
from lgnet.store.hdf5 import ImageStore
from lgnet.store.index import Index
from lgnet.store.provenance import Header
from lgnet.store.workspace import Source, Workspace
from lgnet.vision.images import decode, resize
from lgnet_trainer.report.charts import Line, chart

_THUMBNAIL = (120, 168)  # largest width and height
_COLOURS = ("#c96a12", "#1563b8", "#2a8a3e")


@dataclass(frozen=True)
class Scored:
    title: str
    model: LGNet
    header: Header
    results: dict[str, Results]  # by split

    @property
    def kind(self) -> str:
        return self.model.card.kind

    @property
    def record(self) -> dict[str, Any]:
        return self.header.details["training"]


def teacher(models: list[Scored]) -> Scored:
    """The model that the scores are about: the last but for a student."""
    return [model for model in models if model.kind != "student"][-1]


def write_report(
    workspace: Workspace,
    inputs: dict[str, Source],
    index: Index,
    rows: np.ndarray,
    split: str,
    models: list[Scored],
    metrics: dict[str, Any],
    tradeoff: dict[str, list[dict[str, Any]]],
) -> None:
    """`rows` are the images of `split` that were scored."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "printable": printable, "leading_f1": leading_f1}
    last, summaries = teacher(models), {model.kind: metrics[model.kind][split] for model in models}
    f1, colours = leading_f1(summaries[last.kind]), dict(zip(summaries, _COLOURS, strict=False))
    curves = []
    for model in models:
        summary, colour = summaries[model.kind], colours[model.kind]
        curves.append(Line(model.title, colour, ".-", [(p["mA"], p["f1"]) for p in tradeoff[model.kind]]))
        curves.append(Line(f"{model.title}, own thresholds", colour, "*", [(summary["mA"], summary[f1])]))
    images = ImageStore(inputs["images"].open())
    page = environment.get_template("report.html").render(
        split=split,
        metrics=metrics,
        protocol=metrics["protocol"],
        models=models,
        last=last,
        summaries=summaries,
        colours=colours,
        index=index,
        f1=f1,
        seen=seen_remarks(summaries[last.kind]["seen"]),
        common=COMMON,
        settings={
            key: value for step in models[-1].header.lineage.values() for key, value in step.settings.items()
        },
        columns=np.argsort([-(row["mA"] or -1) for row in summaries[last.kind]["attributes"]], kind="stable"),
        tradeoff=chart("mA against F1", "mA", "F1" if f1 == "f1" else "pooled F1", curves),
        confusions=[
            ([index.attributes[column] for column in group], last.results[split].confusion(group))
            for group in index.groups
        ],
        learning=_learning_curves(models, colours),
        errors=_worst_errors(last, split, images, index.names, rows, workspace.settings.evaluate.errors),
    )
    write_text(workspace.reports / "report.html", page)


def _learning_curves(models: list[Scored], colours: dict[str, str]) -> list[str]:
    def line(model: Scored, label: str, key: str, style: str = ".-") -> Line:
        points = [(epoch, values[key]) for epoch, values in enumerate(model.record["history"], 1)]
        return Line(label, colours[model.kind], style, points)

    losses = [
        chart(
            f"{m.title}: loss",
            "epoch",
            "loss",
            [line(m, "train", "train_loss", ".--"), line(m, "val", "val_loss")],
        )
        for m in models
    ]
    return [*losses, chart("Validation mAP", "epoch", "mAP", [line(m, m.title, "val_mAP") for m in models])]


def _worst_errors(
    scored: Scored, split: str, images: ImageStore, names: list[str], rows: np.ndarray, count: int
) -> list[dict[str, list[dict[str, Any]]]]:
    """For each attribute, the most confident misses and false alarms."""
    results, card = scored.results[split], scored.model.card

    @cache
    def picture(row: int) -> dict[str, Any]:
        pixels = decode(images[row])
        with exact_inference(torch.device("cpu")):
            canvas = torch.from_numpy(resize(pixels, card.canvases["image"])[None])
            boxes = scored.model.global_branch.locate(canvas, card.cams).boxes[0].tolist()
        image, encoded = Image.fromarray(pixels), io.BytesIO()
        scale = min(_THUMBNAIL[0] / image.width, _THUMBNAIL[1] / image.height)
        image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
        image.save(encoded, "JPEG", quality=80)
        return {"jpeg": base64.b64encode(encoded.getvalue()).decode(), "size": image.size, "boxes": boxes}

    def worst(column: int, label: int) -> list[dict[str, Any]]:
        probabilities = results.probabilities[:, column]
        wrong = np.flatnonzero((results.labels[:, column] == label) & (results.present[:, column] != label))
        wrong = wrong[np.argsort(probabilities[wrong] * (1 if label else -1), kind="stable")[:count]]
        return [
            picture(row) | {"name": names[row], "probability": float(probability)}
            for row, probability in zip(rows[wrong].tolist(), probabilities[wrong], strict=True)
        ]

    return [{"Missed": worst(c, 1), "Wrongly found": worst(c, 0)} for c in range(len(results.attributes))]
