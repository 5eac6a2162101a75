import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from lgnet.evaluation.summary import Results
from support import make_workspace, run, run_stages

MARKUP = ["<script>window.ran = 1</script>", "</td><b id=x>", "a&amp;\"'", "{{ 7 * 7 }}", "$x^$", "帽子"]


@pytest.fixture
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


def test_the_report_in_a_browser_with_markup_in_every_name(browser, tmp_path):
    make_workspace(tmp_path, name='"><img src=x onerror="window.ran=1">{}.png', attributes=MARKUP)
    header, *rows = (tmp_path / "raw/labels.csv").read_text().splitlines()
    (tmp_path / "raw/labels.csv").write_text("\n".join([f"{header},<i>never", *(f"{row},0" for row in rows)]))
    run_stages(tmp_path)
    run(tmp_path, "lgnet-pipeline", "inspect")
    metrics = json.loads((tmp_path / "reports/own/metrics.json").read_text())["lgnet"]["test"]

    page, requests, messages = browser.new_page(viewport={"width": 420, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto((tmp_path / "reports/own/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert messages == []
    assert page.locator("script, #x, [onerror]").count() == 0
    assert page.locator("#errors h3").all_inner_texts()[:6] == MARKUP
    assert '"><img src=x' in page.locator("#errors figcaption").first.inner_text()
    assert page.evaluate("document.images.length > 0 && [...document.images].every(i => i.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    assert page.locator("[data-metric=f1] b").nth(1).inner_text() == f"{metrics['f1']:.1f}"
    assert "<i>never" in metrics["constant"]
    assert all(name in page.locator("#constant").inner_text() for name in metrics["constant"])
    assert page.locator("#attributes .bars").count() == 10
    assert page.locator("svg").count() == 5
    picture, box = (page.locator(f".picture {part}").first.bounding_box() for part in ("img", "span"))
    assert picture["x"] - 1 <= box["x"] < box["x"] + box["width"] <= picture["x"] + picture["width"] + 1


def test_without_a_test_split_the_report_says_so(workspace):
    labels = workspace / "raw/labels.csv"
    labels.write_text(labels.read_text().replace("test", "train"))
    run_stages(workspace)
    assert list(json.loads((workspace / "reports/own/metrics.json").read_text())["lgnet"]) == ["val"]
    assert "has no test split" in (workspace / "reports/own/report.html").read_text()


def test_stage_1_alone_is_scored_when_there_is_no_other_model(workspace):
    both = json.loads((workspace / "reports/own/metrics.json").read_text())
    for name in ("model.safetensors", "affinity.h5", "cams.h5", "proposals.h5"):
        (workspace / "data/own" / name).unlink()
    assert "LG-Net" not in run(workspace, "lgnet-train", "evaluate").stdout
    alone = json.loads((workspace / "reports/own/metrics.json").read_text())
    assert (alone["stage1"], "lgnet" in alone) == (both["stage1"], False)
    assert "Stage 1's most confident errors" in (workspace / "reports/own/report.html").read_text()


def test_confusion_counts_each_true_member_against_the_chosen_one():
    labels = np.array([[1, 0], [1, 0], [0, 1], [1, 0], [-1, -1]])
    present = np.array([[1, 0], [0, 1], [0, 1], [0, 0], [1, 0]], bool)
    results = Results("ab", labels, present, [None, None], present, present)
    assert results.confusion([0, 1]) == [[1, 1, 1], [0, 1, 0]]
