"""Marks what a student cannot do, and puts it into the package in both forms."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from lgnet import Predictor
from lgnet.evaluation.metrics import Scorer
from lgnet.inference.export import Form, export_model
from lgnet.store.card import ModelCard, read_model_header, read_tensors, write_tensors
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet.store.starter import STARTER, model_path

# An attribute is weak with fewer positives, or if its AP gets less of the way from chance to 100.
_IN_TRAIN, _IN_VAL, _WAY = 40, 4, 1 / 3


def weak_attributes(student: Path, index: Index, images: ImageStore) -> tuple[str, ...]:
    val = index.rows("val")
    found = Predictor(student).probabilities(images[row] for row in val)
    scorer = Scorer(index.labels[val], found, found >= 0.5)
    chance = scorer.positives / (index.labels[val] >= 0).sum(0)
    way = (scorer.per_attribute()["AP"] / 100 - chance) / (1 - chance)
    able = ((index.labels[index.rows("train")] == 1).sum(0) >= _IN_TRAIN) & (scorer.positives >= _IN_VAL)
    return tuple(np.array(index.attributes)[~(able & (way >= _WAY))].tolist())


def package(data: Path) -> None:
    student, target = data / "student.safetensors", model_path(STARTER)
    index, header = Index.read(Artefact(data / "index.h5")), read_model_header(student)
    weak = weak_attributes(student, index, ImageStore(Artefact(data / "images.h5")))
    card = replace(ModelCard.of(header, student), weak=weak)
    tensors = read_tensors(student, header)
    # Half precision for the large ones halves the file, and loading widens them again.
    halved = {name: values.astype(np.float16) for name, values in tensors.items() if values.ndim == 4}
    write_tensors(target, tensors | halved, replace(header, details=header.details | {"card": asdict(card)}))
    crops = [str(data.parents[1] / "crops" / name) for name in index.names]
    check = export_model(target, model_path(STARTER, ".onnx"), Form(int8=True), crops)
    print(f"Weak: {', '.join(weak)}\nIn 8 bits, {check.change.same:.2%} of the decisions stay the same.")
