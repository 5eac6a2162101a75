"""The starter's dataset: PA-100K's training and validation images, with colours added to their labels."""

import csv
import shutil
from pathlib import Path

from colours import label_colours

from lgnet.base.files import atomic
from lgnet.config.settings import Dataset
from lgnet.datasets.readers import read_dataset
from lgnet.store.index import SPLITS


def write_table(source: Path, root: Path) -> None:
    """Copies the images from the PA-100K in `source` to `root`, and writes labels.csv there."""
    whole = read_dataset("pa100k", source, Dataset())
    assert whole.splits is not None
    rows = [
        row
        for row, image in enumerate(whole.images)
        if SPLITS[whole.splits[row]] != "test" and (source / image).is_file()
    ]
    root.mkdir(parents=True, exist_ok=True)
    images = [
        Path(shutil.copyfile(source / whole.images[row], root / Path(whole.images[row]).name)) for row in rows
    ]
    colours = label_colours(images)
    with atomic(root / "labels.csv") as path, path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "split", *whole.attributes, *colours])
        for row, image, *own in zip(rows, images, *colours.values(), strict=True):
            writer.writerow([image.name, SPLITS[whole.splits[row]], *whole.labels[row], *own])
