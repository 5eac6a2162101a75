"""Grounding, with a tiny SigLIP of random weights in place of the real one."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from lgnet import Predictor
from lgnet.base.errors import LGNetError
from lgnet.config import settings
from lgnet.config.anatomy import PARTS
from lgnet.datasets.readers import demo
from lgnet.datasets.ties import tie_by_meaning
from lgnet.evaluation.box_scores import box_scores
from lgnet.inference import export
from lgnet.inference.prediction_files import read_records
from lgnet.inference.results import Attribute
from lgnet.modeling.grounded_branch import FEATURES, GroundedBranch
from lgnet.modeling.model_file import load_model
from lgnet.modeling.network import Fusion
from lgnet.modeling.part_maps import follow_colours
from lgnet.modeling.siglip import NAME, Siglip
from lgnet.store.card import Ties
from lgnet.store.hdf5 import Artefact
from lgnet.store.shards import Shards
from lgnet_trainer.grounded import calibrate_zones, grounded_task
from lgnet_trainer.stages import maps
from lgnet_trainer.task import branch_task
from support import ground, make_workspace, python_command, read_index, run, run_stages, shell


@pytest.fixture(scope="module")
def grounded(tmp_path_factory, siglip):
    """After every stage. Read-only."""
    folder = ground(make_workspace(tmp_path_factory.mktemp("grounded")), siglip, "places: [[load, bag]]")
    run_stages(folder, "--set=proposals.source=grid")
    return folder


@pytest.fixture
def copy(grounded, tmp_path):
    return shutil.copytree(grounded, tmp_path / "copy")


@pytest.mark.parametrize("name", ["Hat", "Backpack", "HandBag", "Boots"])
def test_boxes_lie_where_the_teachers_maps_do(taught, name):
    drawn = [(image, boxes[name]) for image, boxes in map(demo.draw, range(500, 580)) if name in boxes]
    found = Predictor(taught, all_boxes=True).predict_batch(image for image, _ in drawn)
    true = np.array([box for _, box in drawn], float)
    ours = box_scores(np.array([prediction[name].box for prediction in found]), true)
    assert ours["IoU"] > max(50, box_scores(np.median(true, axis=0), true)["IoU"] + 15)


def test_what_is_not_in_view_is_not_present(taught, tmp_path):
    image = next(image for image, boxes in map(demo.draw, range(500, 580)) if {"Hat", "Boots"} <= set(boxes))
    image.save(tmp_path / "1-whole.png")
    image.crop((0, 0, 64, 60)).save(tmp_path / "2-upper.png")
    Image.new("RGB", (64, 128), (170, 170, 170)).save(tmp_path / "3-empty.png")
    run(tmp_path, "lgnet", "predict", taught, ".", "--output=found.jsonl", "--threshold=0")
    whole, upper, empty = (prediction for _, prediction in read_records(tmp_path / "found.jsonl"))
    assert min(whole.person, upper.person) > 0.5 > empty.person
    assert all(found.visible for found in whole.attributes.values())
    assert (upper["Hat"].visible, upper["Hat"].present) == (True, True)
    assert upper["Boots"] == empty["Hat"] == Attribute(0, False, None, visible=False)
    assert empty.present == []
    lines = run(tmp_path, "lgnet", "predict", taught, ".").stdout.splitlines()
    assert "not visible" not in lines[1]
    assert lines[2].endswith("not visible: Boots")
    assert lines[3].endswith("no person")


@pytest.mark.parametrize("saved", [None, "found.csv", "found.jsonl"])
def test_a_search_for_what_is_absent_does_not_find_empty_crops(taught, tmp_path, saved):
    next(image for image, boxes in map(demo.draw, range(500, 580)) if "Hat" not in boxes).save(
        tmp_path / "b.png"
    )
    Image.new("RGB", (64, 128), (170, 170, 170)).save(tmp_path / "a.png")
    if saved:
        run(tmp_path, "lgnet", "predict", taught, "a.png", "b.png", "--output", saved)
    output = run(
        tmp_path, "lgnet", "search", *([saved] if saved else [taught, "a.png", "b.png"]), "-Hat"
    ).stdout
    assert re.search(r"1 .* yes +b.png *\n2 +0.000 .* no +a.png", output)


def test_the_exports_check_sees_a_fault_although_its_drawn_images_show_no_person(
    taught, tmp_path, monkeypatch
):
    trace = export.trace

    def trace_then_change(graph, *more):
        proto = trace(graph, *more)
        graph.model.global_branch.linear.bias += 1
        return proto

    hidden = load_model(taught)
    hidden.global_branch.mapper.zones.bias -= 100
    monkeypatch.setattr(export, "load_model", lambda _: hidden)
    monkeypatch.setattr(export, "trace", trace_then_change)
    assert "not kept" in run(tmp_path, "lgnet", "export", taught, "--output=model.onnx", fails=True).output


def test_prediction_repeats_the_stored_scores_without_the_language_model(grounded, tmp_path):
    block = "import sys; sys.modules['transformers'] = None"
    arguments = ["evaluate", "data/own/model.safetensors", f"--output={tmp_path / 'scores.json'}"]
    shell(grounded, *python_command(block, "lgnet", *arguments))
    stored = json.loads((grounded / "reports/own/metrics.json").read_text())["lgnet"]["test"]
    found = json.loads((tmp_path / "scores.json").read_text())
    for key in ("mA", "f1", "mAP", "calibration_error"):
        assert found[key] == pytest.approx(stored[key], abs=1e-3)


def test_prediction_weighs_proposals_as_training_did(grounded):
    predictor = Predictor(grounded / "data/own/model.safetensors")
    found = predictor.run([predictor.prepare(grounded / "raw/05.png")])["affinity"][0]
    stored = Artefact(grounded / "data/own/affinity.h5").read("affinity", (5, 0))
    assert found == pytest.approx(stored, abs=2e-3)
    assert not np.allclose(stored[0], stored[-1], atol=1e-4)


def test_stage2_needs_no_maps(copy):
    for name in ("maps.h5", "cams.h5", "model.safetensors"):
        (copy / "data/own" / name).unlink()
    assert "wrote" in run(copy, "lgnet-train", "stage2").output


def test_an_export_says_what_is_in_view(taught, tmp_path):
    run(tmp_path, "lgnet", "export", taught, "--output=model.onnx")
    images = [demo.draw(500)[0].crop((0, 0, 64, low)) for low in (128, 60)] + [Image.new("L", (64, 128), 170)]
    ours, theirs = (
        Predictor(m, all_boxes=True).predict_batch(images) for m in (tmp_path / "model.onnx", taught)
    )
    for exported, original in zip(ours, theirs, strict=True):
        assert exported.person == pytest.approx(original.person, abs=1e-3)
        assert [a.visible for a in exported.attributes.values()] == [
            a.visible for a in original.attributes.values()
        ]
    assert ours[0]["Hat"].box == pytest.approx(theirs[0]["Hat"].box, abs=0.05)


def test_only_training_crops_get_maps_and_no_more_than_the_limit(copy):
    run(copy, "lgnet-train", "maps", "--set=grounding.crops=16")
    rows = Artefact(copy / "data/own/maps.h5").read("rows")
    assert len(set(rows)) == len(rows) == 16
    assert set(rows) < set(read_index(copy).rows("train"))
    run(copy, "lgnet-train", "stage1")


def test_the_sample_takes_every_person_before_any_twice(grounded):
    index = read_index(grounded)
    people = np.where(np.arange(48) < 40, 0, np.arange(48))
    rows = maps.sample_rows(replace(index, people=people), 5)
    assert sorted(people[rows]) == [0, 40, 41, 44, 45]


def test_a_stopped_maps_stage_resumes_to_the_same_bytes(copy, monkeypatch):
    monkeypatch.setattr(maps, "_SHARD", 16)
    run(copy, "lgnet-train", "maps", "--force")
    whole, save = (copy / "data/own/maps.h5").read_bytes(), Shards.save

    def save_and_stop(*arguments, **arrays):
        save(*arguments, **arrays)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Shards, "save", save_and_stop)
        run(copy, "lgnet-train", "maps", "--force", fails=True)
    assert " 16/24" in run(copy, "lgnet-train", "maps", "--force").output
    assert (copy / "data/own/maps.h5").read_bytes() == whole


def test_the_report_says_whether_outside_knowledge_was_used(grounded, finished):
    for folder, source in ((grounded, NAME), (finished, None)):
        assert (
            json.loads((folder / "reports/own/metrics.json").read_text())["protocol"]["grounded_by"] == source
        )
        assert (NAME in (folder / "reports/own/report.html").read_text()) == bool(source)


def test_inspect_shows_each_place(copy):
    output = run(copy, "lgnet-pipeline", "inspect").stdout
    assert re.search(r"ShortSleeve .* sleeves", output)
    assert re.search(r"load=two .* bag", output)
    assert re.search(
        r"load=two .*found by", run(copy, "lgnet-pipeline", "inspect", "--set=grounding.places=[]").stdout
    )


def test_one_setting_turns_it_off(copy):
    run(copy, "lgnet-train", "stage1", "--set=grounding.enabled=false")
    found = Predictor(copy / "data/own/stage1.safetensors")
    assert found.card.ties is None
    assert found.predict(Image.new("RGB", (64, 128))).person == 1


def test_training_starts_from_a_models_part_maps(copy, taught):
    run(copy, "lgnet-train", "stage1", f"--set=stage1.weights={taught}", "--set=stage1.lr=1e-8")
    ours, theirs = (load_model(path).global_branch for path in (copy / "data/own/stage1.safetensors", taught))
    torch.testing.assert_close(ours.mapper.maps.weight, theirs.mapper.maps.weight, atol=1e-4, rtol=0)


def test_the_grounded_step_never_waits_for_the_device():
    stage1 = settings.Stage1("tiny", (128, 64))
    with torch.device("meta"):  # any look at a value raises here
        branch = GroundedBranch(stage1, Ties("", tuple(PARTS), ("hat", "bag")))
        shapes = {"canvas": (6, 128, 64, 3), "labels": (4, 2), "mapped": (6,)}
        shapes |= {"maps": (6, len(PARTS), 32, 16), "features": (6, FEATURES, 16, 8)}
        task = grounded_task(branch_task("stage1", stage1, torch.ones(2)), stage1)
        batch = {name: torch.zeros(shape) for name, shape in shapes.items()}
    batch = task.augment(batch)
    task.loss(task.forward(branch, batch), batch).backward()
    assert all(parameter.grad is not None for parameter in branch.parameters())


def test_a_zone_that_hides_labelled_crops_is_opened():
    branch = GroundedBranch(settings.Branch("tiny"), Ties("", tuple(PARTS), ("hat", "boots", "trousers")))
    before = branch.mapper.zones.bias.clone()
    zones = torch.tensor([[3, -2, -9, -9, 4], [3, 1, -9, -9, -5.0]])
    calibrate_zones(branch, zones, np.array([[1, 1, 0], [1, 0, 0]]))
    assert (branch.mapper.zones.bias - before).tolist() == pytest.approx([-0.55 * 3, 2.5, 0, 0, 0], abs=1e-5)


def test_a_group_is_hidden_with_any_of_its_members():
    logits, visible = torch.zeros(2, 3), torch.tensor([[True, False, True], [True, True, False]])
    assert Fusion(3, [[0, 1]])(logits, logits, visible).tolist() == [[0, 0, 0.5], [0.5, 0.5, 0]]


def test_a_maps_edge_moves_to_the_images():
    canvas = torch.zeros(1, 8, 8, 3)
    canvas[:, :, 4:] = 255
    ramp = torch.linspace(0, 1, 8).expand(1, 1, 8, 8)
    steps = follow_colours(ramp, canvas)[0, 0, 4].diff()
    assert steps[3] > 3 * steps[[0, 1, 2, 4, 5, 6]].max()


def test_without_a_network_the_error_names_both_ways_out(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(LGNetError, match=r"grounding\.weights.*grounding\.enabled"):
        Siglip("", torch.device("cpu"))


@pytest.mark.parametrize("fault", ["tokenizer.json", "cut off", "another model"])
def test_a_bad_local_copy_is_an_error(siglip, tmp_path, fault):
    weights = shutil.copytree(siglip.parent, tmp_path / "copy") / siglip.name
    if fault == "cut off":
        weights.write_bytes(weights.read_bytes()[:5000])
    elif fault == "another model":
        safetensors.torch.save_file({"weight": torch.ones(1)}, weights)
    else:
        (weights.parent / fault).unlink()
    with pytest.raises(LGNetError, match=r"beside it|does not hold SigLIP"):
        Siglip(str(weights), torch.device("cpu"))


def test_the_real_model_places_names_of_other_languages():
    try:
        real = Siglip("", torch.device("cpu"))
    except LGNetError:
        pytest.skip(f"needs {NAME} in the Hugging Face cache")
    expected = {"帽子": "hat", "mochila": "backpack", "Brille": "glasses", "年龄": "person", "foo": "person"}
    assert tie_by_meaning(list(expected), real.texts) == list(expected.values())
