import json

import numpy as np
import pytest

from lgnet import Predictor
from lgnet.evaluation.box_scores import box_scores
from support import run, write_csv

HEADER = ["image", "split", "attribute", "x0", "y0", "x1", "y1"]


def test_scores_on_paper():
    true = np.array([[0, 0, 2, 2], [0, 0, 2, 2], [0, 0, 2, 2.0]])
    found = np.array([[0, 0, 1, 2], [1, 1, 4, 2], [3, 3, 4, 4.0]])
    assert box_scores(found, true) == pytest.approx({"IoU": 100 * (1 / 2 + 1 / 6) / 3, "pointing": 100 / 3})


@pytest.fixture
def score(finished, tmp_path):
    def score(rows, *options, fails=False, **dialect):
        write_csv(tmp_path / "boxes.csv", rows, **dialect)
        model, root = finished / "data/own/model.safetensors", finished / "raw"
        arguments = [model, "--boxes=boxes.csv", f"--root={root}", "--output=scores.json", *options]
        output = run(tmp_path, "lgnet", "evaluate", *arguments, fails=fails).output
        return output if fails else json.loads((tmp_path / "scores.json").read_text())

    return score


def test_the_likeliest_attributes_box_is_scored_beside_the_other_splits_median(score, finished):
    predictor, rows = Predictor(finished / "data/own/model.safetensors", all_boxes=True), [HEADER]
    for name in (f"{number:02d}.png" for number in range(8)):
        found = predictor.predict(finished / "raw" / name)
        bag = max(found["HandBag"], found["Backpack"], key=lambda attribute: attribute.probability)
        rows += [[name, "report", "Bag", *bag.box], [name, "report", "hat", 0, 0, 64, 32]]
    rows += [[f"{number}.png", "tune", "Hat", 0, 0, 64, low] for number, low in ((10, 8), (11, 16), (12, 99))]
    summary = score(rows, "--split=Report", "--match=HandBag:bag", "--match=Backpack:Bag")
    bags, hats = summary["attributes"]
    assert (bags["boxes"], bags["model"]) == (8, pytest.approx({"IoU": 100, "pointing": 100}))
    assert hats["fixed"] == pytest.approx({"IoU": 50, "pointing": 100})
    assert summary["model"]["IoU"] == pytest.approx((100 + hats["model"]["IoU"]) / 2)


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_scores(score):
    clean = score([HEADER, ["00.png", "", "Hat", 1.5, 2, 40, 60]])
    header = ["Label", "File", "XMin", "YMin", "XMax", "YMax"]
    rows = [["My boxes"], [], header, [], ["Hat", "00.PNG", "1,5", 2, 40, 60]]
    assert score(rows, delimiter=";", encoding="utf-16") == clean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["00.png", "", "Hat", 30, 30, 10, 10], "row 2: the box has no area"),
        (["00.png", "", "Hat", 0, 0, "wide", 10], "row 2: x0, y0, x1 and y1 must be numbers"),
        (["00.png", "", "Hat", 0, 0, 0.5, 0.5], "look like shares"),
        (["00.png", "", "Hat", 100, 0, 150, 50], "row 2: the box lies outside its image of 64 x 128"),
        (["00.png", "", "Hat", 1, 5, 2, 40, 60], "row 2 has more cells"),
        (["gone.png", "", "Hat", 0, 0, 9, 9], "row 2: gone.png: no such file"),
        (["00.png", "", "Cape", 0, 0, 9, 9], "Use --match"),
    ],
)
def test_a_bad_row_is_named(score, row, message):
    assert message in score([HEADER, row], fails=True)
