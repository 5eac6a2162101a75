import json

import pytest

from support import make_workspace, read_index, run, write_csv

MODEL = "data/own/model.safetensors"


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


def test_saved_predictions_score_as_their_model(finished, tmp_path):
    def scores(name):
        run(finished, "lgnet", "evaluate", name, "-o", tmp_path / "scores.json")
        found = json.loads((tmp_path / "scores.json").read_text())
        return [found[key] for key in ("images", "mA", "f1", "mAP")]

    for name in ("saved.csv", "saved.jsonl"):
        run(finished, "lgnet", "predict", MODEL, "raw", "-o", tmp_path / name)
        assert scores(tmp_path / name) == pytest.approx(scores(MODEL))


def theirs(finished):
    """Another method's rows: right about Hat, wrong about Logo, and with paths from another machine."""
    index = read_index(finished)
    hat, logo = (index.labels[:, index.attributes.index(name)].tolist() for name in ("Hat", "Logo"))
    return [
        {"image": f"set/raw/{name}", "logo": 0.9 - 0.8 * b, "HAT": 0.1 + 0.8 * a}
        for name, a, b in zip(index.names, hat, logo, strict=True)
    ]


@pytest.mark.parametrize("name", ["theirs.csv", "theirs.jsonl"])
def test_another_method_is_compared_on_the_same_images_and_attributes(finished, tmp_path, name):
    rows = theirs(finished)
    write_csv(tmp_path / "theirs.csv", [rows[0], *(row.values() for row in rows)], delimiter=";")
    (tmp_path / "theirs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = run(
        finished, "lgnet", "evaluate", MODEL, "--against", tmp_path / name, "-o", tmp_path / "out.json"
    )
    scores = json.loads((tmp_path / "out.json").read_text())
    assert [(row["attribute"], row["mA"]) for row in scores["against"]["attributes"]] == [
        ("HAT", 100),
        ("logo", 0),
    ]
    for rule, ours in (("own", scores), ("0.5", scores["at_half"])):
        gap = scores["differences"][rule]["mA"]
        assert gap["low"] <= gap["value"] == pytest.approx(ours["mA"] - 50)
        assert f"{gap['value']:+.1f} ({gap['low']:.1f} to {gap['high']:.1f})" in result.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-1], "no prediction for 1 of the 12 images to score, such as 47.png"),
        (lambda rows: [*rows, rows[-1] | {"HAT": 0.5}], "two different predictions"),
        (lambda rows: [row | {"HAT": -2.5} for row in rows], "Logits need a sigmoid"),
    ],
)
def test_faulty_predictions_are_refused(finished, tmp_path, change, message):
    (tmp_path / "theirs.jsonl").write_text("\n".join(map(json.dumps, change(theirs(finished)))))
    assert message in run(finished, "lgnet", "evaluate", tmp_path / "theirs.jsonl", fails=True).output
