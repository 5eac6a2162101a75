"""Market-1501: market_attribute.mat holds one row per person, and a file's name starts with its person."""

from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.image_names import child
from lgnet.datasets.readers import matlab
from lgnet.store.index import SPLITS

_AGES = ["age=young", "age=teenager", "age=adult", "age=old"]
# What a 2 means in the fields where it is not "yes".
_SECOND = {"gender": "female", "hair": "long", "up": "short", "down": "short", "clothes": "pants"}
_UNLABELLED = ("-1", "0000")  # junk boxes and distractors


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    mat = matlab.load(file)["market_attribute"]
    fields = sorted(set(mat["train"]) - {"image_index", "age"})
    attributes = _AGES + [f"{name}={_SECOND[name]}" if name in _SECOND else name for name in fields]
    images: list[str] = []
    origins, people, labels, splits, problems = [], [], [], [], []
    for split in ("train", "test"):
        folder = child(root, f"bounding_box_{split}", f"*/bounding_box_{split}")
        if folder is None:
            raise LGNetError(f"{root} has {file.name}, but no folder bounding_box_{split} with the images.")
        rows = {person: row for row, person in enumerate(matlab.strings(mat[split]["image_index"]))}
        age = np.ravel(mat[split]["age"])
        values = np.stack([np.ravel(mat[split][name]).astype(np.int16) for name in fields], axis=1)
        # A value other than 1 and 2 stays outside 0, 1 and UNKNOWN, to be reported.
        table = np.hstack([age[:, None] == [1, 2, 3, 4], np.where(np.isin(values, (1, 2)), values - 1, 99)])
        for path in sorted(folder.glob("[!.]*.jpg")):
            person = path.name.partition("_")[0]
            if person in _UNLABELLED:
                continue
            if person not in rows:
                problems.append((len(images), f"person {person} has no labels"))
            images.append(path.relative_to(root).as_posix())
            origins.append(f"{file.name} {split} person {person}")
            people.append(person)
            labels.append(table[rows.get(person, 0)])
            splits.append(SPLITS.index(split))
    return Annotations(
        images,
        origins,
        attributes,
        np.array(labels),
        np.array(splits),
        people,
        groups=[_AGES],
        problems=problems,
    )
