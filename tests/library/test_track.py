import csv
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from lgnet import LGNetError, Tracker
from lgnet.datasets.detections import Detections
from lgnet.inference.pooling import Pool
from lgnet.inference.prediction_files import read_records
from lgnet.vision.association import Associator
from lgnet.vision.video import Clip
from support import python_command, run, shell, write_walk


def track(folder, model, clip, *options, fails=False):
    arguments = ["track", model, clip, "--detections", (folder / clip).with_suffix(".txt"), "-o", "out"]
    return run(folder, "lgnet", *arguments, *options, fails=fails).output


def people(folder):
    return [person for _, person in read_records(folder / "out/people.csv")]


@pytest.mark.parametrize(("name", "rotation"), [("a.avi", 0), ("b.mp4", 90), ("c.mp4", 180), ("d.mov", -90)])
def test_each_person_gets_one_row(demo_model, tmp_path, name, rotation):
    write_walk(tmp_path / name, rotation=rotation)
    track(tmp_path, demo_model, name)
    first, second = people(tmp_path)
    assert [(one.first, one.last, one.frames) for one in (first, second)] == [(0, 2.9, 30)] * 2
    assert [(one["Hat"].present, one["Backpack"].present) for one in (first, second)] == [(1, 0), (0, 1)]
    assert Image.open(tmp_path / "out/thumbnails/1.jpg").size == (64, 128)


def test_times_are_the_frames_own(tmp_path):
    write_walk(tmp_path / "a.mkv", frames=4, stamps=[50, 51, 55, 70])
    assert [frame.time for frame in Clip(tmp_path / "a.mkv")] == pytest.approx([0, 0.1, 0.5, 2])


def test_search_finds_people_and_knows_or(demo_model, tmp_path):
    write_walk(tmp_path / "a.avi")
    track(tmp_path, demo_model, "a.avi")
    lines = run(
        tmp_path, "lgnet", "search", "out", "HandBag or Backpack", "-o", "found.png"
    ).stdout.splitlines()
    assert lines[2].split()[4:9] == ["yes", "2", "0.0", "to", "2.9"]
    assert lines[3].split()[4:6] == ["no", "1"]
    assert (tmp_path / "found.png").exists()


def test_crops_are_ready_to_label_and_are_never_replaced(demo_model, tmp_path):
    write_walk(tmp_path / "my clip.avi")
    track(tmp_path, demo_model, "my clip.avi", "--crops", "--draw")
    table = tmp_path / "out/crops/labels.csv"
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert {row["person"] for row in rows} == {"my_clip-0001", "my_clip-0002"}
    assert {row["image"] for row in rows} == {path.name for path in table.parent.glob("*.jpg")}
    assert [frame.time for frame in Clip(tmp_path / "out/drawn.mp4")] == pytest.approx(np.arange(30) / 10)

    table.write_text("mine")
    assert "may hold your labels" in track(tmp_path, demo_model, "my clip.avi", "--crops", fails=True)
    track(tmp_path, demo_model, "my clip.avi")
    assert table.read_text() == "mine"
    assert not (tmp_path / "out/drawn.mp4").exists()
    (tmp_path / "out/people.csv").write_text("name,age\n")
    assert "was kept" in track(tmp_path, demo_model, "my clip.avi", fails=True)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_cut_off_clip_gives_the_people_so_far_and_an_error(demo_model, tmp_path, name):
    write_walk(tmp_path / name, frames=90)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    assert "is cut off at" in track(tmp_path, demo_model, name, fails=True)
    assert 1 < max(person.last for person in people(tmp_path)) < 8


def test_what_is_no_video_is_refused(demo_model, tmp_path):
    write_walk(tmp_path / "a.mp4")
    (tmp_path / "a.mp4").write_bytes(b"no video")
    assert "is not a video" in track(tmp_path, demo_model, "a.mp4", fails=True)


@pytest.mark.parametrize(
    "text",
    [
        "2,-1,11,21,30,60,0.9,-1,-1,-1\n1,-1,5,5,9,9,0.1\n",
        "Camera 1\r\nframe;id;x;y;w;h;score\r\n\r\n2;-1;11;21;30,0;60;0,9\r\n",
        "2 7 11 21 30 60\n",
        "\ufeff2\t-1\t11\t21\t30\t60\t-1\n",
    ],
)
def test_detections_as_people_save_them(tmp_path, text):
    (tmp_path / "boxes.txt").write_text(text)
    found = Detections(tmp_path / "boxes.txt")
    assert (found[1].tolist(), found[2].tolist()) == ([], [[10, 20, 40, 80]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,-1,1,1,9,9,1\n", "from 1"),
        ("1,-1,1,1,9,9,1\n2,-1,1,oops,9,9,1\n", "row 2"),
        ("1,-1,1,1,9,9,0.2\n", "--min-score"),
        ("1,-1,n/a,1,9,9,1\n2,-1,1,1,9,9,1\n", "row 1"),
        ("1,-1,,1,9,9,1,-1\n", "row 1"),
        ("frame,id,x1,y1,x2,y2\n1,-1,1,1,9,9\n", "corners"),
        ("", "no boxes"),
    ],
)
def test_bad_detections(tmp_path, text, cause):
    (tmp_path / "boxes.txt").write_text(text)
    with pytest.raises(LGNetError, match=cause):
        Detections(tmp_path / "boxes.txt")


def test_colours_keep_apart_two_who_meet_and_turn_back():
    associator, tracks = Associator(), []
    for step in range(41):
        pixels, left = np.zeros((100, 300, 3), np.uint8), 120 - 5 * abs(20 - step)
        boxes = np.array([[left, 10, left + 30, 90], [240 - left, 10, 270 - left, 90]])
        for (x0, _, x1, _), colour in zip(boxes, ((200, 0, 0), (0, 0, 200)), strict=True):
            pixels[10:90, x0:x1] = colour
        tracks.append(associator.update(pixels, boxes[1:] if left > 105 else boxes, step / 10)[0])
    assert tracks[0] == tracks[-1]


def test_a_view_counts_by_its_parts_size_and_only_where_that_is_visible():
    pool = Pool(SimpleNamespace(attributes="abc", groups=()))
    boxes = np.array([[0, 0, 1.0, 1]] * 3)
    for probability, visible, side in ((0.8, [1, 1, 0], 300), (0.4, [1, 0, 0], 100)):
        view = {"probabilities": np.multiply(probability, visible), "visible": np.array(visible, bool)}
        pool.add(view | {"boxes": boxes, "person": 1}, (side, side))
    assert pool.outputs()["probabilities"] == pytest.approx([0.7, 0.8, 0], abs=1e-4)
    assert pool.outputs()["visible"].tolist() == [True, True, False]


def test_a_live_stream_takes_no_more_memory_as_people_come_and_go(finished):
    tracker, frame = Tracker(finished / "data/own/student.safetensors"), np.zeros((200, 200, 3), np.uint8)

    def watch(start, end):
        count = 0
        for step in range(start, end):
            tracker.update(frame, step / 2, [(10, 10, 70, 150)] if step % 12 < 4 else [])
            count += len(tracker.departed())
        return count, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        (_, before), (count, after) = watch(0, 60), watch(60, 600)
    finally:
        tracemalloc.stop()
    assert count == 45
    assert after - before < 200_000  # a person's views take 100 kB
    with pytest.raises(LGNetError, match="comes before"):
        tracker.update(frame, 0, [])


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A tiny, untrained detector that sees a person in the middle of every frame."""
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.YolosConfig(**sizes, num_detection_tokens=3, id2label={0: "car", 1: "person"})
    model, folder = transformers.YolosForObjectDetection(config), tmp_path_factory.mktemp("detector")
    with torch.no_grad():
        for head, bias in ((model.class_labels_classifier, [0.0, 9, 0]), (model.bbox_predictor, [0.0] * 4)):
            head.layers[-1].weight.zero_()
            head.layers[-1].bias.copy_(torch.tensor(bias))
    model.save_pretrained(folder)
    transformers.YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(folder)
    return folder


def test_the_detector_serves_clips_and_still_frames(detector, demo_model, tmp_path):
    write_walk(tmp_path / "a.avi")
    run(tmp_path, "lgnet", "track", demo_model, "a.avi", "--detector", detector, "-o", "out", "--rate=5")
    assert sum(person.frames for person in people(tmp_path)) == 15
    Image.new("RGB", (400, 200)).save(tmp_path / "frame.png")
    run(tmp_path, "lgnet", "predict", demo_model, "frame.png", "--detector", detector, "-o", "found.jsonl")
    assert [name for name, _ in read_records(tmp_path / "found.jsonl")] == ["frame.png#xywh=100,50,200,100"]
    run(tmp_path, "lgnet", "search", "found.jsonl", "Hat", "-o", "found.png")
    result = run(tmp_path, "lgnet", "predict", demo_model, "frame.png", "--detector", tmp_path, fails=True)
    assert "Could not load the detector" in result.output


def test_own_detections_need_neither_torch_nor_the_tools(tmp_path):
    write_walk(tmp_path / "a.avi")
    bare = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'h5py', 'yaml', 'matplotlib', 'openvino']))"
    )
    arguments = ["track", "starter", "a.avi", "--detections=a.txt", "--output=out", "--draw"]
    assert "people.csv" in shell(tmp_path, *python_command(bare, "lgnet", *arguments))
