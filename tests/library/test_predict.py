import csv
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from lgnet import ImageError, LGNetError, Predictor
from lgnet.inference.prediction_files import read_records
from support import run


@pytest.fixture(scope="module")
def predictor(demo_model):
    return Predictor(demo_model)


def probabilities(predictions):
    return np.array([[found.probability for found in each.attributes.values()] for each in predictions])


def test_every_kind_of_input_gives_the_same_result(predictor, demo_model, demo_images):
    path = demo_images[0]
    expected, array = predictor.predict(path), np.asarray(Image.open(path))
    for image in (str(path), path.read_bytes(), Image.open(path), array):
        assert predictor.predict(image) == expected
    assert Predictor(demo_model, colour_order="bgr").predict(array[..., ::-1]) == expected
    assert [found.present for found in predictor.predict_batch(np.stack([array] * 2))] == [
        expected.present
    ] * 2
    assert all((found.box is not None) == found.present for found in expected.attributes.values())


def test_batch_size_and_order_change_nothing(demo_model, demo_images):
    images = demo_images[:40]
    singly = probabilities(Predictor(demo_model, batch_size=1).predict_batch(images))
    backwards = probabilities(Predictor(demo_model, batch_size=17).predict_batch(images[::-1]))
    assert backwards[::-1] == pytest.approx(singly, abs=1e-4)


def test_boxes_are_in_the_callers_pixels(demo_model, demo_images):
    predictor, person = Predictor(demo_model, threshold=0), Image.open(demo_images[1])
    frame = Image.new("RGB", (300, 200))
    frame.paste(person, (100, 72))
    alone = predictor.predict(person)
    (framed,) = predictor.predict_frame(frame, np.array([[100, 72, 164, 230, 0.9]]))  # runs off the frame
    larger = predictor.predict(person.resize((192, 384), Image.Resampling.NEAREST))
    for name, found in alone.attributes.items():
        assert framed[name].box == pytest.approx(np.add(found.box, [100, 72, 100, 72]), abs=0.02)
        assert larger[name].box == pytest.approx(np.multiply(found.box, 3), abs=0.05)
    assert predictor.predict_frame(frame, []) == []


@pytest.mark.parametrize("box", [(50, 50, 20, 90), (0.1, 0.1, 0.5, 0.9), (1, 2, 3), (0, 0, np.nan, 5), 7])
def test_bad_person_boxes_are_refused(predictor, box):
    with pytest.raises(LGNetError, match="box"):
        predictor.predict_frame(np.zeros((200, 300, 3), np.uint8), [box])


def test_streaming_reads_only_a_little_ahead_and_survives_a_reused_buffer(predictor, demo_images):
    buffer, taken = np.zeros((128, 64, 3), np.uint8), []

    def camera():
        for path in demo_images:
            buffer[:] = Image.open(path)
            taken.append(path)
            yield buffer

    stream = predictor.stream(camera())
    first = [next(stream) for _ in range(8)]
    assert len(taken) < len(demo_images)
    assert probabilities(first) == pytest.approx(
        probabilities(predictor.predict_batch(demo_images[:8])), abs=1e-4
    )


def test_api_errors(predictor, tmp_path):
    with pytest.raises(ImageError, match=r"absent\.jpg: no such file"):
        predictor.predict_batch([tmp_path / "absent.jpg"])
    with pytest.raises(LGNetError, match="call `predict`"):
        predictor.predict_batch("one.jpg")
    for name in ("model.safetensors", "model.onnx"):
        (tmp_path / name).write_bytes(b"junk" * 10)
        with pytest.raises(LGNetError, match="damaged or not"):
            Predictor(tmp_path / name)


def test_odd_images_and_a_stage1_model(finished, predictor):
    stage1 = Predictor(finished / "data/own/stage1.safetensors")
    for image in (Image.new("L", (1, 1)), Image.new("RGBA", (3000, 2)), Image.effect_noise((3000, 4000), 50)):
        assert np.isfinite(probabilities([predictor.predict(image)])).all()
        assert sum(name.startswith("load=") for name in stage1.predict(image).present) == 1


@pytest.fixture
def folder(tmp_path, demo_images):
    (tmp_path / "crops/below").mkdir(parents=True)
    for name, source in zip(["crops/a.PNG", "crops/below/[b].png", "=cmd().png"], demo_images, strict=False):
        shutil.copy(source, tmp_path / name)
    (tmp_path / "crops/notes.txt").write_text("no image")
    return tmp_path


def test_the_command_takes_files_folders_and_globs(folder, demo_model):
    run(
        folder,
        "lgnet",
        "predict",
        demo_model,
        "crops",
        "*.png",
        "crops/below/[b].png",
        "--output",
        "out.jsonl",
    )
    lines = [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]
    assert [line["image"] for line in lines] == [
        "crops/a.PNG",
        "crops/below/[b].png",
        "=cmd().png",
        "crops/below/[b].png",
    ]
    assert list(lines[0]) == ["image", "person", "attributes"]
    assert list(lines[0]["attributes"]["Hat"]) == ["probability", "present", "visible", "box"]
    assert "crops/below/[b].png" in run(folder, "lgnet", "predict", demo_model, "crops").stdout


def test_csv_keeps_names_as_text_and_reads_back(folder, demo_model):
    for name in ("out.csv", "out.jsonl"):
        run(folder, "lgnet", "predict", demo_model, "=cmd().png", "crops", "-o", name)
    with (folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["image"] == "'=cmd().png"
    assert list(read_records(folder / "out.csv")) == list(read_records(folder / "out.jsonl"))


def test_an_unreadable_image_fails_the_command_but_not_the_rest(folder, demo_model):
    (folder / "crops/broken.jpg").write_bytes(b"")
    shutil.copy(folder / "crops/a.PNG", folder / os.fsdecode(b"crops/\xff.png"))
    result = run(folder, "lgnet", "predict", demo_model, "crops", "absent.jpg", "-o", "out.jsonl", fails=True)
    assert "crops/broken.jpg: empty file" in result.stderr
    assert "2 of 5" in result.stderr
    assert len(list(read_records(folder / "out.jsonl"))) == 3
    run(folder, "lgnet", "predict", demo_model, "absent.jpg", "-o", "out.jsonl", fails=True)
    assert len(list(read_records(folder / "out.jsonl"))) == 3


@pytest.mark.parametrize("box", [(400, 0, 500, 90), (-90, -50, -10, -5), (300, 20, 300, 90), (0, 0, 0, 0)])
def test_a_box_outside_the_frame_spoils_no_other(predictor, demo_images, box):
    frame = Image.new("RGB", (300, 200))
    frame.paste(Image.open(demo_images[1]))
    outside, inside = predictor.predict_frame(frame, [box, (0, 0, 64, 128)])
    assert (outside.in_frame, outside.present) == (False, [])
    assert inside == predictor.predict(demo_images[1])


def test_one_lazy_pil_image_may_stand_many_times_in_a_batch(predictor, tmp_path):
    Image.effect_noise((600, 900), 50).save(tmp_path / "large.png")
    for _ in range(10):
        assert len(predictor.predict_batch([Image.open(tmp_path / "large.png")] * 8)) == 8


def test_a_group_obeys_a_given_threshold(finished):
    model, image = finished / "data/own/model.safetensors", finished / "raw/00.png"
    likeliest = max(
        found.probability for name, found in Predictor(model).predict(image).attributes.items() if "=" in name
    )
    for threshold, count in ((likeliest - 0.01, 1), (likeliest + 0.01, 0)):
        assert (
            sum("=" in name for name in Predictor(model, threshold=threshold).predict(image).present) == count
        )


def test_a_folder_gives_every_image_and_counts_what_it_leaves_out(folder, demo_model):
    (folder / "elsewhere").mkdir()
    for name, form in (("crops/c.jfif", "JPEG"), ("crops/d.jpe", "JPEG"), ("elsewhere/e.avif", "AVIF")):
        Image.open(folder / "crops/a.PNG").save(folder / name, form)
    (folder / "crops/f.heic").touch()
    (folder / "crops/linked").symlink_to(folder / "elsewhere")
    (folder / "elsewhere/loop").symlink_to(folder / "crops")
    result = run(folder, "lgnet", "predict", demo_model, "crops", "--format=jsonl")
    names = [json.loads(line)["image"] for line in result.stdout.splitlines()]
    assert names == [
        f"crops/{name}" for name in ("a.PNG", "c.jfif", "d.jpe", "below/[b].png", "linked/e.avif")
    ]
    assert "Left out 2 files" in result.stderr
    assert "1 .heic" in result.stderr
