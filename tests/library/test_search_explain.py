from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from lgnet import Attribute, LGNetError, Prediction, Predictor
from lgnet.datasets.readers.demo import draw
from lgnet.modeling.boxes import iou
from lgnet.tasks.explain import explain
from lgnet.tasks.search import parse_query, rank
from lgnet.vision.contact_sheet import Tile, draw_sheet
from lgnet.vision.images import decode
from support import run


def test_descriptions():
    names = ["Hat", "long sleeve", "Age18-60", "colour=red"]
    assert parse_query('hat, -"Long Sleeve" +age18-60 -colour=red', names) == [
        {name: wanted} for name, wanted in zip(names, [True, False, True, False], strict=True)
    ]
    assert parse_query("hat OR -long sleeve or red, age18-60", names) == [
        {"Hat": True, "long sleeve": False, "colour=red": True},
        {"Age18-60": True},
    ]
    for text, message in (
        ("Hatt", "Did you mean 'Hat'"),
        ("Hat -hat", "both"),
        (" ", "empty"),
        ("Hat or", "between"),
    ):
        with pytest.raises(LGNetError, match=message):
            parse_query(text, names)


def test_ranking_on_paper():
    records = [
        (name, Prediction({"a": Attribute(a, True, None), "b": Attribute(b, True, None)}))
        for name, a, b in [("x", 0.9, 0.9), ("y", 0.6, 0.5), ("z", 0.8, 0.5)]
    ]
    matches = rank(records, [{"a": True}, {"b": False}], 2)
    assert [(match.image, match.score) for match in matches] == [("z", 0.4), ("y", 0.3)]


def test_search_finds_the_described_people_in_folders_and_saved_predictions(demo, demo_model, tmp_path):
    images = demo / "data/demo/drawn/09*.png"
    sheet = tmp_path / "sheet.png"
    live = run(
        tmp_path, "lgnet", "search", demo_model, images, "Backpack Hat -Logo", "--top=3", "--output", sheet
    )
    found = [line.split("/")[-1].strip() for line in live.stdout.splitlines() if ".png" in line]
    assert len(found) == 3
    for name in found:
        assert {"Backpack", "Hat", "Logo"} & set(draw(int(name[:4]))[1]) == {"Backpack", "Hat"}
    assert np.asarray(Image.open(sheet)).std() > 20
    for saved in ("saved.jsonl", "saved.csv"):
        run(tmp_path, "lgnet", "predict", demo_model, images, "-o", saved)
        assert (
            run(tmp_path, "lgnet", "search", saved, "-Logo", "hat", "Backpack", "--top=3").stdout.count(
                found[0]
            )
            == 1
        )


def test_an_explanation_adds_up_and_shows_the_closest_proposals(demo_model, demo_images):
    predictor = Predictor(demo_model)
    prediction = predictor.predict(demo_images[0])
    proposals = torch.from_numpy(predictor.prepare(demo_images[0]).inputs["proposals"])
    for found in explain(predictor, demo_images[0]):
        odds = found.global_part + found.local_part + found.offset
        assert 1 / (1 + np.exp(-odds)) == pytest.approx(prediction[found.attribute].probability, abs=1e-5)
        box = torch.from_numpy(found.box[None])
        shown = iou(box, torch.from_numpy(found.proposals))[0]
        assert shown.tolist() == pytest.approx(iou(box, proposals)[0].topk(5).values.tolist(), abs=1e-3)


@pytest.mark.parametrize("head", ["dense", "roi"])
def test_an_explanation_follows_the_attention(workspace, head):
    run(workspace, "lgnet-train", "stage2", "--set=stage2.pooling=attention", f"--set=stage2.head={head}")
    predictor, image = Predictor(workspace / "data/own/model.safetensors"), workspace / "raw/00.png"
    attention = predictor.runtime.model.local_branch.attention.weight
    shown = []
    for sign in (1, -1):
        attention.fill_(100 * sign)
        found = explain(predictor, image)[0]
        shown.append(found.attention[0] if head == "dense" else found.proposals)
    assert not np.array_equal(*shown)
    if head == "dense":
        assert shown[0].shape[0] == 2 * shown[0].shape[1]
        assert shown[0].sum() == pytest.approx(1)


@pytest.mark.parametrize("model", ["model", "stage1"])
def test_the_explain_command_draws_the_chosen_attributes(finished, tmp_path, model):
    arguments = ["explain", finished / f"data/own/{model}.safetensors", finished / "raw/00.png"]
    run(tmp_path, "lgnet", *arguments, "-a", "hat", "-o", "hat.svg")
    drawing = (tmp_path / "hat.svg").read_text()
    assert ">Hat<" in drawing
    assert ">Boots<" not in drawing
    assert "Did you mean 'Boots'" in run(tmp_path, "lgnet", *arguments, "-a", "Bots", fails=True).output


@pytest.mark.parametrize(("values", "red"), [([-4, -0.1], False), ([-4, 4], True)])
def test_only_evidence_for_an_attribute_is_drawn_red(tmp_path, values, red):
    tile = Tile.of(np.full((64, 32, 3), 128, np.uint8), "")
    draw_sheet([replace(tile, heat=(np.array([values]), (0, 0, 1, 1)))], tmp_path / "map.png", "")
    pixels = decode((tmp_path / "map.png").read_bytes()).astype(int)
    assert (pixels[..., 0] - pixels[..., 1] > 30).any() == red


def test_a_value_finds_its_category_and_an_opposite_is_never_offered():
    names = ["Female", "top colour=red", "top colour=blue", "shoes=blue"]
    assert parse_query("red -top colour=blue female", names) == [
        {names[1]: True},
        {names[2]: False},
        {names[0]: True},
    ]
    for text, message in (("blue", "top colour=blue or shoes=blue"), ("male", "'-Female'")):
        with pytest.raises(LGNetError, match=message):
            parse_query(text, names)


def test_a_term_that_names_a_folder_stays_a_term_and_o_is_the_output(workspace):
    (workspace / "hat").mkdir()
    arguments = ["search", "data/own/model.safetensors", "raw", "hat", "-Logo", "-o", "found.png"]
    assert run(workspace, "lgnet", *arguments).stdout.split()[:4] == ["rank", "score", "Hat", "Logo"]
    assert (workspace / "found.png").exists()


def test_search_says_when_nothing_passes(finished):
    arguments = ["search", "data/own/model.safetensors", "raw", "load=one load=two", "--top=1"]
    result = run(finished, "lgnet", *arguments)
    assert "No match" in result.stderr
    assert " no " in result.stdout
