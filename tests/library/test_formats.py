"""Pins format version 1. If one of these fails, stored files need a migration and a new version."""

import json

import h5py
import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from lgnet import settings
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
        assert (file.attrs["format_version"], header["format_version"], header["kind"]) == (1, 1, kind)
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
    assert " ".join(card) == "attributes groups thresholds global_branch local_branch cams affinity proposals"


def test_the_default_backbones_layers_keep_their_names():
    keys = list(GlobalBranch(settings.Branch(), 1).backbone.layers.state_dict())
    assert (len(keys), keys[0], keys[-2]) == (308, "conv_stem.weight", "blocks_6_0.bn1.running_var")
