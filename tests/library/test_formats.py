"""Pins the file formats. If one of these fails, stored files need a migration and a new version."""

import json

import h5py
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from safetensors import safe_open

from lgnet import Predictor, modelfile, settings
from lgnet.boxes import iou
from lgnet.card import read_model_header
from lgnet.network import GlobalBranch

ARRAYS = {
    "images": {"bytes": "uint8", "lengths": "int64"},
    "index": {"names": "uint8", "labels": "int8", "splits": "int8", "people": "int32", "contents": "int32"},
    "proposals": {"boxes": "float32", "scores": "float32", "counts": "int16"},
    "cams": {"boxes": "float32", "logits": "float32"},
    "affinity": {"affinity": "float16", "logits": "float32"},
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_hdf5_layout(finished, kind):
    with h5py.File(finished / f"data/own/{kind}.h5", locking=False) as file:
        assert {name: array.dtype.name for name, array in file.items()} == ARRAYS[kind] | {"header": "uint8"}
        header = json.loads(np.asarray(file["header"]).tobytes())
        assert (file.attrs["format_version"], header["format_version"], header["kind"]) == (2, 2, kind)
    assert set(header["lineage"][kind]) == {"algorithm", "settings", "overridden", "recipe", "fingerprint"}


def test_model_layout(finished):
    path = finished / "data/own/model.safetensors"
    assert {key for key in safetensors.numpy.load_file(path) if ".layers." not in key} == {
        *(f"fusion.{name}" for name in ("global_weight", "local_weight", "bias")),
        *(
            f"{branch}_branch.{name}"
            for branch in ("global", "local")
            for name in ("backbone.normalise.mean", "backbone.normalise.std", "linear.weight", "linear.bias")
        ),
        "local_branch.average.weight",
    }
    with safe_open(path, "numpy") as file:
        card = json.loads(file.metadata()["lgnet"])["details"]["card"]
    assert (
        " ".join(card)
        == "attributes groups thresholds global_branch local_branch cams affinity proposals usual_boxes"
    )


def test_a_version_1_model_is_guided_by_each_images_own_box(finished, tmp_path):
    """Version 1 had no usual boxes and no power."""
    path = finished / "data/own/model.safetensors"
    tensors, header = safetensors.torch.load_file(path), read_model_header(path)
    card = header.details["card"]
    del card["usual_boxes"]
    card["affinity"] = {"measure": "iou"}
    text = json.dumps(
        json.loads(header.sealed(modelfile._content_hash(tensors)).dumps()) | {"format_version": 1}
    )
    safetensors.torch.save_file(tensors, tmp_path / "old.safetensors", {"lgnet": text})

    predictor = Predictor(tmp_path / "old.safetensors")
    prepared = predictor.prepare(finished / "raw/00.png")
    outputs = predictor.run([prepared])
    overlaps = iou(torch.tensor(outputs["boxes"][0]), torch.tensor(prepared.inputs["proposals"])).numpy()
    assert overlaps.sum(1).all()
    assert outputs["affinity"][0] == pytest.approx(overlaps / overlaps.sum(1, keepdims=True), abs=1e-3)


def test_the_default_backbones_layers_keep_their_names():
    keys = list(GlobalBranch(settings.Branch(), 1).backbone.layers.state_dict())
    assert (len(keys), keys[0], keys[-2]) == (308, "conv_stem.weight", "blocks_6_0.bn1.running_var")
