"""Where label files lie, how their headers look, and how they name images."""

import json

import openpyxl
import pytest

from support import draw_images, indexed, write_csv


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


TRAIN, VAL, TEST = "a.jpg,1,0\nb.jpg,0,1\n", "c.jpg,1,1\n", "d.jpg,0,0\n"
HEAD = "image,hat,bag\n"
LABELS = [[1, 0], [0, 1], [1, 1], [0, 0]]


@pytest.fixture
def root(tmp_path):
    draw_images(tmp_path / "raw/pictures", ["a.jpg", "b.jpg", "c.jpg", "d.jpg"])
    return tmp_path / "raw"


def per_split(names, change=lambda text: HEAD + text):
    return dict(zip(names, map(change, (TRAIN, VAL, TEST)), strict=True))


LAYOUTS = {
    "no image column": per_split(["train.csv", "val.csv", "test.csv"], lambda text: "# hat,bag\n" + text),
    "folders": per_split([f"annotations/task1/{split}/gt.csv" for split in ("train", "val", "test")]),
    "phases": per_split(["p1/train/train.csv", "p1/val_task1/val.csv", "p1/test_task1/test.csv"]),
    "prefixes": per_split(["my_training.tsv", "my_validation.tsv", "my_testing.tsv"]),
    "spaces": per_split(
        ["train_list.txt", "val_list.txt", "test_list.txt"], lambda text: text.replace(",", " ")
    ),
    "tabs": per_split(["train.txt", "val.txt", "test.txt"], lambda text: text.replace("g,", "g\t")),
    "json": {
        "my_split.json": json.dumps(
            {"train": {"a.jpg": [1, 0], "b.jpg": [0, 1]}, "val": {"c.jpg": [1, 1]}, "test": {"d.jpg": [0, 0]}}
        )
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_published_split(root, layout):
    write(root, LAYOUTS[layout] | {"README.txt": "Read me."})
    index = indexed(root.parent, *["names=hat,bag"] * (layout in ("spaces", "tabs", "json")))
    assert (index.attributes, index.labels.tolist()) == (["hat", "bag"], LABELS)
    assert index.splits.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("named", ["train", "test"])
def test_naming_one_of_several_files_keeps_its_siblings(root, named):
    for task in ("one", "two"):
        write(root, per_split([f"annotations/{task}/{split}.csv" for split in ("train", "val", "test")]))
    assert 'file: "annotations/two/train.csv"' in indexed(root.parent, fails=True)
    assert indexed(root.parent, f"file=annotations/two/{named}.csv").splits.tolist() == [0, 0, 1, 2]


def test_a_split_without_labels_is_left_out(root):
    write(root, {"p/train/train.csv": HEAD + TRAIN + VAL, "p/val_task1/val.csv": "# image\nd.jpg\n"})
    index = indexed(root.parent)
    assert (len(index.names), sorted(index.splits)) == (3, [0, 0, 1])


def test_each_folders_table_names_its_own_images(tmp_path):
    folders = ("train", "valid", "test")
    draw_images(tmp_path / "raw", [f"{folder}/a.jpg" for folder in folders])
    write(
        tmp_path / "raw",
        {f"{f}/_classes.csv": f"filename, vest\na.jpg, {n % 2}\n" for n, f in enumerate(folders)},
    )
    index = indexed(tmp_path)
    assert (index.splits.tolist(), index.labels.tolist()) == ([2, 0, 1], [[0], [0], [1]])


def test_a_file_without_a_header_asks_for_names(root):
    write(root, {"training_set.txt": "a.jpg,1,0\nb.jpg,7,1\nc.jpg,-1,-1\nd.jpg,3,0\n"})
    assert "names: [name1, name2]" in indexed(root.parent, fails=True)
    index = indexed(root.parent, "names=top,bag")
    assert index.attributes == ["top=1", "top=3", "top=7", "bag"]
    assert index.labels.tolist() == [[1, 0, 0, 0], [0, 0, 1, 1], [-1, -1, -1, -1], [0, 1, 0, 0]]
    write(root, {"training_set.txt": "a.jpg,1,0\nb.jpg,2,1\n"})
    assert indexed(root.parent, "names=top,bag").attributes == ["top=1", "top=2", "bag"]


def test_a_list_of_ones_and_minus_ones_is_asked_about(root):
    write(root, {"train_list.txt": (TRAIN + VAL + TEST).replace(",", " ").replace("0", "-1")})
    assert 'coding: ["-1=no"]' in indexed(root.parent, fails=True)
    assert indexed(root.parent, "coding=-1=no").labels.tolist() == LABELS


def test_a_folders_only_spreadsheet_with_a_merged_header(root):
    book = openpyxl.Workbook()
    for row in (["Survey"], ["file", "Head", "Top", None, "Bottom"], [None, "hat", "bag", "dark", "dark"]):
        book.active.append(row)
    for name, labels in zip("abcd", LABELS, strict=True):
        book.active.append([f"{name}.jpg", *labels, *labels])
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("C2:D2")
    book.save(root / "May survey.xlsx")
    (root / "~$May survey.xlsx").write_text("Excel's lock file")
    index = indexed(root.parent)
    assert (index.attributes, index.labels[:, 2:].tolist()) == (
        ["hat", "bag", "Top dark", "Bottom dark"],
        LABELS,
    )


def test_the_image_column_is_found_by_its_file_names(root):
    write(root, {"labels.csv": "Crops, May\n\nhat;Bild;bag\n1;a.jpg;0\n0;b.jpg;1\n1;c.jpg;1\n0;d.jpg;0\n"})
    assert indexed(root.parent).labels.tolist() == LABELS


@pytest.mark.parametrize(
    "name",
    [
        "0017",
        "17",
        "/data/upload/0017_aB3dE9z.jpg",
        "/data/upload/4/0a1b2c3d-0017.jpg",
        "/data/local-files/?d=x/my%20crops/0017.jpg",
    ],
)
def test_names_as_spreadsheets_and_label_studio_change_them(tmp_path, name):
    draw_images(tmp_path / "raw/my crops", ["0017.jpg", "0170.jpg", "1.jpg"])
    write_csv(tmp_path / "raw/labels.csv", [["image", "hat"], [name, 1], ["0170.jpg", 0], ["1.jpg", 0]])
    index = indexed(tmp_path)
    assert (index.names[0], index.labels[0, 0]) == ("my crops/0017.jpg", 1)


def test_a_name_without_an_extension_that_fits_two_files_is_refused(tmp_path):
    draw_images(tmp_path / "raw", ["a.jpg", "a.png"])
    write_csv(tmp_path / "raw/labels.csv", [["image", "hat"], ["a", 1]])
    assert "could be a.jpg or a.png" in indexed(tmp_path, fails=True)
