import csv
import json

import numpy as np
import pytest

from lgnet import LGNetError
from lgnet.modeling.descriptions import Describer
from lgnet.tasks.label import by_name
from lgnet.tasks.label.questions import Question, parse_questions
from support import SMALL_PARAMS, draw_images, indexed, run, run_stages, write_csv

NAMES = [f"{number:02d}.png" for number in range(40)]


@pytest.fixture
def drawn(tmp_path):
    return draw_images(tmp_path / "raw", NAMES)


def label(folder, *options, fails=False):
    return run(folder, "lgnet", "label", "raw", "-o", "raw/labels.csv", *options, fails=fails).output


def cells(folder, column, **options):
    lines = (folder / "raw/labels.csv").read_text("utf-8-sig").splitlines()
    return [row[column] for row in csv.DictReader(lines[lines[0].startswith("Shift") :], **options)]


def test_a_model_fills_only_the_cells_that_are_not_the_users(drawn, demo_model, tmp_path):
    rows = [
        ["Shift 1"],
        ["Image", "note", "HAT"],
        ["00.PNG", "a; b", "?"],
        ["01.png", "", "Yes"],
        ["02", "", ""],
    ]
    write_csv(tmp_path / "raw/labels.csv", [*rows, ["03.png", "", "maybe (model)"]], delimiter=";")
    label(tmp_path, "--model", demo_model, "-a", "hat", "-a", "Back pack")
    assert (
        (tmp_path / "raw/labels.csv").read_text("utf-8-sig").startswith("Shift 1\nImage;note;HAT;Back pack\n")
    )
    hats = cells(tmp_path, "HAT", delimiter=";")
    assert hats[:2] == ["?", "Yes"]
    assert hats[2:] == [f"{'yes' if 'Hat' in boxes else 'no'} (model)" for boxes in drawn[2:]]
    assert cells(tmp_path, "note", delimiter=";")[0] == "a; b"
    page = (tmp_path / "raw/labels.html").read_text()
    assert "hat: yes" in page
    assert "row 5<br>02.png" in page or "row 6<br>03.png" in page


def test_model_made_labels_train_but_count_in_no_score(drawn, demo_model, tmp_path):
    (tmp_path / "params.yaml").write_text(SMALL_PARAMS)
    label(tmp_path, "--model", demo_model)
    run_stages(tmp_path, "--set=proposals.source=grid")
    index = indexed(tmp_path)
    assert (index.labels[:, 0] == 1).tolist() == ["Hat" in boxes for boxes in drawn]
    metrics = json.loads((tmp_path / "reports/own/metrics.json").read_text())
    assert [metrics["lgnet"][split][key] for split in ("val", "test") for key in ("mA", "mAP", "f1")] == [
        None
    ] * 6
    assert "labels are model-made" in (tmp_path / "reports/own/report.html").read_text()

    table = tmp_path / "raw/labels.csv"
    lines = table.read_text().splitlines()
    table.write_text("\n".join([line.replace(" (model)", "") for line in lines[:11]] + lines[11:]))
    run(tmp_path, "lgnet", "evaluate", demo_model, "--root=raw", "--split=all", "-o", "scores.json")
    hat = json.loads((tmp_path / "scores.json").read_text())["attributes"][0]
    assert hat["positives"] == sum("Hat" in boxes for boxes in drawn[:10])


def test_names_alone_give_a_table_that_index_reads(drawn, siglip, tmp_path, monkeypatch):
    (tmp_path / "raw/=1+1.png").write_bytes((tmp_path / "raw/00.png").read_bytes())
    (tmp_path / "raw/broken.png").write_text("no image")
    options = ["--weights", siglip, "-a", "<b>hard hat</b>", "-a", "top colour=red,blue"]
    assert "1 of 42 inputs could not be read" in label(tmp_path, *options, fails=True)
    assert "./=1+1.png" in cells(tmp_path, "image")
    assert "<b>hard" not in (tmp_path / "raw/labels.html").read_text()
    assert len(indexed(tmp_path).names) == 41

    (tmp_path / "raw/broken.png").unlink()
    monkeypatch.delattr(Describer, "__call__")  # a further attribute needs no second look
    label(tmp_path, "--weights", siglip, "-a", "boots")
    assert len(cells(tmp_path, "boots")) == len(cells(tmp_path, "top colour")) == 41


def test_the_users_test_labels_teach_nothing(drawn, siglip, tmp_path, monkeypatch):
    write_csv(tmp_path / "raw/labels.csv", [["image", "hat"], *([name, "yes"] for name in NAMES)])
    answer, taught = by_name.answer, []
    monkeypatch.setattr(by_name, "answer", lambda *given: taught.append(given[3]) or answer(*given))
    assert "Added a column `split`" in label(tmp_path, "--weights", siglip, "-a", "hat")
    splits = cells(tmp_path, "split")
    assert set(splits) == {"train", "val", "test"}
    assert taught[0].ravel().tolist() == [-1 if split == "test" else 1 for split in splits]


def test_a_few_own_labels_overrule_a_useless_phrase():
    random = np.random.default_rng(0)
    true = random.random(200) < 0.3
    seen = (random.normal(size=(200, 16)) + np.outer(true, np.eye(16)[0]) * 6).astype(np.float32) / 100
    own = np.where(np.arange(200) < 40, true, -1)[:, None]

    def right(labels):
        vector = np.eye(16)[1]
        found = by_name.answer(
            Question("x"), seen, seen, labels, lambda texts: np.tile(vector, (len(texts), 1)), 0 * vector
        )
        return ((found[40:, 0] > 0.5) == true[40:]).mean()

    assert right(np.full_like(own, -1)) < 0.75 < 0.9 < right(own)


def test_phrases():
    options = ["short_sleeves", "vest: an orange vest", "UpperColour=Red", "upper colour=blue", "HardHat"]
    assert [question.phrases() for question in parse_questions(options)] == [
        ["short sleeves", "long sleeves"],
        ["an orange vest"],
        ["red top", "blue top"],
        ["hard hat"],
    ]
    for option in ("=SUM(A1)", "colour=red", "person", "size=+x,y"):
        with pytest.raises(LGNetError):
            parse_questions([option])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,age\nAda,36\n", "no header"),
        ("image,Hat\n00.png,x\n01.png,\n", "ticks"),
        ("image,a\n00.png,1\n00.png,0\n", "same image"),
    ],
)
def test_a_table_that_cannot_be_filled_safely_is_kept(drawn, demo_model, tmp_path, text, cause):
    (tmp_path / "raw/labels.csv").write_text(text)
    assert cause in label(tmp_path, "--model", demo_model, fails=True)
    assert (tmp_path / "raw/labels.csv").read_text() == text
