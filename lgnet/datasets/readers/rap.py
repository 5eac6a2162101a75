"""RAP v1 and v2: RAP_annotation.mat, with the images in RAP_dataset/."""

import re
from pathlib import Path

import numpy as np

from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations, numbered, with_prefix
from lgnet.datasets.readers import matlab
from lgnet.store.index import UNKNOWN

_UNCERTAIN = 2
_V1_SCORED = 51


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    mat = matlab.load(file)["RAP_annotation"]
    if "partition_attribute" in mat:
        names, attributes, labels = matlab.strings(mat["name"]), matlab.strings(mat["attribute"]), mat["data"]
        published = [attributes[column] for column in matlab.positions(mat["selected_attribute"])]
        structs, fields = mat["partition_attribute"], ("train_index", "val_index", "test_index")
    else:
        names, attributes = matlab.strings(mat["imagesname"]), matlab.strings(mat["attribute_eng"])
        labels, published = mat["label"], attributes[:_V1_SCORED]
        structs, fields = mat["partion"], ("train", "", "test")
    splits, partitions = matlab.partition(structs, settings.partition, fields, len(names))
    labels = labels.reshape(len(names), len(attributes)).astype(np.float32)
    identities = np.ravel(mat.get("person_identity", np.full(len(names), -1)))
    tracks = (re.split("[_-]frame", name)[0] for name in names)
    return Annotations(
        images=[f"RAP_dataset/{name}" for name in names],
        origins=numbered(file.name, len(names)),
        attributes=attributes,
        labels=np.where(labels == _UNCERTAIN, UNKNOWN, labels),
        splits=splits,
        people=[
            str(person) if person >= 0 else track for person, track in zip(identities, tracks, strict=True)
        ],
        published=published,
        groups=[with_prefix(attributes, "Age")],
        partitions=partitions,
    )
