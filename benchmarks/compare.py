"""Compares LG-Net's models with the strong baseline's stored logits, on the test split.

DATA is the workspace's data/NAME folder, and MODELS were trained there.
The baseline gets LG-Net's calibration and threshold rule, and is also shown as its recipe decides.
"""

import json
from pathlib import Path

import click
import numpy as np
import torch

from lgnet import Predictor
from lgnet.base.console import percent, print_table
from lgnet.cli.program import Model
from lgnet.config.settings import Stage1
from lgnet.evaluation.metrics import Scorer, decide, likeliest_per_group, resample
from lgnet.evaluation.paired import COMPARED, Outcome, differences
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet_trainer.calibration import calibrate

STORED = Path(__file__).parent / "pa100k-2k" / "baseline.json"
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FITTED, _LIKELIEST, _HALF = "fitted", "fitted, but the likeliest in a group", "0.5"

Decided = dict[str, tuple[np.ndarray, np.ndarray]]  # probabilities and decisions, by rule


def decided(probabilities: np.ndarray, thresholds: tuple[float, ...], groups: list[list[int]]) -> Decided:
    rules = {_FITTED: thresholds, _LIKELIEST: likeliest_per_group(thresholds, groups), _HALF: 0.5}
    return {rule: (probabilities, decide(probabilities, values, groups)) for rule, values in rules.items()}


def baseline(index: Index, attributes: list[str], stored: dict[str, list[float]]) -> Decided:
    by_name = {Path(name).name: logits for name, logits in stored.items()}
    val, test = ([Path(index.names[row]).name for row in index.rows(split)] for split in ("val", "test"))
    if attributes != index.attributes or {*val, *test} != set(by_name):
        raise click.UsageError("The baseline is from other images or attributes than this dataset's.")
    val_logits, logits = (torch.tensor([by_name[name] for name in names]) for names in (val, test))
    fusion, thresholds, _ = calibrate(index, val_logits, None, Stage1())
    as_published = {"0.5, uncalibrated": (logits.numpy(), logits.numpy() >= 0)}
    return decided(fusion(logits, 0 * logits).numpy(), thresholds, index.groups) | as_published


def ours(index: Index, images: ImageStore, model: Path) -> Decided:
    predictor = Predictor(model)
    columns = [predictor.attributes.index(name) for name in index.attributes]  # the starter knows more
    probabilities = predictor.probabilities(images[row] for row in index.rows("test").tolist())
    return decided(probabilities[:, columns], tuple(np.take(predictor.card.cutoffs, columns)), index.groups)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("models", nargs=-1, type=Model(".onnx"))
@click.option("--baseline", "stored", type=_FILE, default=STORED, help="Default: that of pa100k-2k.")
def main(data: Path, models: tuple[Path, ...], stored: Path) -> None:
    index, images = Index.read(Artefact(data / "index.h5")), ImageStore(Artefact(data / "images.h5"))
    labels, people = index.labels[index.rows("test")], index.people[index.rows("test")]
    content = json.loads(stored.read_bytes())
    baselines = {
        f"baseline, {epoch}": baseline(index, content["attributes"], logits)
        for epoch, logits in content["logits"].items()
    }
    runs = baselines | {str(model): ours(index, images, model) for model in models}

    outcomes = {}
    for name, rules in runs.items():
        for rule, (probabilities, present) in rules.items():
            scorer = Scorer(labels, probabilities, present)
            outcomes[name, rule] = Outcome("", scorer.scores(), resample([scorer], people, 1000)[0])
    rows = [[*run, *(percent(found.scores[key]) for key in COMPARED)] for run, found in outcomes.items()]
    print_table(["model", "thresholds", *COMPARED], rows, "Scores")

    rows = [
        [str(model), other, rule, *differences([outcomes[str(model), rule]], [outcomes[other, rule]])]
        for model in models
        for other in baselines
        for rule in (_FITTED, _HALF)
    ]
    print_table(["model", "minus", "thresholds", *COMPARED], rows, "With paired 95% intervals")

    rows = [
        [
            index.attributes[column],
            (labels[:, column] == 1).sum(),
            *(
                " -> ".join(str(run[rule][1][:, column].sum()) for rule in (_LIKELIEST, _FITTED))
                for run in runs.values()
            ),
        ]
        for group in index.groups
        for column in group
    ]
    print_table(
        ["attribute", "true", *runs], rows, "Images predicted: as the likeliest -> by the fitted thresholds"
    )
