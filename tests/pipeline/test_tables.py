import unicodedata

import openpyxl
import pytest

from lgnet.store.index import SPLITS
from support import draw_images, indexed, write_csv

NAMES = ["img/é.png", "img/人.png", "img/b c.png", "img/d.png"]
CLEAN = [
    ["image", "split", "帽子", "colour"],
    [NAMES[0], "train", "1", "red"],
    [NAMES[1], "train", "0", "blue"],
    [NAMES[2], "val", "", "red"],
    [NAMES[3], "test", "1", ""],
]
EXPECTED = {
    NAMES[0]: ("train", [1, 0, 1]),
    NAMES[1]: ("train", [0, 1, 0]),
    NAMES[2]: ("val", [-1, 0, 1]),
    NAMES[3]: ("test", [1, -1, -1]),
}


@pytest.fixture
def root(tmp_path):
    draw_images(tmp_path / "raw", NAMES)
    return tmp_path / "raw"


def content(index):
    rows = zip(index.names, index.splits, index.labels.tolist(), strict=True)
    return {name: (SPLITS[split], labels) for name, split, labels in rows}


def changed(column, change):
    return [CLEAN[0], *([*row[:column], change(row[column]), *row[column + 1 :]] for row in CLEAN[1:])]


def write_xlsx(path, sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


FORMS = {
    "clean": (CLEAN, {}),
    "semicolons": ([["sep=;"], *CLEAN], {"delimiter": ";", "encoding": "utf-8-sig"}),
    "unicode text": (CLEAN, {"delimiter": "\t", "encoding": "utf-16"}),
    "old mac": (CLEAN, {"lineterminator": "\r", "quoting": 1}),
    "title and gaps": ([["Labels; May", "", ""], [], CLEAN[0], ["", ""], *CLEAN[1:], []], {}),
    "row numbers and empty columns": ([[n or "", *row, "", ""] for n, row in enumerate(CLEAN)], {}),
    "other header": ([[" File Name", "SPLIT ", *CLEAN[0][2:]], *CLEAN[:0:-1]], {}),
    "words": (changed(2, {"1": " Yes", "0": "NO", "": "N/A"}.get), {}),
    "booleans": (changed(2, {"1": "TRUE", "0": "false", "": ""}.get), {}),
    "decimals": (changed(2, {"1": "1,00", "0": "0.000e+00", "": "nan"}.get), {}),
    "split words": (changed(1, {"train": "Training", "val": "Validation", "test": "TEST"}.get), {}),
    "category case": (changed(3, str.title), {}),
    "backslashes": (changed(0, lambda name: ".\\" + name.replace("/", "\\").upper()), {}),
    "another machine": (changed(0, lambda name: "C:\\Users\\me\\" + name.replace("/", "\\")), {}),
    "bare names": (changed(0, lambda name: unicodedata.normalize("NFD", name[4:])), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_index(root, form):
    write_csv(root / "Labels.CSV", FORMS[form][0], **FORMS[form][1])
    index = indexed(root.parent)
    assert (index.attributes, index.groups) == (["帽子", "colour=blue", "colour=red"], [[1, 2]])
    assert content(index) == EXPECTED


def test_workbooks(root):
    typed = changed(2, {"1": True, "0": 0.0, "": None}.get)
    write_xlsx(root / "labels.xlsx", {"notes": [["read me"]], "new": [["Title"], [], *typed]})
    assert content(indexed(root.parent)) == EXPECTED
    write_xlsx(root / "labels.xlsx", {"old": CLEAN[:2], "new": typed})
    assert "`sheet`" in indexed(root.parent, fails=True)
    assert content(indexed(root.parent, "sheet=NEW")) == EXPECTED


def test_another_encoding_is_asked_for(root):
    write_csv(root / "labels.csv", CLEAN, encoding="gb18030")
    assert "`encoding`" in indexed(root.parent, fails=True)
    assert content(indexed(root.parent, "encoding=gb18030")) == EXPECTED


@pytest.mark.parametrize(
    ("codes", "coding"),
    [
        ({"1": "1", "0": "-1"}, "-1=no"),
        ({"1": "2", "0": "1"}, "1=no,2=yes"),
        ({"1": "1", "0": "0", "": "-1"}, "-1=unknown"),
    ],
)
def test_ambiguous_codings_name_their_setting(root, codes, coding):
    rows = changed(2, lambda value: codes.get(value, ""))
    write_csv(
        root / "labels.csv", [[*row, plain] for row, plain in zip(rows, ["plain", 1, 0, 0, 1], strict=True)]
    )
    assert "`coding`" in indexed(root.parent, fails=True)
    assert content(indexed(root.parent, f"coding={coding}")) == {
        name: (split, [*labels, plain])
        for (name, (split, labels)), plain in zip(EXPECTED.items(), [1, 0, 0, 1], strict=True)
    }


def test_other_columns_are_never_guessed(root):
    write_csv(root / "labels.csv", [[*row, age] for row, age in zip(CLEAN, ["age", 3, 1, 3, 2], strict=True)])
    assert "Column 'age'" in indexed(root.parent, fails=True)
    assert indexed(root.parent, "categorical=age").attributes[3:] == ["age=1", "age=2", "age=3"]
    assert content(indexed(root.parent, "ignore=Age")) == EXPECTED
    assert indexed(root.parent, "attributes=colour").attributes == ["colour=blue", "colour=red"]
    assert "Did you mean 'colour'" in indexed(root.parent, "attributes=color", fails=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "Found no header"),
        (CLEAN[1:], "Found no header"),
        (CLEAN[:1], "no rows"),
        ([[*row, row[2]] for row in CLEAN], "2 columns are named"),
        ([["image", "split", "", "colour"], *CLEAN[1:]], "Column 3 has values but no name"),
        ([*CLEAN[:4], [*CLEAN[4], "1"]], "row 5: img/d.png: 5 cells"),
        (changed(1, lambda split: split.replace("val", "vla")), "row 4: img/b c.png: the split is 'vla'"),
    ],
)
def test_broken_tables(root, rows, message):
    write_csv(root / "labels.csv", rows)
    assert message in indexed(root.parent, fails=True)


def test_two_tables_and_two_files_of_one_name_are_ambiguous(root):
    write_csv(root / "labels.csv", changed(0, lambda name: name[4:]))
    draw_images(root, ["other/d.png"])
    assert "could be" in indexed(root.parent, fails=True)
    write_xlsx(root / "labels.xlsx", {"a": CLEAN})
    assert "`file`" in indexed(root.parent, fails=True)
    assert content(indexed(root.parent, "file=labels.xlsx")) == EXPECTED


@pytest.mark.parametrize(
    "options",
    [{}, {"delimiter": ";", "encoding": "utf-8-sig"}, {"delimiter": "\t", "encoding": "utf-16"}, None],
)
def test_real_pa100k_as_a_table_equals_its_mat(real_data, tmp_path, options):
    source = real_data("pa100k-2k")
    expected = indexed(tmp_path, f"root={source}", dataset="pa100k")
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/data").symlink_to(source / "data")
    rows = [["Image", "Split", *expected.attributes]]
    rows += [[name.replace("/", "\\"), split, *labels] for name, (split, labels) in content(expected).items()]
    if options is None:
        write_xlsx(tmp_path / "raw/labels.xlsx", {"labels": rows})
    else:
        write_csv(tmp_path / "raw/labels.csv", rows, **options)
    index = indexed(tmp_path)
    assert (index.attributes, content(index)) == (expected.attributes, content(expected))


def test_an_open_quote_swallows_no_rows(root):
    (root / "labels.csv").write_text('image,hat,note\nimg/d.png,1,"tall\nimg/b c.png,0,\n')
    assert "row 2 leaves a quote open" in indexed(root.parent, "ignore=note", fails=True)


def test_people_are_read_as_spreadsheets_write_them(root):
    people = ["Person ID", "7", "7.0", "-1", "N/A"]
    write_csv(root / "labels.csv", [[*row, person] for row, person in zip(CLEAN, people, strict=True)])
    index = indexed(root.parent)
    assert [index.people[index.names.index(name)] for name in NAMES] == [0, 0, -1, -1]
