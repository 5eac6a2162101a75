import json
import re
import shutil

import numpy as np
import pytest
import torch

from lgnet import Predictor
from lgnet.datasets.readers.demo import ATTRIBUTES, draw
from lgnet.evaluation.metrics import HEADLINE, Scorer
from lgnet.inference.prediction_files import read_records
from lgnet.modeling.boxes import iou
from lgnet.store.card import read_model_header
from support import read_index, run, shell


def scores(demo, model="lgnet"):
    return json.loads((demo / "reports/demo/metrics.json").read_text())[model]["test"]


def stages_run(output):
    return re.findall(r"Running stage '(\w+)@", output)


def test_the_model_learns_and_the_scores_are_printed(demo):
    for model in ("stage1", "lgnet"):
        assert min(scores(demo, model)["mA"], scores(demo, model)["mAP"]) > 95
    assert f"{scores(demo)['f1']:.1f}" in (demo / "first.log").read_text()


def test_the_local_branch_learns_by_itself(demo_model, demo, demo_images):
    """Fusion would hide a useless stage 2 behind stage 1."""
    predictor, index = Predictor(demo_model), read_index(demo, "demo")
    logits = predictor.run([predictor.prepare(path) for path in demo_images])["local_logits"]
    assert Scorer(index.labels[index.rows("test")], logits, logits >= 0).scores()["mAP"] > 95
    history = read_model_header(demo_model).details["training"]["history"]
    assert history[-1]["train_loss"] < 0.9 * history[0]["train_loss"]


@pytest.mark.parametrize(("model", "file"), [("lgnet", "model"), ("stage1", "stage1")])
def test_predict_reproduces_evaluate(demo, demo_images, tmp_path, model, file):
    run(tmp_path, "lgnet", "predict", demo / f"data/demo/{file}.safetensors", *demo_images, "-o", "out.jsonl")
    found = [list(prediction.attributes.values()) for _, prediction in read_records(tmp_path / "out.jsonl")]
    probabilities, present = (
        np.array([[getattr(a, key) for a in row] for row in found]) for key in ("probability", "present")
    )
    index = read_index(demo, "demo")
    live = Scorer(index.labels[index.rows("test")], probabilities, present).scores()
    assert live == pytest.approx({key: scores(demo, model)[key] for key in HEADLINE}, abs=0.01)


def test_boxes_find_their_objects_far_more_often_than_a_fixed_box(demo_model, demo_images):
    predictions = Predictor(demo_model, threshold=0).predict_batch(demo_images)
    truths = [draw(int(path.stem))[1] for path in demo_images]
    ours, fixed = [], []
    for name in ATTRIBUTES:
        pairs = [
            (truth[name], found[name].box)
            for truth, found in zip(truths, predictions, strict=True)
            if name in truth
        ]
        true, predicted = torch.tensor(pairs).unbind(1)
        assert (true[:, 2:] - true[:, :2]).min() >= 16
        ours.append((iou(true, predicted).diagonal() >= 0.5).float().mean())
        fixed.append(
            (iou(true, true) >= 0.5).float().mean(1).max()
        )  # the best of the true boxes, in hindsight
    print(f"found: {np.round(ours, 2)}, mean {np.mean(ours):.3f}; fixed box: {np.mean(fixed):.3f}")
    assert np.mean(ours) > max(0.6, np.mean(fixed) + 0.25)


def test_dvc_reruns_exactly_what_a_change_reaches(demo, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "copy")
    assert stages_run(shell(copy, "dvc", "repro")) == []
    assert "lgnet.test.mA" in shell(copy, "dvc", "metrics", "show")
    shell(copy, "dvc", "plots", "show")
    assert "Average precision by attribute" in (copy / "dvc_plots/index.html").read_text()

    params = (copy / "params.yaml").read_text()
    (copy / "params.yaml").write_text(params.replace("  threshold:", "  threshold: 0.3"))
    assert stages_run(shell(copy, "dvc", "repro")) == [
        "cams",
        "affinity",
        "stage2",
        "lessons",
        "student",
        "evaluate",
    ]
