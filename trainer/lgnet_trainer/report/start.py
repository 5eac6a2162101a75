"""Compares a trained model with the one that its training started from."""

from typing import Any

import numpy as np

from lgnet.base.console import note, percent, print_table
from lgnet.base.errors import LGNetError
from lgnet.base.files import hash_file
from lgnet.datasets.attributes import same_names
from lgnet.evaluation.metrics import leading_f1
from lgnet.evaluation.summary import Results
from lgnet.inference.predictor import Predictor
from lgnet.store.card import is_model_file
from lgnet.store.hdf5 import ImageStore
from lgnet.store.starter import model_path
from lgnet.store.workspace import Source, Workspace
from lgnet_trainer.report.page import Scored


def score_start(
    workspace: Workspace, inputs: dict[str, Source], trained: Scored, rows: np.ndarray, split: str
) -> dict[str, Any] | None:
    """Both models' scores on the attributes that they share, if that first model is still there."""
    name = workspace.settings.stage1.weights
    path, used = model_path(name), trained.header.lineage["stage1"].settings["stage1.weights"]
    if not is_model_file(path) or used != "sha256:" + hash_file(path):
        return None
    try:
        predictor = Predictor(path, "cpu", forest=workspace.settings.proposals.forest or None)
    except LGNetError as error:
        note(f"evaluate: cannot score {name}, from which training started. {error}")
        return None
    after = trained.results[split]
    pairs = same_names(after.attributes, predictor.attributes)
    if not pairs:
        return None
    images, labels = ImageStore(inputs["images"].open()), after.labels[:, list(pairs)]
    probabilities = predictor.probabilities(images[row] for row in rows)
    before = Results.decided(predictor.card, labels, probabilities).only(list(pairs.values()), labels)
    both = {"before": before, "after": after.only(list(pairs), labels)}
    return {"model": name, "split": split, "attributes": both["after"].attributes} | {
        key: results.scorer.scores() | {"without_positives": results.scorer.without_positives()}
        for key, results in both.items()
    }


def print_start(start: dict[str, Any], title: str) -> None:
    keys = ("mA", leading_f1(start["after"]), "mAP")
    rows = [
        [name, *(percent(start[when][key]) for key in keys)]
        for name, when in ((start["model"], "before"), (title, "after"))
    ]
    print_table(
        ["", *keys], rows, f"Against its start, on the {len(start['attributes'])} attributes that both know"
    )
