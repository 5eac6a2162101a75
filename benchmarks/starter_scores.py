"""Scores MODEL, which knows the starter's attributes, on the test splits of PA100K and PETA.

It prints the model card's table, and what pooling a person's crops adds on PETA.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from lgnet import Predictor
from lgnet.base.console import marked, percent, print_table
from lgnet.base.threads import batched
from lgnet.cli.program import Model
from lgnet.config.settings import Dataset
from lgnet.datasets.loading import load_dataset
from lgnet.evaluation.metrics import Scorer, decide
from lgnet.inference.pooling import Pool
from lgnet.store.index import UNKNOWN

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
# An attribute holds if any of these of PETA's does.
_IN_PETA = {
    "Female": "personalFemale",
    "AgeOver60": "personalLarger60",
    "Hat": "accessoryHat",
    "ShoulderBag": "carryingMessengerBag",
    "Backpack": "carryingBackpack",
    "ShortSleeve": "upperBodyShortSleeve upperBodyNoSleeve",
    "LongSleeve": "upperBodyLongSleeve",
    "UpperStride": "upperBodyThinStripes upperBodyThickStripes",
    "UpperLogo": "upperBodyLogo",
    "UpperPlaid": "upperBodyPlaid",
    "Trousers": "lowerBodyTrousers lowerBodyJeans lowerBodySuits",
    "Shorts": "lowerBodyShorts lowerBodyHotPants",
    "Skirt&Dress": "lowerBodyShortSkirt lowerBodyLongSkirt",
    "boots": "footwearBoots",
}


def theirs(name: str, dataset: str) -> list[str]:
    if dataset == "pa100k":
        return [name]
    column, _, colour = name.partition("Colour=")
    return [f"{column.lower()}Body{colour.title()}"] if colour else _IN_PETA.get(name, "").split()


def look(predictor: Predictor, dataset: str, root: Path) -> tuple[np.ndarray, list, np.ndarray]:
    """The test split's labels by the model's attributes, each crop's outputs with its size, and who it is."""
    with tempfile.TemporaryDirectory() as scratch:
        index = load_dataset(dataset, root, Dataset(attributes=("*",)), Path(scratch)).index
    rows = index.rows("test")
    labels = np.full((len(rows), len(predictor.attributes)), UNKNOWN)
    for column, name in enumerate(predictor.attributes):
        if own := [index.attributes.index(one) for one in theirs(name, dataset) if one in index.attributes]:
            labels[:, column] = index.labels[rows][:, own].max(1)
    views = []
    for batch in batched((predictor.prepare(root / index.names[row]) for row in rows), 8):
        outputs = predictor.run(batch, one_core=True)
        views += [
            ({key: own[n] for key, own in outputs.items()}, one.place[2:]) for n, one in enumerate(batch)
        ]
    return labels, views, index.people[rows]


@click.command(help=__doc__)
@click.argument("model", type=Model(".onnx"))
@click.argument("pa100k", type=_FOLDER)
@click.argument("peta", type=_FOLDER)
def main(model: Path, pa100k: Path, peta: Path) -> None:
    predictor, scorers = Predictor(model), {}
    card = predictor.card

    def score(labels: np.ndarray, views: list, columns: object = slice(None)) -> Scorer:
        found = np.array([view["probabilities"] for view, _ in views])
        return Scorer(
            labels[:, columns], found[:, columns], decide(found, card.cutoffs, card.groups)[:, columns]
        )

    for dataset, root in (("pa100k", pa100k), ("peta", peta)):
        labels, views, people = look(predictor, dataset, root)
        scorers[dataset] = score(labels, views)
    each = [(scorer, scorer.per_attribute()) for scorer in scorers.values()]
    for column, name in enumerate(card.attributes):
        cells = [marked(name, name in card.weak)]
        for scorer, scores in each:
            own = [
                str(int(scorer.positives[column])),
                *(f"{scores[key][column]:.0f}" for key in ("AP", "mA")),
            ]
            cells += own if scorer.scored[column] else [""] * 3
        click.echo(f"| {' | '.join(cells)} |")

    colours = np.array(["Colour=" in name for name in card.attributes])
    scorers |= {
        "peta, colours": score(labels, views, colours),
        "peta, the rest": score(labels, views, ~colours),
    }
    several = np.flatnonzero(np.bincount(people)[people] > 1)
    pools = {person: Pool(card) for person in people[several]}
    for row in several:
        pools[people[row]].add(*views[row])
    firsts = [several[people[several] == person][0] for person in pools]
    scorers |= {
        f"{len(pools):,} people: one crop of each": score(labels[firsts], [views[row] for row in firsts]),
        "all of each, pooled": score(labels[firsts], [(pool.outputs(), None) for pool in pools.values()]),
    }
    keys = ("mA", "f1", "mAP", "common_mAP")
    print_table(
        ["", *keys], [[name, *(percent(own.scores()[k]) for k in keys)] for name, own in scorers.items()]
    )
