"""Each published format, from small files laid out like the real ones, and from real ones where present."""

import numpy as np
import pytest
import scipy.io

from lgnet.config.settings import Dataset
from lgnet.datasets.readers import read_dataset
from lgnet.datasets.readers.peta import PUBLISHED
from support import draw_images, indexed, run, write_csv


def cells(values):
    return np.array(list(values), object)[:, None]


def structs(*partitions):
    return cells({key: np.array(rows)[:, None] for key, rows in each.items()} for each in partitions)


def save_mat(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, content)


@pytest.mark.parametrize("images", ["data", "release_data/release_data"])
def test_pa100k(tmp_path, images):
    draw_images(tmp_path / "raw" / images, [f"{n}.jpg" for n in range(4)])
    content = {"attributes": cells(["Hat", "Front", "Side", "Back"])}
    labels = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0]], np.uint8)
    for split, rows in (("test", [0]), ("train", [3, 1]), ("val", [2])):
        content |= {f"{split}_images_name": cells(f"{n}.jpg" for n in rows), f"{split}_label": labels[rows]}
    save_mat(tmp_path / "raw/annotation.mat", content)
    index = indexed(tmp_path, dataset="pa100k")
    assert (index.labels == labels).all()
    assert (index.splits.tolist(), index.groups) == ([2, 0, 1, 0], [[1, 2, 3]])
    # Without Side, the others are no longer exhaustive.
    assert indexed(tmp_path, "attributes=front,back", dataset="pa100k").groups == []
    assert "`partition` is 2" in indexed(tmp_path, "partition=2", dataset="pa100k", fails=True)


def test_rap_v1_gets_a_validation_split_by_track_and_runs_as_the_first_command(tmp_path):
    names = [f"CAM01_2014_tarid{n // 2:02d}_frame{n:02d}_line1.png" for n in range(40)]
    root = tmp_path / "data/raw/rap"
    draw_images(root / "RAP_dataset", names)
    labels = np.zeros((40, 92), np.uint8)
    labels[:3, 0] = [1, 2, 0]
    partitions = structs(
        {"train": range(1, 31), "test": range(31, 41)}, {"test": range(1, 11), "train": range(11, 41)}
    )
    content = {
        "partion": partitions,
        "label": labels,
        "imagesname": cells(names),
        "attribute_eng": cells(f"a{n}" for n in range(92)),
    }
    save_mat(root / "RAP_annotation/RAP_annotation.mat", {"RAP_annotation": content})

    run(tmp_path, "lgnet-pipeline", "proposals", "--dataset", "rap")
    assert (tmp_path / "data/rap/proposals.h5").exists()
    index = indexed(tmp_path, f"root={root}", dataset="rap")
    assert len(index.attributes) == 51
    assert index.labels[:3, 0].tolist() == [1, -1, 0]
    assert index.rows("test").tolist() == list(range(30, 40))
    assert len(index.rows("val")) in (2, 4)  # whole tracks, about a tenth of 30
    assert (index.splits[::2] == index.splits[1::2]).all()
    assert indexed(tmp_path, f"root={root}", "partition=2", dataset="rap").rows("test").tolist() == list(
        range(10)
    )


def test_rap_v2(tmp_path):
    names = [f"CAM-tarid{n}-frame1-line1.png" for n in range(4)]
    draw_images(tmp_path / "raw/RAP_dataset", names)
    content = {
        "name": cells(names),
        "attribute": cells(["Femal", "viewpoint", "Hat"]),
        "data": np.array([[1, 4, 0], [2, 1, 1], [0, 3, 1], [1, 1, 0]]),
        "selected_attribute": np.array([[1, 3]]),
        "partition_attribute": structs({"train_index": [1, 2], "val_index": [4], "test_index": [3]}),
        "person_identity": np.array([[7], [-1], [7], [-1]]),
    }
    save_mat(tmp_path / "raw/RAP_annotation/RAP_annotation.mat", {"RAP_annotation": content})
    index = indexed(tmp_path, dataset="rap2")
    assert index.labels.tolist() == [[1, 0], [-1, 1], [0, 1], [1, 0]]
    assert (index.splits.tolist(), index.people.tolist()) == ([0, 0, 2, 1], [0, 1, 0, 2])
    assert index.leaks() == {"person": 1, "bytes": 0, "near_duplicates": 0}
    assert "'viewpoint' is 4" in indexed(tmp_path, "attributes=view*", dataset="rap2", fails=True)


def test_peta_official(tmp_path):
    draw_images(tmp_path / "raw", [f"A/archive/{n // 2}_{n}.bmp" for n in range(10)] + ["CUHK/archive/1.png"])
    lines = [f"{n} hairLong upperBodyRed footwearSneakers \r\n" for n in range(5)]
    (tmp_path / "raw/A/archive/Label.txt").write_text("".join(lines) + "\n")
    (tmp_path / "raw/CUHK/archive/Label.txt").write_text("0.png hairLong\n1.png personalMale upperBodyBlue\n")
    index = indexed(tmp_path, dataset="peta")
    assert index.attributes == PUBLISHED
    assert [index.attributes[c] for c in np.flatnonzero(index.labels[0])] == ["hairLong", "footwearSneaker"]
    assert (len(set(index.people)), index.leaks()["person"], set(index.splits)) == (6, 0, {0, 1, 2})
    colours = indexed(tmp_path, "attributes=published,upperBodyRed,upperbodyblue", dataset="peta")
    assert colours.labels[[0, -1], 35:].tolist() == [[1, 0], [0, 1]]


def test_peta_unified(tmp_path):
    draw_images(tmp_path / "raw/images", [f"{n:05d}.png" for n in range(1, 7)])
    content = {
        "data": np.array([[n, (n + 1) // 2, 1, n, n % 2, 0, 1] for n in range(1, 7)]),
        "attribute": cells(["a", "b", "upperBodyRed"]),
        "selected_attribute": np.array([[5, 6]]),
        "partion_attribute": structs({"train": [1, 3, 5], "val": [6], "test": [2, 4]}),
    }
    save_mat(tmp_path / "raw/PETA.mat", {"peta": content})
    index = indexed(tmp_path, dataset="peta")
    assert (index.attributes, index.labels[:2].tolist()) == (["a", "b"], [[1, 0], [0, 0]])
    assert index.leaks()["person"] == 2
    assert indexed(tmp_path, "split=person", dataset="peta").leaks()["person"] == 0


def test_market(tmp_path):
    names = [
        "train/0002_a.jpg",
        "train/0007_a.jpg.jpg",
        "test/0001_a.jpg",
        "test/-1_a.jpg",
        "test/0000_a.jpg",
    ]
    draw_images(tmp_path / "raw", [f"bounding_box_{name}" for name in names])
    (tmp_path / "raw/bounding_box_test/Thumbs.db").write_text("x")
    train = {"age": [1, 3], "gender": [2, 1], "hat": [1, 2], "image_index": cells(["0002", "0007"])}
    test = {"image_index": cells(["0001"]), "hat": [2], "age": [4], "gender": [1]}
    save_mat(tmp_path / "raw/market_attribute.mat", {"market_attribute": {"train": train, "test": test}})
    index = indexed(tmp_path, dataset="market")
    assert index.attributes[3:] == ["age=old", "gender=female", "hat"]
    assert index.labels.tolist() == [[0, 0, 0, 1, 0, 1], [1, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1]]
    assert (index.groups, index.splits[0], sorted(index.splits)) == ([[0, 1, 2, 3]], 2, [0, 1, 2])


def test_upar(tmp_path):
    draw_images(tmp_path / "raw", [f"PA/{n}.jpg" for n in range(3)])
    header = ["# image", "Age-Young", "Age-Adult", "Hat"]
    write_csv(tmp_path / "raw/train.csv", [header, ["PA/0.jpg", 1, 0, ""], ["PA/1.jpg", 0, 1, 1]])
    write_csv(tmp_path / "raw/val.csv", [header[::-1], [0, 1, 0, "PA/2.jpg"]])
    index = indexed(tmp_path)
    assert index.labels.tolist() == [[1, 0, -1], [0, 1, 1], [0, 1, 0]]
    assert (index.splits.tolist(), index.groups) == ([0, 0, 1], [[0, 1]])


def test_paddleclas(tmp_path):
    draw_images(tmp_path / "raw", ["train/a b.jpg", "train/c.jpg", "val/d.jpg"])
    (tmp_path / "raw/train_list.txt").write_text("train/a b.jpg\t0,-1\n\ntrain/c.jpg 1, 0\n")
    (tmp_path / "raw/val_list.txt").write_text("val/d.jpg\t1,1\n")
    index = indexed(tmp_path, "names=Hat,Bag")
    assert (index.attributes, index.splits.tolist()) == (["Hat", "Bag"], [0, 0, 1])
    assert index.labels.tolist() == [[0, -1], [1, 0], [1, 1]]
    assert "has 2 labels a row" in indexed(tmp_path, "names=Hat", fails=True)
    (tmp_path / "raw/val_list.txt").write_text("val/d.jpg\t1,2\n")
    assert "val_list.txt row 1: val/d.jpg: label '2'" in indexed(tmp_path, fails=True)


@pytest.mark.parametrize(
    ("name", "words"),
    [("pa100k", "HydraPlus"), ("rap", "RAP_annotation.mat"), ("peta", "Label.txt"), ("mine", "labels.")],
)
def test_a_wrong_root_says_what_was_looked_for(tmp_path, name, words):
    assert words in indexed(tmp_path, dataset=name, fails=True)


def test_a_foreign_mat_file_is_an_error(tmp_path):
    save_mat(tmp_path / "raw/annotation.mat", {"other": 1})
    assert "not laid out as expected" in indexed(tmp_path, dataset="pa100k", fails=True)
    (tmp_path / "raw/annotation.mat").write_text("a failed download")
    assert "not a readable MATLAB file" in indexed(tmp_path, dataset="pa100k", fails=True)


def test_real_pa100k_annotations(real_data, tmp_path):
    (tmp_path / "annotation.mat").symlink_to(real_data("pa100k-annotation/annotation.mat"))
    draw_images(tmp_path / "data", ["000001.jpg"])
    found = read_dataset("pa100k", tmp_path, Dataset())
    assert (found.labels.shape, np.bincount(found.splits).tolist()) == (
        (100_000, 26),
        [80_000, 10_000, 10_000],
    )


def test_real_peta_mat(real_data, tmp_path):
    (tmp_path / "PETA.mat").symlink_to(real_data("PETA.mat"))
    found = read_dataset("peta", tmp_path, Dataset())
    assert (found.published, found.labels.shape, found.partitions) == (PUBLISHED, (19_000, 105), 5)
    people = np.array(found.people)
    assert np.isin(people[found.splits == 2], people[found.splits < 2]).mean() == pytest.approx(
        0.58, abs=0.01
    )


def test_real_market_labels(real_data, tmp_path):
    file = real_data("market_attribute.mat")
    (tmp_path / file.name).symlink_to(file)
    for split, table in scipy.io.loadmat(file, simplify_cells=True)["market_attribute"].items():
        (tmp_path / f"bounding_box_{split}").mkdir()
        for person in table["image_index"]:
            (tmp_path / f"bounding_box_{split}/{person}_c1.jpg").touch()
    found = read_dataset("market", tmp_path, Dataset())
    assert (found.labels.shape, np.bincount(found.splits).tolist()) == ((1501, 30), [751, 0, 750])
    assert found.labels[found.splits == 2, found.attributes.index("downpurple")].sum() == 0
    assert np.isin(found.labels, (0, 1)).all()
