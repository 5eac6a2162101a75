"""How well `lgnet label` and `lgnet-train suspects` do, by the true labels of pa100k-2k in SOURCE."""

import csv
import shutil
from pathlib import Path

import click
import numpy as np

from lgnet.base.console import percent, print_table
from lgnet.config.settings import Dataset
from lgnet.datasets.readers import read_dataset
from lgnet.evaluation.metrics import COMMON, Scorer
from lgnet.store.index import SPLITS, UNKNOWN
from lgnet.tasks.label import label, yes_or_no
from lgnet.tasks.label.labellers import ByName
from lgnet.tasks.label.questions import parse_questions
from timing import run_stage

TRAIN, TEST = SPLITS.index("train"), SPLITS.index("test")
source_argument = click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
work_argument = click.argument("work", type=click.Path(file_okay=False, path_type=Path))


class Copy:
    """The dataset as a user's folder with a table, in a workspace."""

    def __init__(self, source: Path, work: Path) -> None:
        self.true, self.work, self.table = (
            read_dataset("pa100k", source, Dataset()),
            work,
            work / "crops/labels.csv",
        )
        self.images = [work / "crops" / Path(name).name for name in self.true.images]
        self.table.parent.mkdir(parents=True, exist_ok=True)
        for name, path in zip(self.true.images, self.images, strict=True):
            shutil.copy2(source / name, path)
        if not (work / "params.yaml").exists():
            (work / "params.yaml").write_text("datasets: {own: {root: crops}}\n")

    def write(self, labels: np.ndarray) -> None:
        with self.table.open("w", newline="") as file:
            rows = zip(
                self.images, self.true.splits, np.array(["no", "yes", ""])[labels].tolist(), strict=True
            )
            csv.writer(file).writerows(
                [
                    ["image", "split", *self.true.attributes],
                    *([i.name, SPLITS[s], *own] for i, s, own in rows),
                ]
            )


@click.command("label")
@source_argument
@work_argument
@click.option("--labelled", default=50, show_default=True, help="Training crops whose labels are kept.")
def labelled_by_name(source: Path, work: Path, labelled: int) -> None:
    """Scores SigLIP 2's answers on the test split, and leaves a workspace WORK with its labels to train in.

    Of train and val, only LABELLED crops keep their true labels.
    """
    copy, rows = Copy(source, work), []
    true, test = copy.true.labels.astype(np.int8), copy.true.splits == TEST
    kept = np.random.default_rng(0).permutation(np.flatnonzero(copy.true.splits == TRAIN))[:labelled]
    labeller = ByName(parse_questions(copy.true.attributes), "", "auto", work / "crops/.labels.descriptions")
    own = np.full(true.shape, UNKNOWN, np.int8)
    for count in (0, labelled):
        own[kept[:count]] = true[kept[:count]]
        answers = labeller.answer(copy.images, list(own.T[..., None]))
        found = np.hstack([one.probabilities for one in answers])[test]
        picks = np.stack([yes_or_no(one.probabilities[:, 0]) for one in answers], 1)[test]
        scores, sure = Scorer(true[test], found, picks == 1).scores(), picks != UNKNOWN
        right = (picks == true[test])[sure].mean()
        rows.append(
            [
                count,
                *map(
                    percent,
                    [*(scores[k] for k in ("mA", "f1", "mAP", "common_mAP")), 100 * sure.mean(), 100 * right],
                ),
            ]
        )
    print_table(["labelled crops", "mA", "f1", "mAP", "common_mAP", "cells filled", "of those right"], rows)
    own[test] = true[test]
    copy.write(own)
    label(labeller, [str(copy.table.parent)], copy.table)


@click.command()
@source_argument
@work_argument
def suspects(source: Path, work: Path) -> None:
    """Flips 2% of the common attributes' labels, and counts how many of those are among the suspects."""
    copy = Copy(source, work)
    true = copy.true.labels.astype(np.int8)
    common = (true[copy.true.splits == TEST] == 1).sum(0) >= COMMON
    flipped = (np.random.default_rng(0).random(true.shape) < 0.02) & common
    copy.write(true ^ flipped)
    for stage in ("index", "suspects"):
        run_stage(str(work), stage)
    with (work / "reports/own/suspects.csv").open(encoding="utf-8-sig") as file:
        cells = [
            (int(row["row"]) - 2, copy.true.attributes.index(row["column"])) for row in csv.DictReader(file)
        ]
    rows = []
    for name, count in (
        ("1% of all", true.size // 100),
        ("5% of the common attributes'", len(true) * common.sum() // 20),
        ("5% of all", len(cells)),
    ):
        rows.append(
            [name, count, percent(100 * sum(flipped[cell] for cell in cells[:count]) / flipped.sum())]
        )
    print_table(["top", "cells", "flipped labels found"], rows, f"{flipped.sum():,} labels were flipped")
