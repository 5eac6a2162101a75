import csv
from dataclasses import replace

import numpy as np

from lgnet_trainer import one_branch, suspects
from support import make_workspace, read_index, run, write_csv


def test_flipped_labels_come_first_with_their_file_and_row(tmp_path, monkeypatch):
    folder = make_workspace(tmp_path, count=300)
    rows = list(csv.reader((folder / "raw/labels.csv").read_text().splitlines()))
    flipped = {(row, "Hat") for row in (2, 4, 5, 103)}  # in train, val and test
    for row, _ in flipped:
        rows[row - 1][2] = 1 - int(rows[row - 1][2])
    write_csv(folder / "raw/labels.csv", rows)
    run(folder, "lgnet-pipeline", "index", "--set=dataset.attributes=Hat,Backpack")
    options = ["suspects", "--set=stage1.epochs=15", "--set=stage1.lr=3e-3"]
    run(folder, "lgnet-train", *options)
    found = list(csv.DictReader((folder / "reports/own/suspects.csv").read_text("utf-8-sig").splitlines()))
    assert flipped <= {(int(cell["row"]), cell["column"]) for cell in found[:8]}
    assert {(cell["file"], cell["image"] == rows[int(cell["row"]) - 1][0]) for cell in found} == {
        ("labels.csv", True)
    }
    assert "labels.csv row 103" in (folder / "reports/own/suspects.html").read_text()

    monkeypatch.delattr(one_branch, "fit")  # finished folds are kept
    run(folder, "lgnet-train", *options)


def test_no_fold_learns_from_a_person_that_it_judges(finished):
    index = replace(read_index(finished), people=np.arange(48) // 8)
    folds, train = suspects.assign_folds(index, 3), index.rows("train")
    assert np.bincount(folds[train]).tolist() == [8, 8, 8]
    assert len(set(zip(index.people[train], folds[train], strict=True))) == 6


def test_a_category_is_one_suspect_with_the_likelier_value(finished):
    index = read_index(finished)
    [group], probabilities = index.groups, index.labels.astype(float)
    true = group[index.labels[7, group].argmax()]
    other = next(column for column in group if column != true)
    probabilities[7, [true, other]] = 0.1, 0.9
    first, second = suspects.ranked_cells(index, probabilities)[:2]
    assert first[:3] == (7, true, other)
    assert second[0] != 7


def test_the_positives_of_an_attribute_that_is_too_rare_to_learn_do_not_come_first():
    labels = np.stack([np.arange(1000) < 5, np.arange(1000) < 400], 1).astype(int)
    doubts = suspects.label_doubts(labels, np.tile([0.0001, 0.01], (1000, 1)))
    assert doubts[0, 0] < doubts[0, 1] / 2
