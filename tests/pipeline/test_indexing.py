import shutil

import pytest
from PIL import Image

from lgnet.base.errors import LGNetError
from lgnet.datasets import checking
from lgnet.datasets.attributes import mirror_columns
from lgnet.store.hdf5 import Artefact, ImageStore
from support import draw_images, indexed, make_workspace, run, run_stages, write_csv


def test_all_bad_rows_are_reported_at_once_and_dropped_only_on_request(tmp_path):
    root = tmp_path / "raw"
    draw_images(root, [f"{n}.jpg" for n in range(12)])
    (root / "0.jpg").unlink()
    (root / "1.jpg").write_bytes(b"")
    (root / "2.jpg").write_bytes((root / "2.jpg").read_bytes()[:900])
    (root / "3.jpg").write_text("<html>")
    rows = [[f"{n}.jpg", "maybe" if n == 4 else n % 2] for n in range(12)]
    write_csv(root / "labels.csv", [["image", "hat"], *rows, ["5.jpg", 1], ["6.jpg", 1]])
    causes = [
        "labels.csv row 2: 0.jpg: no such file",
        "labels.csv row 3: 1.jpg: empty file",
        "labels.csv row 4: 2.jpg: damaged or truncated",
        "labels.csv row 5: 3.jpg: not an image",
        "labels.csv row 6: 4.jpg: 'hat' is 'maybe'",
        "labels.csv row 8: 6.jpg: duplicate of labels.csv row 15, which disagrees",
        "labels.csv row 14: 5.jpg: duplicate of labels.csv row 7",
        "labels.csv row 15: 6.jpg: duplicate of labels.csv row 8, which disagrees",
    ]
    error = indexed(tmp_path, fails=True)
    assert [cause for cause in causes if cause not in error] == []
    assert not list(tmp_path.glob("data/own/*.h5"))

    index = indexed(tmp_path, "drop_bad=true")
    assert sorted(int(name[:-4]) for name in index.names) == [5, 7, 8, 9, 10, 11]
    dropped = (tmp_path / "data/own/dropped.txt").read_text().splitlines()
    assert all(line.startswith(cause) for line, cause in zip(dropped, causes, strict=True))
    store = ImageStore(Artefact(tmp_path / "data/own/images.h5"))
    assert [store[row] for row in range(6)] == [(root / name).read_bytes() for name in index.names]


def test_labels_splits_and_row_order_leave_the_images_file_alone(workspace):
    before = {name: (workspace / "data/own" / name).read_bytes() for name in ("images.h5", "index.h5")}
    header, *rows = (workspace / "raw/labels.csv").read_text().splitlines()
    (workspace / "raw/labels.csv").write_text("\n".join([header, *rows[::-1]]).replace("val,1", "test,0"))
    run(workspace, "lgnet-pipeline", "index")
    assert (workspace / "data/own/images.h5").read_bytes() == before["images.h5"]
    assert (workspace / "data/own/index.h5").read_bytes() != before["index.h5"]


def test_an_image_outside_the_root_is_refused(tmp_path):
    draw_images(tmp_path, ["raw/a.png", "raw/b.png", "elsewhere/b.png"])
    write_csv(
        tmp_path / "raw/labels.csv",
        [["image", "hat"], [tmp_path / "raw/a.png", 1], [tmp_path / "elsewhere/b.png", 0]],
    )
    error = indexed(tmp_path, fails=True)
    assert "b.png: outside the root" in error
    assert "a.png" not in error


def test_mirror_pairs():
    names = ["bag_left", "Bag_Right", "facingLeft", "upright", "bright", "view=left", "view=right", "a", "b"]
    assert mirror_columns(names, [["a", "B"]]) == [1, 0, -1, 3, 4, 6, 5, 8, 7]
    assert mirror_columns(["left_luggage"], [["left_luggage"] * 2]) == [0]
    with pytest.raises(LGNetError, match="two partners"):
        mirror_columns(names, [["a", "bag_left"]])


def test_declared_groups_are_checked_against_the_labels(workspace):
    assert "do not have exactly one" in indexed(workspace, "exclusive=[[Hat, Boots]]", fails=True)


def test_inspect_reports_leaks_and_draws_what_exists(workspace):
    run(workspace, "lgnet-pipeline", "inspect", "--attribute=hat", "--output=sheet.svg")
    drawing = (workspace / "sheet.svg").read_text()
    assert drawing.count(">Hat<") == drawing.count(".png (") > 5
    assert "top 5 proposals (thin), stage 1's boxes" in drawing

    shutil.copy(workspace / "raw/00.png", workspace / "raw/03.png")
    run(workspace, "lgnet-pipeline", "index")
    result = run(workspace, "lgnet-pipeline", "inspect")
    assert "48 images (24 train, 12 val, 12 test)" in result.stdout
    assert "1 have the same bytes" in result.stdout
    assert "Not shown" in result.stderr
    assert Image.open(workspace / "reports/own/inspect.png").width > 1000


def test_odd_images_and_one_class_attributes_pass_every_stage(tmp_path):
    make_workspace(tmp_path, count=16)
    odd = [
        Image.new("1", (1, 1)),
        Image.new("I;16", (9, 9), 300),
        Image.new("LA", (4000, 3000)),
        Image.new("CMYK", (2, 900)),
    ]
    for number, image in enumerate(odd):
        image.save(tmp_path / f"raw/0{number}.png", "TIFF", compression="tiff_lzw")
    header, *rows = (tmp_path / "raw/labels.csv").read_text().splitlines()
    (tmp_path / "raw/labels.csv").write_text(
        "\n".join([header + ",never,always,blank", *(row + ",0,1," for row in rows)])
    )
    run_stages(tmp_path, stop="stage2")
    output = run(tmp_path, "lgnet-train", "evaluate").output
    assert "never, always\n" in output
    assert "NaN" not in (tmp_path / "reports/own/metrics.json").read_text()
    assert "nan" not in output


def test_a_stopped_run_decodes_only_what_it_had_not_checked(tmp_path, monkeypatch):
    image = make_workspace(tmp_path) / "raw/07.png"
    sound = image.read_bytes()
    image.write_bytes(sound[:200])
    assert "07.png" in indexed(tmp_path, fails=True)

    decoded, decode = [], checking.decode
    monkeypatch.setattr(checking, "decode", lambda data: decoded.append(data) or decode(data))
    image.write_bytes(sound)
    assert len(indexed(tmp_path).names) == 48
    assert decoded == [sound]
