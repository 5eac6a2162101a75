"""A column is read as what it clearly is, and otherwise the user is asked."""

import itertools
import json
import re

import numpy as np
import pytest
from PIL import Image

from lgnet import Predictor
from support import SMALL_PARAMS, indexed, make_workspace, read_index, run, run_stages, write_csv

ROWS = 24


@pytest.fixture
def table(tmp_path):
    """Writes a table with `hat` and the given columns, whose values repeat."""
    (tmp_path / "raw").mkdir()
    for number in range(ROWS):
        Image.new("RGB", (8, 16), (number, 0, 0)).save(tmp_path / f"raw/{number:02d}.png")
    (tmp_path / "params.yaml").write_text("datasets:\n  own:\n    root: raw\n")

    def write(columns):
        cells = zip(*map(itertools.cycle, columns.values()), strict=True)
        rows = [[f"{n:02d}.png", n % 2, *row] for n, row in zip(range(ROWS), cells, strict=False)]
        write_csv(tmp_path / "raw/labels.csv", [["image", "hat", *columns], *rows])
        return tmp_path

    return write


def first_rows(index, count):
    return {
        name: index.labels[:count, column].tolist() for column, name in enumerate(index.attributes) if column
    }


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["x", "", "X"], [1, 0, 1]),
        (["✔️", "-", ""], [1, 0, 0]),
        (["✓", "✗", ""], [1, 0, -1]),
        (["Ja", "nein", ""], [1, 0, -1]),
        (["oui", "non", "?"], [1, 0, -1]),
        (["是", "否", "__undefined__"], [1, 0, -1]),
    ],
)
def test_ticks_and_other_languages_are_yes_and_no(table, values, labels):
    assert first_rows(indexed(table({"vest": values})), 3) == {"vest": labels}


@pytest.mark.parametrize(
    "both", ["tote, pack", "pack;tote", "['tote', 'pack']", '{"choices":["Tote","Pack"]}']
)
def test_a_cell_with_several_choices_sets_each(table, both):
    index = indexed(table({"bag": ["tote", "pack", both, "none", ""]}))
    assert first_rows(index, 5) == {"bag=pack": [0, 1, 1, 0, -1], "bag=tote": [1, 0, 1, 0, -1]}
    assert index.groups == []


def test_an_undefined_category_is_unknown(table):
    index = indexed(table({"sex": ["m", "f", "__undefined__"]}))
    assert first_rows(index, 3) == {"sex=f": [0, 1, -1], "sex=m": [1, 0, -1]}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Camera", ["north", "south"]),
        ("cameraId", [1, 2, 3]),
        ("notes", ["", "", "too dark"]),
        ("reviewed by", ["ab", "cd"]),
        ("annotator", [1]),
        ("id", range(ROWS)),
        ("extra", [""]),
    ],
)
def test_records_of_the_labelling_are_left_out_and_index_says_so(table, name, values):
    folder = table({name: values})
    output = run(folder, "lgnet-pipeline", "index").output
    assert read_index(folder).attributes == ["hat"]
    assert f"Column '{name}': left out" in output
    assert "Column 'hat': yes or no (12 yes, 12 no, 0 unknown)" in output


def test_a_column_of_splits_is_the_split_whatever_its_name(table):
    index = indexed(table({"usage": ["Train", "valid", "test"]}))
    assert (index.attributes, index.splits[:3].tolist()) == (["hat"], [0, 1, 2])


@pytest.mark.parametrize("name", ["tracker_id", "Subject ID", "objectId", "person"])
def test_a_column_of_people(table, name):
    index = indexed(table({name: ["P1", "P2", "P3", "P4", "P5", "P6"]}))
    assert (index.attributes, len(set(index.people))) == (["hat"], 6)


def test_a_yes_or_no_column_named_person_is_an_attribute(table):
    index = indexed(table({"person": [1, 1, 0]}))
    assert (index.attributes, set(index.people)) == (["hat", "person"], {-1})


def test_typos_are_named_and_become_no_classes(table):
    folder = table({"sleeve": ["long", "short"] * 11 + ["lnog", "shorts"]})
    error = indexed(folder, fails=True)
    assert "row 24: 22.png: 'sleeve' is 'lnog', a likely typo of 'long'" in error
    assert "'shorts', a likely typo of 'short'" in error
    assert indexed(folder, "drop_bad=true").attributes == ["hat", "sleeve=long", "sleeve=short"]
    assert "sleeve=shorts" in indexed(folder, "categorical=sleeve").attributes


@pytest.mark.parametrize(
    ("columns", "first_answer"),
    [
        ({"vest": [1, "", ""]}, {"vest": [1, 0, 0]}),
        ({"vest": ["yes", "", ""] * 7 + ["yes", "", "no"]}, {"vest": [1, 0, 0]}),
        ({"vest": ["ok", "ok", ""]}, {}),
        ({"vest": ["x", "✓"]}, {"vest": [0, 1, 0]}),
        ({"vest": ["yes", "", "partly", "yes"]}, {"vest": [1, 0, -1]}),
        ({"bag": ["a", "b", "a b"]}, {"bag=a": [1, 0, 0], "bag=a b": [0, 0, 1], "bag=b": [0, 1, 0]}),
        ({"vest": [1, -1]}, {"vest": [1, 0, 1]}),
        ({"gate": ["g1", "g2"]}, {}),
        ({"shot": ["2024-01-02", "2024-01-03"]}, {}),
        ({"who": list("abcdefghijkl")}, {}),
        ({"name": ["ab", "cd"]}, {}),
        ({"misc": ["", "", "", "dark", "", "", "", "blur"]}, {}),
        ({"is_train": [0, 1]}, {}),
        ({"size": [3, 4, 5]}, {"size=3": [1, 0, 0], "size=4": [0, 1, 0], "size=5": [0, 0, 1]}),
        ({"bag": ["tote", "pack", "tote+pack"]}, {"bag=pack": [0, 1, 1], "bag=tote": [1, 0, 1]}),
        ({name: ["igen", "nem"] for name in "abc"}, {name: [1, 0, 1] for name in "abc"}),
        ({"fold a": ["train", "val"], "fold b": ["val", "train"]}, {}),
    ],
)
def test_an_unclear_column_is_asked_about_and_every_offered_line_works(table, columns, first_answer):
    folder = table(columns)
    question = run(folder, "lgnet-pipeline", "index", fails=True).output
    assert f"Column '{list(columns)[-1]}'" in question
    lines = re.findall(r"^    If .*:  (\w+: .*)$", question, re.MULTILINE)
    assert lines
    for line in reversed(lines):
        (folder / "params.yaml").write_text(f"datasets:\n  own:\n    root: raw\n    {line}\n")
        run(folder, "lgnet-pipeline", "index")
    assert first_rows(read_index(folder), 3) == first_answer


def test_a_table_of_blanks_is_refused(table):
    folder = table({"vest": [""]})
    write_csv(folder / "raw/labels.csv", [["image", "hat"], *([f"{n:02d}.png", "?"] for n in range(ROWS))])
    assert "no column with labels" in indexed(folder, fails=True)


@pytest.mark.parametrize("thresholds", ["fitted", "plain"])
def test_an_attribute_that_training_saw_one_way_is_never_present(tmp_path, thresholds):
    make_workspace(tmp_path, count=16)
    header, *rows = (tmp_path / "raw/labels.csv").read_text().splitlines()
    extra = [",1,," if "train" in row else f",1,{n % 2},{'ab'[n % 2]}" for n, row in enumerate(rows)]
    lines = [header + ",always,late,kind", *map(str.__add__, rows, extra)]
    (tmp_path / "raw/labels.csv").write_text("\n".join(lines))
    run_stages(
        tmp_path, "--set=proposals.source=grid", f"--set=stage1.thresholds={thresholds}", stop="stage1"
    )
    model = tmp_path / "data/own/stage1.safetensors"
    present = {
        name for found in Predictor(model).stream(tmp_path.glob("raw/*.png")) for name in found.present
    }
    assert present
    assert not present & {"always", "late", "kind=a", "kind=b"}
    assert "always, late, kind=a, kind=b" in run(tmp_path, "lgnet", "predict", model, "raw").stderr


def test_scores_lead_with_the_pooled_f1_where_images_lack_positives(tmp_path):
    make_workspace(tmp_path)
    (tmp_path / "params.yaml").write_text(
        SMALL_PARAMS.replace("root: raw", "root: raw\n    attributes: [Hat]")
    )
    run_stages(tmp_path, "--set=proposals.source=grid", stop="stage2")
    table = run(tmp_path, "lgnet-train", "evaluate").stdout
    assert table.index("\npooled_f1 ") < table.index("\nf1 ")
    page = (tmp_path / "reports/own/report.html").read_text()
    assert page.index('data-metric="pooled_f1"') < page.index('data-metric="f1"')
    scores = json.loads((tmp_path / "reports/own/metrics.json").read_text())["lgnet"]["test"]
    assert np.isclose(scores["pooled_f1"], scores["attributes"][0]["f1"])
