"""PA-100K: annotation.mat, with the images in data/ or release_data/release_data/."""

from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations, numbered
from lgnet.datasets.readers import matlab
from lgnet.store.index import SPLITS

_FOLDERS = ("release_data/release_data", "data/release_data/release_data", "release_data", "data")
_GROUPS = [
    ["AgeOver60", "Age18-60", "AgeLess18"],
    ["Front", "Side", "Back"],
    ["ShortSleeve", "LongSleeve"],
    ["Trousers", "Shorts", "Skirt&Dress"],
]


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    mat = matlab.load(file)
    attributes = matlab.strings(mat["attributes"])
    names = [matlab.strings(mat[f"{split}_images_name"]) for split in SPLITS]
    folder = next((folder for folder in _FOLDERS if any((root / folder).glob("*.jpg"))), None)
    if folder is None:
        raise LGNetError(f"{root} has {file.name}, but no images in any of: {', '.join(_FOLDERS)}.")
    parts = list(zip(SPLITS, names, strict=True))
    return Annotations(
        images=[f"{folder}/{name}" for part in names for name in part],
        origins=[origin for split, part in parts for origin in numbered(f"{file.name} {split}", len(part))],
        attributes=attributes,
        labels=np.concatenate(
            [mat[f"{split}_label"].reshape(len(part), len(attributes)) for split, part in parts]
        ),
        splits=np.repeat(range(len(SPLITS)), [len(part) for part in names]),
        groups=_GROUPS,
    )
