"""Pins the file formats. If one of these fails, stored files need a migration and a new version."""

import json

import h5py
import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open

from lgnet import Predictor
from lgnet.config import settings
from lgnet.config.validation import build
from lgnet.inference.prediction_files import read_records
from lgnet.modeling.global_branch import GlobalBranch
from lgnet.modeling.guidance import affinity
from lgnet.modeling.model_file import load_model
from lgnet.modeling.network import LGNet
from lgnet.store.card import ModelCard, read_model_header
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet.store.migrations import upgrade_card
from lgnet.vision.edgeboxes import Proposer
from lgnet_trainer.checkpoint import load_checkpoint
from lgnet_trainer.steps import make_optimiser
from support import REPOSITORY, make_workspace, run

ARRAYS = {
    "images": {"bytes": "uint8", "lengths": "int64"},
    "index": {
        "names": "uint8",
        "labels": "int8",
        "splits": "int8",
        "people": "int32",
        "contents": "int32",
        "twins": "int32",
        "digests": "uint64",
    },
    "proposals": {"boxes": "float32", "scores": "float32", "counts": "int16"},
    "cams": {"boxes": "float32", "logits": "float32"},
    "affinity": {"affinity": "float16", "logits": "float32"},
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_hdf5_layout(finished, kind):
    with h5py.File(finished / f"data/own/{kind}.h5", locking=False) as file:
        assert {name: array.dtype.name for name, array in file.items()} == ARRAYS[kind] | {"header": "uint8"}
        header = json.loads(np.asarray(file["header"]).tobytes())
        assert (file.attrs["format_version"], header["format_version"], header["kind"]) == (4, 4, kind)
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
        == "kind attributes groups thresholds global_branch local_branch cams affinity proposals ties "
        "usual_share usual_boxes likeliest_in_group unlearnt weak"
    )


@pytest.fixture(params=[1, 2])
def released(request):
    """The files that the release with this format really wrote. tests/formats/record.py made them."""
    return REPOSITORY / "tests/formats" / str(request.param)


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx", "exported again"])
def test_a_released_model_predicts_as_it_did(released, name, monkeypatch, tmp_path):
    model = released / name
    if name == "exported again":
        model = tmp_path / "new.onnx"
        run(tmp_path, "lgnet", "export", released / "model.safetensors", "-o", model)
    # EdgeBoxes differs a little between CPUs, so the stored proposals stand in for it.
    proposals = iter(Artefact(released / "proposals.h5").read("boxes"))
    monkeypatch.setattr(Proposer, "__call__", lambda *_: (next(proposals), None))
    predictor, images = Predictor(model), ImageStore(Artefact(released / "images.h5"))
    expected = [prediction for _, prediction in read_records(released / "predictions.jsonl")]
    assert len({tuple(prediction.present) for prediction in expected}) > 3
    for row, then in enumerate(expected):
        now = predictor.predict(images[row])
        assert now.present == then.present
        for attribute, found in then.attributes.items():
            assert now[attribute].probability == pytest.approx(found.probability, abs=1e-3)
            assert now[attribute].box == pytest.approx(found.box, abs=0.1)


def test_a_model_that_followed_its_usual_boxes_still_does():
    model = load_model(REPOSITORY / "tests/formats/2/model.safetensors")
    count = len(model.card.attributes)
    stored = json.loads(
        json.dumps(read_model_header(REPOSITORY / "tests/formats/2/model.safetensors").details)
    )
    stored["card"]["affinity"] |= {"power": 2, "usual": 0.75}
    stored["card"]["usual_boxes"] = [[0, 0, 0.5, 0.5]] * count
    card = build(ModelCard, upgrade_card(stored["card"], 2))
    image = torch.zeros(2, 128, 64, 3, dtype=torch.uint8)
    proposals = torch.tensor([[0, 0, 0.5, 0.5], [0, 0, 1, 0.5], [0.5, 0.5, 1, 1]]).expand(2, -1, -1)
    found = LGNet(card, model.global_branch, model.local_branch, model.fusion)(image, proposals)
    expected = 0.25 * affinity(found.boxes, proposals, card.affinity) + 0.75 * torch.tensor([0.8, 0.2, 0])
    torch.testing.assert_close(found.affinity, expected.half())


def test_released_stage_files_and_checkpoints_open_whole(released):
    for kind, arrays in ARRAYS.items():
        stored = Artefact(released / f"{kind}.h5")
        lengths = {len(stored.read(name)) for name in arrays.keys() - {"bytes", "names", "twins", "digests"}}
        assert (stored.header.kind, lengths) == (kind, {24})
    index = Index.read(Artefact(released / "index.h5"))
    assert (index.attributes[0], index.names[-1], index.leaks()["bytes"]) == ("Hat", "23.jpg", 0)
    branch = load_model(released / "stage1.safetensors").global_branch.requires_grad_()
    trained = branch.linear.weight.clone()
    parts = {"branch": branch, "optimiser": make_optimiser(branch, settings.Stage1())}
    assert load_checkpoint(released / "checkpoint.pt", parts)["step"] == 2
    assert not branch.linear.weight.equal(trained)


def test_scores_say_that_a_released_model_has_no_record_of_its_images(released, tmp_path):
    make_workspace(tmp_path, count=8)
    arguments = ["evaluate", released / "model.safetensors", "--root=raw", "--set=evaluate.resamples=20"]
    assert "has no record of its training images" in run(tmp_path, "lgnet", *arguments).output


def test_the_default_backbones_layers_keep_their_names():
    keys = list(GlobalBranch(settings.Branch(), 1).backbone.layers.state_dict())
    assert (len(keys), keys[0], keys[-2]) == (308, "conv_stem.weight", "blocks_6_0.bn1.running_var")


def test_a_released_card_owes_nothing_to_the_settings_defaults(released):
    for name, kind in (("stage1", "stage1"), ("model", "lgnet")):
        card = load_model(released / f"{name}.safetensors").card
        assert (card.kind, card.affinity.power, card.usual_share) == (kind, 1, 0)
    assert settings.Affinity().power != 1
