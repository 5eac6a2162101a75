import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from lgnet import LGNetError, Predictor
from lgnet.inference import export
from lgnet.inference.runtimes import OnnxRuntime
from support import REPOSITORY, python_command, run, run_stages, shell


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["stage2.head=roi", "stage2.size=96x48", "stage2.margin=8", "cams.region=all"],
        [
            "stage2.backbone=test_vit",
            "stage2.weights=random",
            "stage2.pooling=attention",
            "stage2.loss=parts",
            "affinity.power=4",
        ],
    ],
    ids=["dense", "roi", "vit"],
)
def test_an_export_predicts_like_its_model(workspace, options):
    run_stages(
        workspace,
        *(f"--set={option}" for option in [*options, "stage2.thresholds=plain"]),
        start="cams",
        stop="stage2",
    )
    run(workspace, "lgnet", "export", "data/own/model.safetensors", "--output", "out/model.onnx")
    assert [path.name for path in (workspace / "out").iterdir()] == ["model.onnx"]
    content = (workspace / "out/model.onnx").read_bytes()
    assert str(REPOSITORY).encode() not in content
    assert b"site-packages" not in content

    images = sorted((workspace / "raw").glob("*.png"))[:19]
    exported, original = (
        Predictor(workspace / name).predict_batch(images)
        for name in ("out/model.onnx", "data/own/model.safetensors")
    )
    if "stage2.head=roi" not in options:  # OpenVINO cannot read that head
        exported += Predictor(workspace / "out/model.onnx", runtime="openvino").predict_batch(images)
        original *= 2
    for ours, theirs in zip(exported, original, strict=True):
        for name, found in theirs.attributes.items():
            assert ours[name].probability == pytest.approx(found.probability, abs=1e-3)
            assert ours[name].box == pytest.approx(found.box, abs=0.05)


@pytest.fixture(scope="module")
def fixed(finished, tmp_path_factory):
    """An export with fixed boxes, of a model whose local branch counts, and what the command said."""
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("fixed") / "workspace")
    run(folder, "lgnet-train", "stage2", "--set=stage2.thresholds=plain", "--set=stage2.size=96x48")
    arguments = ["export", "data/own/model.safetensors", "-o", "fixed.onnx", "--fixed-boxes", "--check=raw"]
    return folder, run(folder, "lgnet", *arguments).output


def probabilities(model, images):
    return Predictor(model).probabilities(images)


def test_fixed_boxes_are_compared_with_the_original(fixed):
    folder, output = fixed
    images = sorted(folder.glob("raw/*.png"))
    gap = np.abs(
        np.subtract(
            *(probabilities(folder / name, images) for name in ("fixed.onnx", "data/own/model.safetensors"))
        )
    )
    assert gap.max() > 0.002
    assert float(re.search(r"move by up to ([\d.]+),", output)[1]) == pytest.approx(gap.max(), abs=0.001)


def test_an_export_with_a_flipped_bit_is_refused(fixed, tmp_path):
    content = (fixed[0] / "fixed.onnx").read_bytes()
    marker = content.find(b"lgnet-sha256")
    for position in [*np.random.default_rng(0).integers(len(content), size=20), marker, marker + 20]:
        damaged = bytearray(content)
        damaged[position] ^= 64
        (tmp_path / "damaged.onnx").write_bytes(damaged)
        with pytest.raises(LGNetError, match="damaged"):
            Predictor(tmp_path / "damaged.onnx")


@pytest.mark.parametrize("size", [(30, 70), (100, 230), (400, 900)])
def test_the_docs_snippet_agrees_with_the_predictor(fixed, size, monkeypatch):
    folder, found = fixed[0], {}
    monkeypatch.chdir(folder)
    Image.open("raw/05.png").resize(size).save("person.jpg")
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/deployment.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "onnxruntime" in block), found)
    assert np.ravel(found["probabilities"]) == pytest.approx(
        probabilities("fixed.onnx", ["person.jpg"])[0], abs=1e-5
    )
    assert found["present"] == Predictor("fixed.onnx").predict("person.jpg").present


def test_fixed_boxes_need_only_onnxruntime(demo_model, demo_images, tmp_path):
    run(
        tmp_path,
        "lgnet",
        "export",
        demo_model,
        "-o",
        "fixed.onnx",
        "--fixed-boxes",
        "--check",
        demo_images[0],
    )
    session = onnxruntime.InferenceSession(tmp_path / "fixed.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    predictor = Predictor(demo_model)
    assert json.loads(metadata["attributes"]) == predictor.attributes
    pixels = np.stack([predictor.pixels(path) for path in demo_images[:5]])
    probabilities, boxes = session.run(None, {"image": pixels})
    assert boxes.shape == (5, 6, 4)
    present = [
        [found.present for found in each.attributes.values()] for each in predictor.predict_batch(pixels)
    ]
    assert ((probabilities >= json.loads(metadata["thresholds"])) == present).mean() > 0.9

    bare = "import sys, cv2; del cv2.ximgproc; sys.modules['torch'] = sys.modules['h5py'] = None"
    output = shell(
        tmp_path, *python_command(bare, "lgnet", "predict", "fixed.onnx", demo_images[0], "--format=jsonl")
    )
    assert json.loads(output)["attributes"]["Hat"]["probability"] == pytest.approx(
        probabilities[0, 0], abs=1e-5
    )


def test_an_export_that_disagrees_is_not_kept(finished, tmp_path, monkeypatch):
    class Skewed(OnnxRuntime):
        def __call__(self, inputs, one_core=False):
            outputs = super().__call__(inputs)
            return outputs | {"probabilities": outputs["probabilities"] + 0.002}

    monkeypatch.setattr(export, "OnnxRuntime", Skewed)
    result = run(
        tmp_path, "lgnet", "export", finished / "data/own/stage1.safetensors", "-o", "m.onnx", fails=True
    )
    assert "only 0.00%" in result.output
    assert not list(tmp_path.iterdir())
