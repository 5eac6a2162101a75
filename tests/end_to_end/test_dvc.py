"""Nothing is lost or stale under DVC, and a released workspace upgrades."""

import re
import shutil

import pytest
import yaml

from lgnet.config.presets import PRESETS
from lgnet.store.card import read_model_header
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from support import ENVIRONMENT, REPOSITORY, make_workspace, read_index, run, shell

MODEL = "data/own/model.safetensors"


def repro(folder, *targets, **options):
    return re.findall(r"Running stage '(\w+)@", shell(folder, "dvc", "repro", *targets, **options))


def change(folder, section, **values):
    params = yaml.safe_load((folder / "params.yaml").read_text())
    params[section] |= values
    (folder / "params.yaml").write_text(yaml.safe_dump(params))


def models(folder):
    return [path.read_bytes() for path in folder.glob("data/**/*.safetensors")]


@pytest.fixture
def tracked(workspace):
    """As if `dvc repro` had made it."""
    run(workspace, "lgnet-pipeline", "init", ".")
    run(workspace, "lgnet-pipeline", "watch")
    shell(workspace, "dvc", "commit", "--force")
    return workspace


def test_dvc_repro_keeps_a_model_that_was_trained_by_hand(tracked):
    by_dvc = (tracked / MODEL).read_bytes()
    run(tracked, "lgnet-train", "stage2", "--set=stage2.epochs=1")
    by_hand = (tracked / MODEL).read_bytes()
    repro(tracked, "stage2@own")
    assert (tracked / MODEL).read_bytes() == by_dvc
    assert by_hand in models(tracked)


def test_training_goes_on_from_the_workspaces_own_model(tracked):
    first = (tracked / MODEL).read_bytes()
    for stage in ("stage1", "stage2"):
        change(tracked, stage, weights=MODEL)
    assert repro(tracked) == ["stage1", "cams", "affinity", "stage2", "lessons", "student", "evaluate"]
    assert first in models(tracked)
    assert (tracked / MODEL).read_bytes() != first
    assert repro(tracked) == []


def test_dvc_sees_a_weights_file_replaced_under_its_name(tracked):
    shutil.copy(tracked / "data/own/stage1.safetensors", tracked / "start.safetensors")
    change(tracked, "stage1", weights="start.safetensors")
    assert repro(tracked, "stage1@own") == ["stage1"]
    before = read_model_header(tracked / "data/own/stage1.safetensors").step.settings["stage1.weights"]
    shutil.copy(tracked / MODEL, tracked / "start.safetensors")
    assert repro(tracked, "stage1@own") == ["stage1"]
    assert (
        read_model_header(tracked / "data/own/stage1.safetensors").step.settings["stage1.weights"] != before
    )


def test_an_experiment_in_a_new_workspace_with_a_root_at_home(tmp_path):
    make_workspace(tmp_path / "home", count=16)
    environment = ENVIRONMENT | {"HOME": str(tmp_path / "home")}
    run(tmp_path, "lgnet-pipeline", "init", "work", "--root=home/raw", "--preset=demo")
    options = [
        "-S",
        "datasets.own.root='~/raw'",
        "-S",
        "proposals.source=grid",
        "-S",
        "proposals.min_area=0.1",
    ]
    shell(tmp_path / "work", "dvc", "exp", "run", *options, "proposals@own", environment=environment)
    assert Artefact(tmp_path / "work/data/own/proposals.h5").header.step.settings["proposals.min_area"] == 0.1


@pytest.mark.parametrize(("version", "init_first"), [(1, True), (2, False)])
def test_a_released_workspace_keeps_its_splits_and_models(tmp_path, version, init_first):
    released, data = REPOSITORY / f"tests/formats/{version}", tmp_path / "data/own"
    shutil.copytree(released, data, ignore=shutil.ignore_patterns("*.yaml", "*.csv", "*.jsonl", "*.pt"))
    old, images = Index.read(Artefact(released / "index.h5")), ImageStore(Artefact(released / "images.h5"))
    (tmp_path / "raw").mkdir()
    for row, name in enumerate(old.names):
        (tmp_path / "raw" / name).write_bytes(images[row])
    for name, folder in (("labels.csv", "raw"), ("dvc.yaml", ""), ("params.yaml", "")):
        shutil.copy(released / name, tmp_path / folder)
    shell(tmp_path, "dvc", "init", "--no-scm")
    with (tmp_path / ".dvc/config").open("a") as config:
        config.write("    analytics = false\n    check_update = false\n")
        config.write(f"['remote \"algorithms\"']\n    url = {REPOSITORY / 'lgnet/algorithms'}\n")
    shell(tmp_path, "dvc", "commit", "--force", "index@own")

    labels = tmp_path / "raw/labels.csv"
    labels.write_text(labels.read_text().rsplit("\n", 2)[0])  # one row fewer
    if init_first:
        assert "Upgraded" in run(tmp_path, "lgnet-pipeline", "init", ".").output
    assert repro(tmp_path, "stage1@own") == (
        ["index", "maps", "stage1"] if init_first else ["index", "stage1"]
    )
    assert read_index(tmp_path).splits.tolist() == old.splits[:-1].tolist()
    assert (released / "stage1.safetensors").read_bytes() in models(tmp_path)


def test_an_experiment_reruns_only_what_uses_the_change_and_its_scores_fit_a_screen(tracked):
    shell(tracked, "git", "add", "-A")
    shell(tracked, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "base")
    change(tracked, "stage1", lr=0.01)  # the value that the preset has already
    output = shell(tracked, "dvc", "exp", "run", "-S", "stage2.epochs=4")
    assert re.findall(r"Running stage '(\w+)@", output) == ["stage2", "lessons", "student", "evaluate"]
    for command in (["diff", "--all"], ["show"]):
        table = shell(tracked, "dvc", "metrics", *command)
        assert "lgnet.val.mAP" in table
        assert max(map(len, table.splitlines())) < (100 if "diff" in command else 160)


def test_a_change_to_one_preset_is_seen_only_by_those_who_use_it(workspace, monkeypatch):
    def watched():
        run(workspace, "lgnet-pipeline", "watch")
        return {path.stem: path.read_text() for path in workspace.glob("data/.watched/own/*")}

    before = watched()
    monkeypatch.setitem(PRESETS["accurate"]["stage2"], "dropout", 0.4)
    assert watched() == before
    monkeypatch.setitem(PRESETS["demo"]["stage2"], "dropout", 0.4)
    assert [stage for stage, text in watched().items() if text != before[stage]] == ["stage2"]
