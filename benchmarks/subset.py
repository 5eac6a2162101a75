"""Builds pa100k-2k in OUTPUT from a copy of PA-100K in SOURCE, by the list in pa100k-2k/split.csv."""

import csv
import shutil
from pathlib import Path

import click
import numpy as np
import scipy.io

from lgnet.config.settings import Dataset
from lgnet.datasets.readers import read_dataset
from lgnet.store.index import SPLITS

LIST = Path(__file__).parent / "pa100k-2k" / "split.csv"


def cells(texts: list[str]) -> np.ndarray:
    return np.array(texts, object)[:, None]


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(file_okay=False, path_type=Path))
@click.option("--train", type=click.IntRange(2), help="Keep only this many training images, drawn at random.")
def main(source: Path, output: Path, train: int | None) -> None:
    if output.exists() and any(output.iterdir()):
        raise click.UsageError(f"{output} is not empty.")
    whole = read_dataset("pa100k", source, Dataset())
    rows = {Path(image).name: row for row, image in enumerate(whole.images)}
    with LIST.open(newline="") as file:
        splits = {line["image"]: line["split"] for line in csv.DictReader(file)}
    if missing := [
        name for name in splits if name not in rows or not (source / whole.images[rows[name]]).exists()
    ]:
        raise click.UsageError(f"{source} lacks {len(missing):,} of the images, such as {missing[0]}.")

    (output / "data").mkdir(parents=True)
    content = {"attributes": cells(whole.attributes)}
    for split in SPLITS:
        names = [name for name in splits if splits[name] == split]
        if split == "train" and train:
            names = sorted(np.random.default_rng(0).permutation(names)[:train].tolist())
        content[f"{split}_images_name"] = cells(names)
        content[f"{split}_label"] = whole.labels[[rows[name] for name in names]]
        for name in names:
            shutil.copyfile(source / whole.images[rows[name]], output / "data" / name)
    scipy.io.savemat(output / "annotation.mat", content)
    click.echo(f"Wrote {len(list(output.glob('data/*'))):,} images and their labels to {output}")
