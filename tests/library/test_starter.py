"""The model in the package, and the forms in which a student is deployed."""

import os
import re
import sys

import cv2
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from lgnet import LGNetError, Predictor
from lgnet.inference.export import check
from lgnet.inference.runtimes import OnnxRuntime, OpenVinoRuntime
from lgnet.inference.runtimes.with_openvino import import_openvino
from lgnet.store.starter import FOLDER, model_path
from support import REPOSITORY, make_workspace, run, shell

PHOTO = REPOSITORY / "docs/pictures/person.jpg"
FLOAT = model_path("starter")


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """Views of the one real photo that the project has."""
    folder, photo, random = tmp_path_factory.mktemp("crops"), Image.open(PHOTO), np.random.default_rng(0)
    for number in range(40):
        left, top, right, bottom = random.integers(0, 6, 4).tolist()
        view = photo.crop((left, top, photo.width - right, photo.height - bottom))
        Image.fromarray(np.asarray(view)[:, :: random.choice([1, -1]), random.permutation(3)]).save(
            folder / f"{number}.png"
        )
    return folder


def test_it_is_small():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) <= 12e6


@pytest.mark.parametrize("model", ["starter", FLOAT])
def test_it_describes_a_real_photo(model):
    found, (width, height) = Predictor(model).predict(PHOTO), Image.open(PHOTO).size
    assert {"Backpack", "Back", "Trousers"} <= set(found.present)
    assert found["Backpack"].box[3] < 0.7 * height < found["Trousers"].box[3]
    assert Predictor(model).predict(Image.new("RGB", (width, height), "green")).present == []


def test_the_card_lists_every_attribute_and_marks_the_weak_ones():
    card, page = Predictor("starter").card, (REPOSITORY / "docs/starter.md").read_text()
    assert 0 < len(card.weak) < len(card.attributes) / 2
    for name in card.attributes:
        assert f"| {name}{' (weak)' if name in card.weak else ''} |" in page


def test_weak_attributes_are_marked_in_every_output(tmp_path):
    weak = next(name for name in Predictor("starter").card.weak if "=" not in name and "Age" not in name)
    assert f"{weak} (weak)" in run(tmp_path, "lgnet", "predict", "starter", PHOTO, "--threshold=0").stdout
    for source in (["starter", PHOTO], ["saved.csv"], ["saved.jsonl"]):
        if len(source) == 1:
            run(tmp_path, "lgnet", "predict", "starter", PHOTO, "-o", *source)
        assert f"{weak} (weak)" in run(tmp_path, "lgnet", "search", *source, weak).stdout
    run(tmp_path, "lgnet", "explain", "starter", PHOTO, "-a", weak, "-o", "why.svg")
    assert f"{weak} (weak)" in (tmp_path / "why.svg").read_text()


def test_both_runtimes_give_the_same_for_one_crop_and_for_many(crops):
    images = sorted(crops.iterdir())[:29]
    fastest, plain = Predictor("starter"), Predictor("starter", runtime="onnxruntime")
    assert (type(fastest.runtime), type(plain.runtime)) == (OpenVinoRuntime, OnnxRuntime)
    for predictor in (fastest, plain):
        many = predictor.probabilities(images)
        assert many[-1] == pytest.approx(predictor.probabilities(images[-1:])[0], abs=0.03)
        assert np.abs(many - Predictor(FLOAT).probabilities(images)).mean() < check.MEAN_GAP


def test_openvino_reports_to_nobody(tmp_path):
    script = "import sys, lgnet; lgnet.Predictor('starter', runtime='openvino'); print(*sys.modules)"
    modules = shell(tmp_path, sys.executable, "-c", script).split()
    assert "openvino" in modules
    assert not [name for name in modules if name.startswith("openvino_telemetry")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_a_forked_process_can_go_on_predicting(runtime, tmp_path):
    script = f"""
import multiprocessing, lgnet
predictor, images = lgnet.Predictor('starter', runtime='{runtime}'), [{str(PHOTO)!r}] * 60
def both(_):
    return predictor.predict(images[0]).present, predictor.predict_batch(images)[-1].present
expected = both(0)
with multiprocessing.get_context('fork').Pool(1) as pool:
    assert pool.apply_async(both, [0]).get(60) == expected
"""
    shell(tmp_path, sys.executable, "-c", script)


def test_eight_bits_are_checked_on_real_crops(crops, tmp_path, monkeypatch):
    arguments = ["export", "starter", "--int8", "-o", "small.onnx", "--check", crops]
    assert "On 20 images" in run(tmp_path, "lgnet", *arguments).output
    assert (tmp_path / "small.onnx").stat().st_size < 3e6
    with pytest.raises(LGNetError, match="runtime must be"):
        Predictor(tmp_path / "small.onnx", runtime="tensorrt")
    assert "16 real crops" in run(tmp_path, "lgnet", *arguments[:-1], PHOTO, fails=True).output


def test_the_rule_for_eight_bits_forgives_only_close_decisions():
    class Graph:
        class card:
            cutoffs, groups = (0.5,), ()

    def fault(before, after):
        expected = np.array([before] + [0.01] * 99)[:, None]
        return check._change(Graph, np.where(expected == before, after, expected), expected).fault(True)

    assert fault(0.55, 0.45) is None
    assert "99.00% of its clear decisions" in fault(0.9, 0.45)


def test_the_workspace_lends_its_crops_to_an_export_in_eight_bits(demo, tmp_path):
    output = run(
        tmp_path, "lgnet", "export", demo / "data/demo/student.safetensors", "--int8", "-o", "s.onnx"
    ).output
    assert "On 256 images" in output


@pytest.fixture(scope="module", params=[[], ["--batch=2"]], ids=["free", "fixed"])
def edge(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edge")
    run(folder, "lgnet", "export", "starter", "--edge", "-o", "edge.onnx", *request.param)
    return folder / "edge.onnx"


def test_an_edge_export_runs_in_three_runtimes(edge, crops):
    images, original = sorted(crops.iterdir())[:2], Predictor(FLOAT)
    blob = np.stack([original.prepare(image).inputs["image"] for image in images]).transpose(0, 3, 1, 2)
    blob, names = np.ascontiguousarray(blob, np.float32), original.card.outputs
    net = cv2.dnn.readNetFromONNX(str(edge))
    net.setInput(blob)
    compiled = import_openvino().Core().compile_model(edge, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    expected = original.run([original.prepare(image) for image in images])
    for outputs in (
        onnxruntime.InferenceSession(edge).run(names, {"image": blob}),
        [compiled(blob)[name] for name in names],
        net.forward(names),
    ):
        for name, found in zip(names, outputs, strict=True):
            assert np.ravel(found) == pytest.approx(expected[name].ravel().astype(float), abs=2e-3), name
    three = sorted(crops.iterdir())[:3]
    assert Predictor(edge).probabilities(three) == pytest.approx(original.probabilities(three), abs=1e-3)


@pytest.mark.parametrize("size", [(30, 70), (100, 230), (400, 900)])
@pytest.mark.parametrize("edge", [[]], indirect=True, ids=["free"])
def test_the_docs_snippet_gives_the_predictors_decisions(edge, size, monkeypatch):
    monkeypatch.chdir(edge.parent)
    Image.open(PHOTO).resize(size).save("person.jpg")
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/deployment.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "cv2.dnn" in block), found := {})
    assert found["present"] == Predictor(FLOAT).predict("person.jpg").present != []


def test_training_starts_from_it_without_a_download(tmp_path):
    data = make_workspace(
        tmp_path / "source", attributes=["hat", "back pack", "Hand_bag", "Boots", "Short sleeve", "Stripes"]
    )
    run(tmp_path, "lgnet-pipeline", "init", "work", "--root", data / "raw", "--from", "starter")
    folder = tmp_path / "work"
    run(folder, "lgnet-pipeline", "index")
    log = run(folder, "lgnet-train", "stage1", "--set=stage1.epochs=1").output
    assert "back pack (its Backpack)" in log
    assert "New: Stripes, load=" in log
    assert "Against its start, on the 5 attributes" in run(folder, "lgnet-train", "evaluate").output
    assert "starter" in (folder / "reports/own/report.html").read_text()
