"""The lessons and student stages."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from lgnet import Predictor
from lgnet.datasets.readers.demo import draw
from lgnet.store.hdf5 import Artefact
from lgnet.store.index import UNKNOWN
from lgnet.store.shards import Shards
from lgnet_trainer.stages import lessons
from support import ground, make_workspace, read_index, run, run_stages


def draw_unlabelled(folder, numbers):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        draw(number)[0].save(folder / f"{number}.png")


def test_the_report_shows_the_student_beside_its_teacher(demo, tmp_path):
    metrics = json.loads((demo / "reports/demo/metrics.json").read_text())
    assert metrics["student"]["test"]["mAP"] > metrics["lgnet"]["test"]["mAP"] - 5 > 80
    assert "Student" in (demo / "reports/demo/report.html").read_text()
    run(demo, "lgnet", "evaluate", "data/demo/student.safetensors", "-o", tmp_path / "scores.json")
    found = json.loads((tmp_path / "scores.json").read_text())
    assert found["mA"] == pytest.approx(metrics["student"]["test"]["mA"], abs=1e-3)
    card = Predictor(demo / "data/demo/student.safetensors").card
    assert (card.local_branch, card.proposals) == (None, None)


def test_lessons_are_the_final_models_answers_on_training_crops_alone(workspace):
    draw_unlabelled(workspace / "more", [700, 701])
    run(workspace, "lgnet-train", "lessons", "--set=student.unlabelled=more")
    stored, index = Artefact(workspace / "data/own/lessons.h5"), read_index(workspace)
    assert stored.read("answered").tolist() == [*index.rows("train"), 48, 49]
    images = [workspace / "raw" / index.names[row] for row in index.rows("train")]
    expected = Predictor(workspace / "data/own/model.safetensors").probabilities(
        [*images, workspace / "more/700.png", workspace / "more/701.png"]
    )
    assert stored.read("answers") == pytest.approx(expected, abs=0.02)


def test_unlabelled_crops_that_are_in_the_dataset_or_damaged_are_left_out(workspace):
    shutil.copytree(workspace / "raw", workspace / "more")
    draw_unlabelled(workspace / "more", [700])
    (workspace / "more/broken.jpg").write_text("no image")
    output = run(workspace, "lgnet-train", "lessons", "--set=student.unlabelled=more").output
    assert "1 are new, 48 are in the dataset, 1 could not be read" in output
    assert len(Artefact(workspace / "data/own/lessons.h5").read("digests")) == 1


def test_a_student_learns_from_unlabelled_crops_what_its_few_labels_cannot_teach(demo, tmp_path):
    folder = make_workspace(tmp_path, count=16)
    draw_unlabelled(folder / "more", range(5000, 5300))
    teacher = demo / "data/demo/model.safetensors"
    kept = [
        f"--set={stage}.{one}" for stage in ("stage1", "stage2") for one in (f"weights={teacher}", "lr=1e-8")
    ]
    kept += ["--set=dataset.ignore=[load]", "--set=stage2.thresholds=plain"]
    run_stages(folder, *kept, stop="stage2")
    drawn = [draw(number) for number in range(6000, 6100)]

    def errors(*options):
        fresh = ["--set=student.weights=random", "--set=student.train_on=train+val", "--set=student.lr=3e-3"]
        run(folder, "lgnet-train", "student", *fresh, *options)
        found = Predictor(folder / "data/own/student.safetensors").predict_batch(image for image, _ in drawn)
        return sum(len(set(own.present) ^ set(boxes)) for own, (_, boxes) in zip(found, drawn, strict=True))

    alone = errors("--set=student.epochs=60")
    assert errors("--set=student.epochs=20", "--set=student.unlabelled=more") < alone / 2


def test_a_grounded_student_keeps_boxes_and_what_is_in_view(taught, tmp_path):
    folder = shutil.copytree(taught.parents[2], tmp_path / "copy")
    draw_unlabelled(folder / "more", [700])
    Image.new("RGB", (64, 128), (170, 170, 170)).save(folder / "more/empty.png")
    run(folder, "lgnet-pipeline", "proposals", "--set=proposals.source=grid")
    run_stages(folder, start="cams", stop="stage2")
    output = run(
        folder, "lgnet-train", "student", "--set=student.unlabelled=more", "--set=student.lr=1e-3"
    ).output
    assert "left out 1 unlabelled crops" in output
    assert (Artefact(folder / "data/own/lessons.h5").read("answers")[-1] == UNKNOWN).all()
    image = next(image for image, boxes in map(draw, range(500, 580)) if "Hat" in boxes)
    student, teacher = (
        Predictor(path, all_boxes=True) for path in (folder / "data/own/student.safetensors", taught)
    )
    assert student.predict(image)["Hat"].box == pytest.approx(teacher.predict(image)["Hat"].box, abs=6)
    assert student.predict(folder / "more/empty.png").person < 0.5 < student.predict(image).person


def test_it_can_be_turned_off(workspace):
    run_stages(workspace, "--set=student.enabled=false", start="lessons")
    assert "student" not in json.loads((workspace / "reports/own/metrics.json").read_text())
    result = run(workspace, "lgnet", "predict", "data/own/student.safetensors", "raw/00.png", fails=True)
    assert "`student.enabled` is false" in result.output


def test_a_student_of_an_earlier_teacher_is_not_reported(workspace):
    run(workspace, "lgnet-train", "stage2", "--set=stage2.epochs=1")
    assert "left out the student" in run(workspace, "lgnet-train", "evaluate").output


def test_stopped_lessons_resume_to_the_same_bytes(workspace, monkeypatch):
    monkeypatch.setattr(lessons, "_SHARD", 16)
    run(workspace, "lgnet-train", "lessons", "--force")
    whole, save = (workspace / "data/own/lessons.h5").read_bytes(), Shards.save

    def save_and_stop(*arguments, **arrays):
        save(*arguments, **arrays)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Shards, "save", save_and_stop)
        run(workspace, "lgnet-train", "lessons", "--force", fails=True)
    assert " 16/24" in run(workspace, "lgnet-train", "lessons", "--force").output
    assert (workspace / "data/own/lessons.h5").read_bytes() == whole


def test_a_model_gives_part_maps_in_place_of_the_language_model(taught, tmp_path):
    folder = ground(make_workspace(tmp_path), taught)
    run(folder, "lgnet-pipeline", "index")
    run(folder, "lgnet-train", "maps")
    stored = Artefact(folder / "data/own/maps.h5")
    hat = stored.header.details["grounding"]["parts"].index("hat")
    hatted = read_index(folder).labels[stored.read("rows"), 0] == 1
    peaks = np.max(stored.read("maps")[:, hat], axis=(1, 2))
    assert peaks[hatted].min() > peaks[~hatted].max()
