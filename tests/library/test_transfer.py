import json

import pytest

from support import make_workspace, run


def test_a_model_is_scored_on_other_names_and_another_order(demo_model, tmp_path):
    make_workspace(tmp_path, attributes=["hat", "BACKPACK", "Purse", "x", "y", "z"])
    arguments = ["evaluate", demo_model, "--root=raw", "--split=all", "--set=evaluate.resamples=20"]
    result = run(tmp_path, "lgnet", *arguments, "--match=HandBag:purse", "-o", "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert [row["attribute"] for row in scores["attributes"]] == ["Hat", "Backpack", "HandBag"]
    assert scores["images"] == 48
    assert scores["mAP"] > 95
    assert "as the dataset lacks them: Logo, ShortSleeve, Boots" in result.output
    assert not (tmp_path / "data").exists()


def test_in_a_workspace_it_repeats_the_evaluate_stage(finished, tmp_path):
    run(finished, "lgnet", "evaluate", "data/own/model.safetensors", "-o", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    expected = json.loads((finished / "reports/own/metrics.json").read_text())["lgnet"]["test"]
    for key in ("mA", "f1", "mAP"):
        assert scores[key] == pytest.approx(expected[key], abs=0.01)


def test_errors_name_their_cause(demo_model, tmp_path):
    make_workspace(tmp_path, attributes=list("abcdef"))
    assert "--match" in run(tmp_path, "lgnet", "evaluate", demo_model, "--root=raw", fails=True).output
    (tmp_path / "raw/03.png").unlink()
    assert (
        "row 5: 03.png: no such file"
        in run(tmp_path, "lgnet", "evaluate", demo_model, "--root=raw", fails=True).output
    )
