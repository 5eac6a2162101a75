"""Frames with boxes, as labelling tools write them, and several datasets as one."""

import json

import numpy as np
import pytest
from PIL import Image

from lgnet.datasets.readers import demo
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.vision.images import decode
from support import draw_images, indexed, make_workspace, run, write_csv

# Frame, left edge, hat and view of six people, each 64 x 128 and 20 from the top of a 200 x 160 frame.
PEOPLE = [(n // 2, 10 + 100 * (n % 2), n % 3 == 0, ("front", "back")[n // 3]) for n in range(6)]
FRAMES = [f"frame_{number:06d}.png" for number in range(3)]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "raw/images").mkdir(parents=True)
    frames = [Image.new("RGB", (200, 160)) for _ in FRAMES]
    for number, (frame, left, _, _) in enumerate(PEOPLE):
        frames[frame].paste(demo.draw(number)[0], (left, 20))
    for frame, name in zip(frames, FRAMES, strict=True):
        frame.save(tmp_path / "raw/images" / name)
    return tmp_path / "raw"


def corners(root, names=("xtl", "ytl", "xbr", "ybr")):
    rows = [[FRAMES[f], x, "20,0", x + 64, 148, hat, view] for f, x, hat, view in PEOPLE]
    write_csv(root / "labels.csv", [["image", *names, "hat", "view"], *rows], delimiter=";")


def sizes(root):
    rows = [[FRAMES[f], x, 20, 64, 128, hat, view] for f, x, hat, view in PEOPLE]
    write_csv(
        root / "labels.csv", [["file", "BBox X", "BBox Y", "BBox Width", "BBox Height", "hat", "view"], *rows]
    )


def box_xml(x, hat, view, more):
    values = f'<attribute name="hat">{str(hat).lower()}</attribute><attribute name="view">{view}</attribute>'
    return f'<box {more} xtl="{x}" ytl="20" xbr="{x + 64}" ybr="148">{values}</box>'


def cvat_images(root, width=200):
    car = '<box label="car" xtl="0" ytl="0" xbr="9" ybr="9"/>'
    images = "".join(
        f'<image id="{n}" name="{name}" width="{width}" height="160">{car}'
        + "".join(box_xml(*rest, 'label="Person"') for f, *rest in PEOPLE if f == n)
        + "</image>"
        for n, name in enumerate(FRAMES)
    )
    (root / "annotations.xml").write_text(f"<annotations>{images}</annotations>")


def cvat_video(root):
    gone = box_xml(0, True, "front", 'frame="2" outside="1"')
    tracks = "".join(
        f'<track id="{n}" label="worker">' + box_xml(*rest, f'frame="{f}" outside="0"') + f"{gone}</track>"
        for n, (f, *rest) in enumerate(PEOPLE)
    )
    (root / "annotations.xml").write_text(f"<annotations>{tracks}</annotations>")


def coco(root):
    images = [{"id": n + 7, "file_name": name, "width": 200, "height": 160} for n, name in enumerate(FRAMES)]
    found = [
        {"image_id": f + 7, "category_id": 1, "bbox": [x, 20, 64, 128]}
        | {"attributes": {"hat": hat, "view": view, "occluded": False, "rotation": 0.0}}
        for f, x, hat, view in PEOPLE
    ]
    crowd = found[0] | {"iscrowd": 1, "bbox": [0, 0, 99, 99]}
    content = {"images": images, "annotations": [*found, crowd], "categories": [{"id": 1, "name": "person"}]}
    (root / "annotations").mkdir()
    (root / "annotations/instances_default.json").write_text(json.dumps(content))


def label_studio(root):
    def results(x, hat, view):
        box = {"x": x / 2, "y": 12.5, "width": 32, "height": 80, "rotation": 0}
        values = {
            "box": {"rectanglelabels": ["Person"]},
            "hat": {"choices": [str(hat)]},
            "view": {"choices": [view]},
        }
        size = {"id": str(x), "original_width": 200, "original_height": 160}
        return [size | {"from_name": name, "value": box | value} for name, value in values.items()]

    tasks = [
        {
            "data": {"image": f"/data/upload/1/0a1b2c3d-{name}"},
            "annotations": [
                {
                    "result": [one for f, *rest in PEOPLE if f == n for one in results(*rest)],
                    "updated_at": "2",
                },
                {"result": results(0, True, "side"), "updated_at": "1"},
                {"result": [], "was_cancelled": True, "updated_at": "3"},
            ],
        }
        for n, name in enumerate(FRAMES)
    ]
    (root / "project-1-at-2026.json").write_text(json.dumps([*tasks, {"data": {"image": "new.png"}}]))


@pytest.mark.parametrize("write", [corners, sizes, cvat_images, cvat_video, coco, label_studio])
def test_every_tool_gives_the_same_crops_and_labels(root, write):
    write(root)
    index = indexed(root.parent)
    assert (index.attributes, index.groups) == (["hat", "view=back", "view=front"], [[1, 2]])
    assert index.labels.tolist() == [[hat, view == "back", view == "front"] for *_, hat, view in PEOPLE]
    images = ImageStore(Artefact(root.parent / "data/own/images.h5"))
    assert all(np.array_equal(decode(images[n]), demo.draw(n)[0].convert("RGB")) for n in range(6))
    if write is cvat_video:
        assert len(set(index.people)) == 6
    else:
        assert index.splits[::2].tolist() == index.splits[1::2].tolist()


def test_wider_has_its_own_codes_and_splits(root):
    for file, folders in (("trainval", ["train", "val"]), ("test", ["test"])):
        images = []
        for folder in folders:
            draw_images(root / "Image" / folder, ["a.png"])
            images.append(
                {
                    "file_name": f"{folder}/a.png",
                    "targets": [{"bbox": [1, 2, 30, 60], "attribute": [1, -1, 0]}],
                }
            )
        images[0]["targets"].append({"bbox": [9, 2, 30, 60], "attribute": [-1, 1, 1]})
        content = {"images": images, "attribute_id_map": {"0": "Male", "1": "Hat", "2": "Logo"}}
        (root / f"wider_attribute_{file}.json").write_text(json.dumps(content))
    index = indexed(root.parent)
    assert index.splits.tolist() == [2, 2, 0, 0, 1]
    assert index.labels[:2].tolist() == [[1, 0, -1], [0, 1, 1]]


def test_a_model_is_scored_on_the_crops(root, demo_model):
    hats = ["Hat" in demo.draw(number)[1] for number in range(6)]
    rows = [[FRAMES[f], x, 20, 64, 128, hat] for (f, x, _, _), hat in zip(PEOPLE, hats, strict=True)]
    write_csv(root / "labels.csv", [["image", "x", "y", "w", "h", "hat"], *rows])
    run(root.parent, "lgnet", "evaluate", demo_model, "--root=raw", "-o", "scores.json")
    assert json.loads((root.parent / "scores.json").read_text())["mA"] == 100


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([500, 20, 564, 148], "outside the image"),
        ([74, 20, 10, 148], "no box"),
        ([0.1, 0.1, 0.5, 0.9], "shares"),
    ],
)
def test_bad_boxes(root, cells, cause):
    write_csv(root / "labels.csv", [["image", "x0", "y0", "x1", "y1", "hat"], [FRAMES[0], *cells, 1]])
    assert cause in indexed(root.parent, fails=True)


def test_resized_frames_and_unclear_classes_are_refused(root):
    cvat_images(root, width=400)
    assert "drawn on 400 x 160" in indexed(root.parent, fails=True)
    cvat_images(root)
    (root / "annotations.xml").write_text((root / "annotations.xml").read_text().replace("Person", "staff"))
    assert 'classes: ["car", "staff"]' in indexed(root.parent, fails=True)
    assert len(indexed(root.parent, "classes=staff").names) == 6


def test_joined_datasets_keep_their_splits_and_leave_missing_labels_unknown(tmp_path):
    make_workspace(tmp_path / "raw/public")
    names = [f"{number}.png" for number in range(90)]
    boxes = draw_images(tmp_path / "raw/mine", names)
    rows = [[name, 1 + ("Hat" in own), 1 + len(own) % 2] for name, own in zip(names, boxes, strict=True)]
    write_csv(tmp_path / "raw/mine/labels.csv", [["image", "hat", "vest"], *rows])
    index = indexed(tmp_path, "join=[public/raw, {root: mine, coding: [1=no, 2=yes]}]")
    mine = np.array([name.startswith("mine/") for name in index.names])
    assert index.attributes == [*demo.ATTRIBUTES, "load=none", "load=one", "load=two", "vest"]
    assert (index.labels[:, 0] >= 0).all()
    assert ((index.labels[:, -1] >= 0) == mine).all()
    assert ((index.labels[:, 1] >= 0) == ~mine).all()
    assert index.splits[~mine].tolist() == [0, 0, 1, 2] * 12
    assert set(index.splits[mine]) == {0, 1, 2}
    assert index.leaks()["bytes"] == 0  # both have the first 48 pedestrians
    assert "folders within" in indexed(tmp_path, "join=../raw", fails=True)
