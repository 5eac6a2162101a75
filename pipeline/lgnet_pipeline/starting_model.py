"""The settings with which a workspace starts from an existing model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from lgnet.base.errors import LGNetError
from lgnet.config.params import load_params
from lgnet.config.settings import Branch
from lgnet.store.card import ModelCard, read_model_header
from lgnet.store.starter import STARTER, model_path

# What has to suit a backbone, beside the network itself.
_RATES = ("lr", "head_lr", "freeze")


def start_from(model: Path, dataset: str, preset: str | None) -> dict[str, Any]:
    """By dotted key. A stage takes the model's network wherever the model has one of its kind."""
    if model.suffix.lower() == ".onnx":
        raise LGNetError(f"{model} is an export, which cannot be trained. Start from its .safetensors model.")
    header = read_model_header(model)
    card = ModelCard.of(header, model)
    own = load_params(None, dataset, [f"preset={preset}"] if preset else []).settings
    weights = STARTER if model == model_path(STARTER) else model.resolve().as_posix()

    def take(stage: str, network: Branch, trained_as: str) -> dict[str, Any]:
        rates = {key: header.lineage[trained_as].settings[f"{trained_as}.{key}"] for key in _RATES}
        present = asdict(getattr(own, stage))
        wanted = asdict(network) | rates | {"weights": weights}
        return {f"{stage}.{key}": value for key, value in wanted.items() if value != present[key]}

    is_student = card.kind == "student"
    values = take("stage1", card.global_branch, "student" if is_student else "stage1")
    if card.local_branch:
        values |= take("stage2", card.local_branch, "stage2")
    elif own.stage2.weights in ("auto", "stage1"):  # this preset's stage 2 follows its stage 1
        shared = take("stage2", card.global_branch, "student" if is_student else "stage1")
        values |= shared | {"stage2.weights": "stage1"}
    return values | (take("student", card.global_branch, "student") if is_student else {})
