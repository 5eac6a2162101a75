"""Every benchmark at a toy size. These tests check that they run, never how fast."""

import csv
import importlib
import json
import re

import cv2
import numpy as np
import pytest
import scipy.io
from click.testing import CliRunner

from support import REPOSITORY, draw_images, indexed, write_walk


@pytest.fixture
def photos(tmp_path):
    draw_images(tmp_path / "photos", [f"{number}.jpg" for number in range(9)])
    return tmp_path / "photos"


@pytest.fixture
def benchmark(monkeypatch):
    def call(name, *arguments, **constants):
        module, _, command = name.partition(".")
        module = importlib.import_module(module)
        for constant, value in constants.items():
            monkeypatch.setattr(module, constant, value)
        result = CliRunner().invoke(
            getattr(module, command or "main"), [*map(str, arguments)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.output

    return call


@pytest.mark.parametrize(
    ("name", "options", "constants", "row"),
    [
        ("proposals", ["--images=20"], {}, "the command, 2 workers"),
        ("epochs", ["--images=20", "--batch=2", "--weights=random"], {"_STEPS": 1}, "the command"),
        ("scale", ["--images=40"], {}, "dvc repro, nothing to do"),
        ("storage", ["--rows=1000"], {"_BATCHES": 2}, "1,000"),
        ("drawn_splits", ["--images=100"], {}, "100"),
    ],
)
def test_benchmarks_on_a_folder(benchmark, photos, name, options, constants, row):
    assert re.search(rf"^{row} +\d", benchmark(name, photos, *options, **constants), re.MULTILINE)


def test_prediction(benchmark, photos):
    output = benchmark("prediction", photos, "starter", BASELINES={"test_resnet": "ResNet"}, _SECONDS=0)
    assert re.search(r"ResNet +openvino +8 bits, batch 4 +\d", output)
    assert re.search(r"starter.onnx +openvino +\d", output)
    assert re.search(r"results.csv +\d", benchmark("prediction.command", photos, "starter", "--images=20"))


def test_in_view(benchmark, finished, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "street.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for _ in range(16):
        writer.write(np.full((240, 320, 3), 128, np.uint8))
    writer.release()
    (tmp_path / "people.txt").write_text(
        "8,-1,10,10,30,80,0.99\n8,-1,90,10,30,80,0.5\n16,-1,20,10,30,80,0.99\n"
    )
    data = finished / "data/own"
    output = benchmark(
        "in_view", data / "model.safetensors", data, tmp_path / "street.avi", tmp_path / "people.txt"
    )
    assert re.search(r"empty street: any attribute present +2 +100.0", output)  # this model is not grounded
    assert re.search(r"whole people, test split: no person +12 +0.0", output)


def test_box_sheet(benchmark, finished, tmp_path):
    data = finished / "data/own"
    benchmark("box_sheet", data / "model.safetensors", data, "hat", "--count=2", "-o", tmp_path / "boxes.svg")
    assert (tmp_path / "boxes.svg").read_text().count(">Hat ") == 2


def test_training_steps(benchmark):
    toy = {"PROPOSALS": 2, "STEP_RUNS": (("fast", 2, 1), ("paper", 2, 1)), "BFLOAT16_RUN": (2, 1)}
    assert re.search(r"authors' graph +\d", benchmark("training_step", "--weights=random", **toy))
    assert re.search(r"float32 +\d", benchmark("training_step.bfloat16", "--weights=random"))
    assert "peak" in benchmark("training_step.paper_memory", "--batch=2")


def test_the_baseline_trains_and_is_compared_like_with_like(benchmark, finished, tmp_path):
    data, logits = finished / "data/own", tmp_path / "logits.json"
    toy = {"_BACKBONE": "test_resnet", "_PRETRAINED": False, "_EPOCHS": 2}
    benchmark("strong_baseline", data, tmp_path / "state.pt", logits, **toy)
    output = benchmark("compare", data, data / "model.safetensors", "--baseline", logits)
    scores = json.loads((finished / "reports/own/metrics.json").read_text())["lgnet"]["test"]
    assert re.search(rf"model.safetensors +fitted +{scores['mA']:.1f} +{scores['f1']:.1f}", output)
    assert re.search(r"baseline, last \(epoch 2\) +fitted +\d", output)


def test_the_stored_baseline_covers_the_listed_val_and_test_images():
    folder = REPOSITORY / "benchmarks/pa100k-2k"
    with (folder / "split.csv").open() as file:
        rows = list(csv.DictReader(file))
    stored = json.loads((folder / "baseline.json").read_text())
    assert "last (epoch 30)" in stored["logits"]
    for logits in stored["logits"].values():
        assert set(logits) == {f"data/{row['image']}" for row in rows if row["split"] != "train"}
        assert np.shape(list(logits.values())) == (700, 26)
    assert len({(row["group"], row["split"]) for row in rows}) == len({row["group"] for row in rows})


def test_the_subset_is_rebuilt_by_its_list(benchmark, tmp_path):
    names = [f"{number}.jpg" for number in range(6)]
    draw_images(tmp_path / "whole/data", names)
    content = {"attributes": np.array(["Hat", "Bag"], object)[:, None]}
    for split, rows in (("train", [0, 1, 2, 3]), ("val", [4]), ("test", [5])):
        content[f"{split}_images_name"] = np.array(names, object)[rows, None]
        content[f"{split}_label"] = [[row % 2, row // 2 % 2] for row in rows]
    scipy.io.savemat(tmp_path / "whole/annotation.mat", content)
    (tmp_path / "list.csv").write_text("image,split\n3.jpg,train\n1.jpg,val\n2.jpg,test\n")
    benchmark("subset", tmp_path / "whole", tmp_path / "raw", LIST=tmp_path / "list.csv")
    index = indexed(tmp_path, dataset="pa100k")
    assert (index.splits.tolist(), index.labels.tolist()) == ([1, 2, 0], [[1, 0], [0, 1], [1, 1]])


def test_tracking(benchmark, tmp_path):
    write_walk(tmp_path / "a.avi", frames=12)
    output = benchmark("tracking", tmp_path / "a.avi", tmp_path / "a.txt", "--times=2", _ROUNDS=1)
    assert re.search(r"^24 +\d+", output, re.MULTILINE)
